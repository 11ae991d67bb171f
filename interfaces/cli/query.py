"""`opsql query`: runs SQL or a search, and writes the answer."""

import argparse
import os
import sys

from opsql.engine.config import ENGINES
from opsql.engine.session import Session
from opsql.errors import ProgrammingError
from opsql.interfaces.dbapi.connection import Connection, connect
from opsql.interfaces.formats import FORMATS
from opsql.interfaces.terminal import showing_progress


def add_place_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--url", help="a server, in place of a home; its token is $OPSQL_TOKEN")
    parser.add_argument("--ca-file", metavar="FILE", help="trust the server's certificate by this")
    add_session_arguments(parser)


def add_session_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tz", default="UTC", metavar="ZONE", help="the time zone (default: UTC)")
    parser.add_argument("--engine", choices=ENGINES, help="what runs queries (default: embedded)")


def connection_of(arguments: argparse.Namespace) -> Connection:
    if arguments.url is not None and "://" not in arguments.url:
        raise ProgrammingError("--url looks like http://127.0.0.1:8320")
    place, token = arguments.url or arguments.home, os.environ.get("OPSQL_TOKEN")
    return connect(
        place, token=token, ca_file=arguments.ca_file, zone=arguments.tz, engine=arguments.engine
    )


def add_text_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("text", metavar="TEXT", help="SQL or a search; - reads standard input")
    parser.add_argument(
        "--lang",
        choices=("sql", "search"),
        help="the language (default: SQL if the text opens with a SQL keyword)",
    )
    parser.add_argument(
        "--no-pushdown", action="store_true", help="ask sources for whole columns only"
    )


def text_of(arguments: argparse.Namespace) -> str:
    text: str = arguments.text
    return sys.stdin.buffer.read().decode(errors="surrogateescape") if text == "-" else text


def session_of(arguments: argparse.Namespace) -> Session:
    return Session(zone=arguments.tz, pushdown=not arguments.no_pushdown, engine=arguments.engine)


def configure(parser: argparse.ArgumentParser) -> None:
    add_text_arguments(parser)
    add_place_arguments(parser)
    parser.add_argument("--format", choices=FORMATS, default="table", help="(default: table)")
    parser.add_argument("--timeout", type=_seconds, metavar="SECONDS", help="give up after this")


def _seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or not float(text):
        raise argparse.ArgumentTypeError("expected a positive number of seconds")
    return float(text)


def run(arguments: argparse.Namespace) -> int:
    text, session = text_of(arguments), session_of(arguments)
    with connection_of(arguments) as connection:
        engine = connection.engine
        control = engine.new_control(arguments.timeout)
        with showing_progress(lambda: control.progress):
            result = engine.execute(text, (), session, language=arguments.lang, control=control)
        with result:
            for warning in result.warnings:
                print(f"opsql: warning: {warning}", file=sys.stderr)
            if result.schema:
                FORMATS[arguments.format](result, sys.stdout.buffer)
            elif result.rows_changed is not None:
                print(f"rows changed: {result.rows_changed:,}", file=sys.stderr)
    return 0
