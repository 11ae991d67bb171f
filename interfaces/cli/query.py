"""`opsql query`: runs SQL or a search, and writes the answer."""

import argparse
import sys

from opsql.engine.engine import Engine
from opsql.engine.session import Session
from opsql.interfaces.formats import FORMATS


def add_text_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("text", metavar="TEXT", help="SQL or a search; - reads standard input")
    parser.add_argument(
        "--lang",
        choices=("sql", "search"),
        help="the language (default: SQL if the text opens with a SQL keyword)",
    )
    parser.add_argument("--tz", default="UTC", metavar="ZONE", help="the time zone (default: UTC)")
    parser.add_argument(
        "--no-pushdown", action="store_true", help="ask sources for whole columns only"
    )


def text_of(arguments: argparse.Namespace) -> str:
    text: str = arguments.text
    return sys.stdin.buffer.read().decode(errors="surrogateescape") if text == "-" else text


def session_of(arguments: argparse.Namespace) -> Session:
    return Session(zone=arguments.tz, pushdown=not arguments.no_pushdown)


def configure(parser: argparse.ArgumentParser) -> None:
    add_text_arguments(parser)
    parser.add_argument("--format", choices=FORMATS, default="table", help="(default: table)")
    parser.add_argument("--timeout", type=_seconds, metavar="SECONDS", help="give up after this")


def _seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or not float(text):
        raise argparse.ArgumentTypeError("expected a positive number of seconds")
    return float(text)


def run(arguments: argparse.Namespace) -> int:
    text, session = text_of(arguments), session_of(arguments)
    with Engine(arguments.home) as engine:
        control = engine.new_control(arguments.timeout)
        with engine.execute(text, (), session, language=arguments.lang, control=control) as result:
            for warning in result.warnings:
                print(f"opsql: warning: {warning}", file=sys.stderr)
            if result.schema:
                FORMATS[arguments.format](result, sys.stdout.buffer)
            elif result.rows_changed is not None:
                print(f"rows changed: {result.rows_changed:,}", file=sys.stderr)
    return 0
