"""`opsql demo`: loads sample logs into a scratch home, and looks into an incident."""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from opsql.engine.engine import Engine
from opsql.interfaces import demo
from opsql.interfaces.formats import FORMATS


def configure(parser: argparse.ArgumentParser) -> None:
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
    return 0
