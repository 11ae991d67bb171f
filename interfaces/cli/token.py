"""`opsql token`: makes, lists and revokes the server's tokens."""

import argparse
from contextlib import closing
from pathlib import Path

from opsql.engine.config import load_config
from opsql.engine.home import resolve_home
from opsql.engine.sections import Section
from opsql.interfaces.server.tokens import Caller, Tokens


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", dest="action", required=True)

    def add(name: str, summary: str) -> argparse.ArgumentParser:
        added = actions.add_parser(name, help=summary, description=summary)
        added.add_argument("--home", type=Path, default=argparse.SUPPRESS)
        return added

    creating = add("create", "print a new token; only its hash is kept")
    creating.add_argument("name", metavar="NAME")
    creating.add_argument("--role", choices=("read", "write", "admin"), default="read")
    creating.add_argument(
        "--table", action="append", help="allow only this table, such as 'es.app-*'; may repeat"
    )
    creating.add_argument("--max-queries", type=int, metavar="N", help="under way at once")
    creating.add_argument("--ingest-rate", metavar="SIZE", help="a second, such as 5MB")
    add("list", "show each token's name and rights")
    add("revoke", "refuse a token from now on").add_argument("name", metavar="NAME")


def run(arguments: argparse.Namespace) -> int:
    home = resolve_home(arguments.home)
    with closing(Tokens.of_home(home, load_config(home).store.cluster)) as tokens:
        if arguments.action == "create":
            print(tokens.create(_caller(arguments)))
        elif arguments.action == "revoke":
            tokens.revoke(arguments.name)
        else:
            for caller in tokens.callers():
                print(_described(caller))
    return 0


def _caller(arguments: argparse.Namespace) -> Caller:
    given = {"--max-queries": arguments.max_queries, "--ingest-rate": arguments.ingest_rate}
    quotas = Section({k: v for k, v in given.items() if v is not None}, Path("token create"))
    most, rate = quotas.count("--max-queries"), quotas.size_bytes("--ingest-rate")
    return Caller(arguments.name, arguments.role, arguments.table, most, rate)


def _described(caller: Caller) -> str:
    rate = caller.ingest_bytes_per_second
    limits = [
        caller.tables and f"tables {' '.join(caller.tables)}",
        caller.max_queries and f"{caller.max_queries} queries at once",
        rate and f"{rate:,} bytes a second",
    ]
    return "\t".join([caller.name, caller.role, *map(str, filter(None, limits))])
