"""`opsql explain`: shows the SQL that a search becomes, and what each source is asked."""

import argparse

from opsql.engine.engine import Engine
from opsql.interfaces.cli.query import (
    add_session_arguments,
    add_text_arguments,
    session_of,
    text_of,
)
from opsql.interfaces.formats.cells import printable


def configure(parser: argparse.ArgumentParser) -> None:
    add_text_arguments(parser)
    add_session_arguments(parser)
    parser.add_argument(
        "--analyze", action="store_true", help="run it, and show each source's rows, bytes and time"
    )


def run(arguments: argparse.Namespace) -> int:
    text, session = text_of(arguments), session_of(arguments)
    with Engine(arguments.home) as engine:
        lines = engine.explain(text, session, language=arguments.lang, analyzes=arguments.analyze)
    print("\n".join(map(printable, lines.split("\n"))))
    return 0
