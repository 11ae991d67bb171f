"""`opsql serve`: runs the server, the pipelines and the store's upkeep."""

import argparse
from pathlib import Path

DEFAULT_PORT = 8320


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="(default: 127.0.0.1)")
    parser.add_argument(
        "--port",
        type=int,
        default=DEFAULT_PORT,
        help=f"(default: {DEFAULT_PORT}; 0 takes a free one)",
    )
    parser.add_argument("--tls-cert", type=Path, metavar="FILE", help="a certificate chain, as PEM")
    parser.add_argument("--tls-key", type=Path, metavar="FILE", help="its private key, as PEM")
    parser.add_argument(
        "--no-auth", action="store_true", help="make every caller an admin; on loopback only"
    )


def run(arguments: argparse.Namespace) -> int:
    from opsql.engine.engine import Engine
    from opsql.interfaces.server.serving import Listening, serve

    listening = Listening(
        arguments.host, arguments.port, not arguments.no_auth, arguments.tls_cert, arguments.tls_key
    )
    with Engine(arguments.home) as engine:
        serve(engine, listening)
    return 0
