"""`opsql bookie`: one of a cluster's storage nodes."""

import argparse
import signal
import socket
import threading
from pathlib import Path

from opsql.errors import ProgrammingError
from opsql.interfaces.cli.cluster import open_cluster
from opsql.interfaces.hosts import is_loopback
from opsql.interfaces.terminal import say

DEFAULT_PORT = 8321


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--name", default=socket.gethostname(), help="(default: the host's name)")
    parser.add_argument("--host", default="127.0.0.1", help="(default: 127.0.0.1)")
    parser.add_argument("--port", type=int, default=DEFAULT_PORT, help="(default: %(default)s)")
    parser.add_argument("--advertise", metavar="HOST", help="how others reach it (default: --host)")
    parser.add_argument("--folder", type=Path, help="for its ledgers (default: HOME/bookie)")
    parser.add_argument("--tls-cert", type=Path, metavar="FILE", help="a certificate chain, as PEM")
    parser.add_argument("--tls-key", type=Path, metavar="FILE", help="its private key, as PEM")


def run(arguments: argparse.Namespace) -> int:
    from opsql.engine.home import resolve_home
    from opsql.storage.cluster.server import running_bookie

    host = arguments.advertise or arguments.host
    if host in ("0.0.0.0", "::"):
        raise ProgrammingError("--advertise must say how other machines reach this one")
    if bool(arguments.tls_cert) != bool(arguments.tls_key):
        raise ProgrammingError("--tls-cert and --tls-key go together")
    tls = arguments.tls_cert and (arguments.tls_cert.read_bytes(), arguments.tls_key.read_bytes())
    folder = (arguments.folder or resolve_home(arguments.home) / "bookie").absolute()
    is_stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: is_stopping.set())
    listen = arguments.host, arguments.port
    with (
        open_cluster(arguments.home) as store,
        running_bookie(store, folder, arguments.name, listen, host, tls) as bookie,
    ):
        if not (tls or is_loopback(arguments.host)):
            say("without --tls-cert, the cluster's secret and logs cross the network unencrypted")
        member = bookie.member
        if member.state != "online":
            say(f"this bookie is {member.state} until `opsql cluster online {member.name}`")
        say(f"serving {member.address} as bookie {member.name}")
        is_stopping.wait()
    return 0
