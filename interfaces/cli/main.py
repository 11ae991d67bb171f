"""Picks the subcommand, and turns expected failures into a message and an exit status."""

import argparse
import logging
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from opsql.errors import Error

# Each is a module of this package with `configure(parser)` and `run(arguments) -> int`.
COMMANDS = {
    "demo": "load sample logs into a scratch home and answer a few questions",
    "ingest": "load files into a table; run again, it adds only what is new",
    "query": "run SQL or a search",
    "search": "show matching lines, newest first, from a table or from files",
    "shell": "run statements as you type them, or from a script",
    "explain": "show the SQL that a search becomes, and what each source is asked",
    "pipeline": "run pipelines, or try, test or draw a processing script",
    "serve": "run the server, with the search page and the pipelines",
    "token": "make, list or revoke the server's tokens",
    "store": "inspect, verify, compact or back up the store",
    "bookie": "run one of a cluster's storage nodes",
    "cluster": "see a cluster's bookies, and move them in and out of service",
    "trino": "write the catalog files that a Trino cluster needs to run opsql's queries",
}


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    home = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    home.add_argument(
        "--home",
        type=Path,
        default=argparse.SUPPRESS,
        help="the folder with the store and opsql.toml (default: $OPSQL_HOME, or a data folder)",
    )
    parser = argparse.ArgumentParser(
        prog="opsql",
        parents=[home],
        description="Search and join logs in Elasticsearch, ClickHouse and opsql's own store.",
    )
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    chosen = home.parse_known_args(argv)[1][:1]
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, parents=[home], help=summary, description=summary)
        # Only the chosen module is imported, which keeps start-up short.
        if name in chosen:
            module = import_module(f"{__package__}.{name}")
            module.configure(command)
            command.set_defaults(run=module.run)
    arguments = parser.parse_args(argv)
    if "home" not in arguments:
        arguments.home = None
    return arguments


def _own_warnings() -> logging.Handler:
    """Libraries log failures with tracebacks, and then raise what opsql reports in one line."""
    handler = logging.StreamHandler()
    handler.addFilter(logging.Filter("opsql"))
    return handler


def main(argv: Sequence[str] | None = None) -> int:
    logging.basicConfig(format="opsql: warning: %(message)s", handlers=[_own_warnings()])
    warnings.formatwarning = lambda message, *_: f"opsql: warning: {message}\n"
    try:
        arguments = _parse(sys.argv[1:] if argv is None else argv)
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would complain again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (Error, OSError) as error:
        print(f"opsql: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return status
