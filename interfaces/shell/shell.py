"""Runs what was typed: a statement, or one of the shell's own commands."""

import sys
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from opsql.engine.execution.control import Control
from opsql.engine.execution.sources import rows_text, time_text
from opsql.engine.result import Result
from opsql.errors import ProgrammingError, unknown_name
from opsql.interfaces.dbapi.connection import Connection
from opsql.interfaces.formats import FORMATS
from opsql.interfaces.formats.cells import printable
from opsql.interfaces.shell.statements import split
from opsql.interfaces.terminal import say

HELP = r"""A search runs when you press Enter, and SQL once it ends with ; or an empty line.
A line that ends with | goes on. Alt-Enter adds a line, Tab completes, Ctrl-R searches the history.

\d [TABLE]     list tables, or describe one
\x             show each row as a list of fields, or stop doing so
\format NAME   table, vertical, jsonl, json or csv
\timing        show how long statements take, or stop doing so
\pager         page long answers, or stop doing so
\i FILE        run a script
\q             leave"""
COMMANDS = ("d", "x", "format", "timing", "pager", "i", "q", "help")

_MOST_NESTED_SCRIPTS = 10


def read_script(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ProgrammingError("a script must be saved as UTF-8") from None


class _Timer:
    """Counts the time spent waiting for an answer, and not that spent showing it."""

    def __init__(self) -> None:
        self.seconds, self.result = 0.0, Result()

    def start(self, execute: Callable[[], Result]) -> Result:
        self.result = result = self._timed(execute)
        return Result(result.schema, iter(lambda: self._timed(lambda: next(result, None)), None))

    def _timed[T](self, work: Callable[[], T]) -> T:
        started = time.perf_counter()
        try:
            return work()
        finally:
            self.seconds += time.perf_counter() - started


class Shell:
    def __init__(self, connection: Connection, output_format: str) -> None:
        self.connection, self.format = connection, output_format
        self.shows_timing = self.uses_pager = self.has_quit = False
        self.show: Callable[[Callable[[], Result], Control], None] = self._write
        """Is given a way to start a statement, and its control. It shows the rows."""
        self._depth = 0

    def run_script(self, text: str) -> None:
        for statement, _ in split(text):
            if self.has_quit:
                return
            if statement[0] == "\\":
                self._command(*[*statement[1:].rstrip(";").split(None, 1), "", ""][:2])
            elif statement.lower() in ("quit", "exit", "help"):
                self._command("help" if statement.lower() == "help" else "q", "")
            else:
                self._run(statement)

    def _run(self, text: str) -> None:
        connection, timer = self.connection, _Timer()
        control = connection.engine.new_control(connection.timeout_seconds)
        execute = partial(connection.engine.execute, text, (), connection.session, control=control)
        with closing(control):
            self.show(partial(timer.start, execute), control)
        result = timer.result
        connection.session = result.session or connection.session
        for warning in result.warnings:
            say(f"warning: {printable(warning)}")
        if self.shows_timing or result.rows_changed is not None:
            changed = result.rows_changed
            done = "done" if changed is None else f"{rows_text(changed)} changed"
            took = f" in {time_text(timer.seconds)}" * self.shows_timing
            say((rows_text(result.rows_read) if result.schema else done) + took)

    def _write(self, start: Callable[[], Result], _: Control) -> None:
        if (result := start()).schema:
            FORMATS[self.format](result, sys.stdout.buffer)
            sys.stdout.flush()

    def _command(self, name: str, argument: str) -> None:
        match name:
            case "q":
                self.has_quit = True
            case "help" | "h" | "?":
                say(HELP)
            case "d":
                self._run(f"DESCRIBE {argument}" if argument else "SHOW TABLES")
            case "x":
                self.format = "table" if self.format == "vertical" else "vertical"
            case "format" if argument in FORMATS:
                self.format = argument
            case "format":
                raise ProgrammingError(unknown_name("format", argument, FORMATS))
            case "timing":
                self.shows_timing = {"on": True, "off": False}.get(argument, not self.shows_timing)
            case "pager":
                self.uses_pager = {"on": True, "off": False}.get(argument, not self.uses_pager)
            case "i":
                self._include(Path(argument).expanduser())
            case _:
                raise ProgrammingError(unknown_name("command", name, COMMANDS) + r" (see \help)")

    def _include(self, file: Path) -> None:
        if self._depth == _MOST_NESTED_SCRIPTS:
            raise ProgrammingError(f"scripts may nest {_MOST_NESTED_SCRIPTS} deep")
        self._depth += 1
        try:
            self.run_script(read_script(file.read_bytes()))
        finally:
            self._depth -= 1
