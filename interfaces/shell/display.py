"""Shows an answer on a terminal: progress while it runs, then a table, a chart or a pager."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from itertools import chain
from typing import IO, Any, BinaryIO

import pyarrow as pa
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from opsql.engine.execution.control import Control
from opsql.engine.result import Result
from opsql.interfaces.formats import FORMATS
from opsql.interfaces.formats.cells import as_text, is_number, printable, printable_column
from opsql.interfaces.shell.chart import chart_of
from opsql.interfaces.shell.shell import Shell

_DRAWN_ROWS = 1000
"""A longer answer streams, as a plain table."""
_QUIET_SECONDS = 0.3
_PAGER = "less -SRFX"


class Display:
    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        self._console = Console(highlight=False, markup=False, emoji=False)

    def show(self, start: Callable[[], Result], control: Control) -> None:
        def first_rows() -> tuple[Result, list[pa.RecordBatch]]:
            result, batches = start(), []
            while result.rows_read <= _DRAWN_ROWS and (batch := next(result, None)) is not None:
                batches.append(batch)
            return result, batches

        # On a thread, so that Ctrl-C is heard even while a library is at work.
        with ThreadPoolExecutor(1) as thread:
            work = thread.submit(first_rows)
            self._wait(work, control)
        result, batches = work.result()
        with result:
            if not result.schema:
                return
            if self._shell.format == "table" and result.rows_read <= _DRAWN_ROWS:
                self._draw(pa.Table.from_batches(batches, result.schema))
            else:
                with self._output(is_long=True) as output:
                    FORMATS[self._shell.format](
                        Result(result.schema, chain(batches, result)), output
                    )

    def _wait(self, work: Future[Any], control: Control) -> None:
        started = time.monotonic()
        try:
            if wait([work], _QUIET_SECONDS).not_done:
                with self._console.status("running") as status:
                    while wait([work], 0.1).not_done:
                        running = f"running for {time.monotonic() - started:.1f} s"
                        notes = filter(None, (running, control.progress, "Ctrl-C cancels"))
                        status.update("; ".join(notes))
        except KeyboardInterrupt:
            control.cancel()

    def _draw(self, rows: pa.Table) -> None:
        table, columns, width = Table(box=box.ROUNDED, header_style="bold"), [], 1
        for field, values in zip(rows.schema, rows.columns, strict=True):
            name = printable(field.name)
            cells = printable_column(as_text(values.combine_chunks())).to_pylist()
            table.add_column(Text(name), justify="right" if is_number(field.type) else "left")
            columns.append([Text("NULL", "dim") if cell is None else Text(cell) for cell in cells])
            width += 3 + max(cell_len(str(cell)) for cell in (name, *columns[-1]))
        for row in zip(*columns, strict=True):
            table.add_row(*row)
        screen = self._console.size
        # At its own width, so that no value is cut short.
        wide = Console(width=max(width, screen.width), height=screen.height, highlight=False)
        with wide.capture() as drawn:
            wide.print(table)
        with self._output(is_long=width > screen.width or len(rows) + 6 > screen.height) as output:
            output.write(drawn.get().encode())
        if chart := chart_of(rows, screen.width):
            self._console.print(chart)

    @contextmanager
    def _output(self, *, is_long: bool) -> Iterator[BinaryIO]:
        command = os.environ.get("PAGER") or (_PAGER if shutil.which("less") else None)
        if not (is_long and self._shell.uses_pager and command):
            yield sys.stdout.buffer
            sys.stdout.flush()
            return
        with (
            suppress(BrokenPipeError),
            subprocess.Popen(command, shell=True, stdin=subprocess.PIPE) as pager,
        ):
            assert pager.stdin is not None
            yield _Screen(pager.stdin)  # type: ignore[misc]


class _Screen:
    """A pager's input, which the formats must treat as the terminal that it leads to."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self.write, self.writelines = pipe.write, pipe.writelines

    def isatty(self) -> bool:
        return True
