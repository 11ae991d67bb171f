"""`opsql shell`: runs statements as they are typed, or from a file or a pipe."""

import argparse
import sys
from pathlib import Path

from opsql.interfaces.cli.query import add_place_arguments, connection_of
from opsql.interfaces.formats import FORMATS
from opsql.interfaces.shell.shell import Shell, read_script


def configure(parser: argparse.ArgumentParser) -> None:
    add_place_arguments(parser)
    parser.add_argument("-f", "--file", type=Path, help="run this script, and stop at a failure")
    parser.add_argument("--format", choices=FORMATS, default="table", help="(default: table)")


def run(arguments: argparse.Namespace) -> int:
    with connection_of(arguments) as connection:
        shell = Shell(connection, arguments.format)
        if arguments.file or not sys.stdin.isatty():
            data = arguments.file.read_bytes() if arguments.file else sys.stdin.buffer.read()
            shell.run_script(read_script(data))
        else:
            from opsql.interfaces.shell.prompting import converse

            converse(shell)
    return 0
