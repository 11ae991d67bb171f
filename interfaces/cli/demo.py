"""`opsql demo`: loads sample logs into a scratch home, and looks into an incident."""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from opsql.engine.engine import Engine
from opsql.interfaces import demo
from opsql.interfaces.cli.serve import DEFAULT_PORT
from opsql.interfaces.formats import FORMATS


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--serve", action="store_true", help="then serve the search page on them")
    parser.add_argument("--port", type=int, default=DEFAULT_PORT, help="for --serve")
    parser.epilog = "The scratch home is removed at the end. Your own home is not touched."


def run(arguments: argparse.Namespace) -> int:
    with TemporaryDirectory(prefix="opsql-demo-") as scratch, Engine(Path(scratch)) as engine:
        print("Loading an hour of sample logs...", file=sys.stderr)
        for table, rows in demo.load(engine, Path(scratch)).items():
            print(f"  {table}: {rows:,} rows", file=sys.stderr)
        for question, query in demo.QUESTIONS.items():
            print(f"\n{question}\n$ opsql query '{query}'", flush=True)
            with engine.execute(query) as result:
                FORMATS["table"](result, sys.stdout.buffer)
        if arguments.serve:
            from opsql.interfaces.server.serving import Listening, serve

            sys.stdout.flush()
            page = "/?q=source%3Dapp&from=-1h"
            serve(engine, Listening("127.0.0.1", arguments.port, first_page=page))
    return 0
