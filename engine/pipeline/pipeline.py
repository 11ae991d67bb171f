"""A compiled script, and the ways to put events through it."""

import os
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from opsql import errors, types
from opsql.engine.pipeline import compiler, values
from opsql.engine.pipeline.events import Events, TooLargeError
from opsql.engine.pipeline.multiline import Assembler
from opsql.engine.pipeline.runner import Counts, Observer, Run
from opsql.engine.pipeline.statements.flow import DEFAULT, ERRORS
from opsql.engine.pipeline.values import Rows
from opsql.engine.pipeline.words import Settings
from opsql.records import to_batches
from opsql.timestamps import check_zone
from opsql.translators.processing import graph
from opsql.translators.processing.syntax import ScriptError

__all__ = ["ERRORS", "Pipeline", "Routed"]

MAX_SCRIPT_CHARS = 2**22


class Routed(NamedTuple):
    target: str
    batch: pa.RecordBatch
    origins: Rows
    """The input row behind each row of the batch, ascending."""


class Pipeline:
    """A processing script, compiled once. Any number of threads may use it.

    `zone` is that of zoneless times, and a time without a year is put nearest `reference_time`.
    `parameters` are read by `res_local`. `fetch_table` gives `res_table` a table by its name.
    Relative paths in the script start at `folder`.
    """

    def __init__(
        self,
        script: str,
        *,
        zone: str = "UTC",
        reference_time: datetime | None = None,
        parameters: Mapping[str, Any] | None = None,
        fetch_table: Callable[[str], pa.Table] | None = None,
        folder: Path = Path(),
    ) -> None:
        if len(script) > MAX_SCRIPT_CHARS:
            raise errors.ProgrammingError(f"the script is over {MAX_SCRIPT_CHARS:,} characters")
        check_zone(zone)
        self.script = script
        self._settings = Settings(zone, reference_time, parameters or {}, fetch_table, folder)
        try:
            self.graph = compiler.check(script)
            self._program = compiler.compile_graph(self.graph, self._settings)
        except ScriptError as error:
            raise errors.TextError(error.reason, script, error.offset) from None
        self._compiled_at = time.monotonic()
        self._refreshing = threading.Lock()
        self._counting = threading.Lock()
        self._remembering = threading.Lock()
        self.counts = {statement.number: Counts() for statement in graph.walk(self.graph)}
        """What each statement of `graph` has done so far, by its number."""
        for statement in graph.unreachable(self.graph):
            note = errors.TextError("no event reaches this", script, statement.call.offset)
            warnings.warn(str(note), errors.Warning, stacklevel=2)

    @classmethod
    def from_file(cls, path: Path, **options: Any) -> Self:
        try:
            return cls(path.read_text(encoding="utf-8-sig"), folder=path.parent, **options)
        except UnicodeDecodeError:
            raise errors.ProgrammingError(f"{path}: the script must be saved as UTF-8") from None
        except errors.TextError as error:
            raise errors.ProgrammingError(f"{path}: {error}") from None

    @property
    def is_stateful(self) -> bool:
        """Whether an event's fate depends on earlier ones, so that batches must come in order."""
        return bool(self._settings.memory)

    @property
    def targets(self) -> frozenset[str]:
        """Where the script sends events, apart from failures and names computed from an event."""
        all_sent = any(map(graph.ends_every_event, self.graph))
        return frozenset(self._program.declarations.targets | (set() if all_sent else {DEFAULT}))

    def assembler(self) -> Assembler | None:
        """If the script has `e_multiline`: the stage that one source's lines must pass first."""
        rule = self._program.declarations.multiline
        return None if rule is None else Assembler(rule)

    def position(self, statement: graph.Statement) -> tuple[int, int]:
        """A statement's line and column."""
        place = errors.TextError("", self.script, statement.call.offset)
        return place.line, place.column

    def process(self, batch: pa.RecordBatch) -> list[Routed]:
        """The rows for each target that gets any. One that comes twice has its rows in order."""
        routed = self.route(batch)
        return [Routed(target, events.to_batch(), events.origins) for target, events in routed]

    def stream(self, batches: Iterable[pa.RecordBatch]) -> Iterator[list[Routed]]:
        """Process one source's batches on all cores, in order and with few of them in memory."""
        workers = 1 if self.is_stateful else os.cpu_count() or 1
        with ThreadPoolExecutor(workers) as pool:
            yield from pool.map(self.process, self.assembled(batches), buffersize=workers + 1)

    def run(self, events: Iterable[Mapping[str, Any]]) -> dict[str, list[dict[str, str]]]:
        """Each target's events with values as text. Failed events are in "_errors"."""
        targets: dict[str, list[dict[str, str]]] = {DEFAULT: []}
        for batch in self.assembled(to_batches(map(_with_text_values, events))):
            for name, routed in self.route(batch):
                targets.setdefault(name, []).extend(routed.to_dicts())
        return targets

    def assembled(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """One source's batches, with lines joined as `e_multiline` says."""
        assembler = self.assembler()
        yield from map(assembler.feed, batches) if assembler else batches
        if assembler and (rest := assembler.flush()) is not None:
            yield rest

    def route(
        self, batch: pa.RecordBatch, observe: Observer | None = None
    ) -> list[tuple[str, Events]]:
        """As `process`, with the events still readable as text."""
        self._refresh_lookups()
        with self._remembering if self.is_stateful else nullcontext():
            return list(self._route_rows(batch, 0, observe))

    def _route_rows(
        self, batch: pa.RecordBatch, first_row: int, observe: Observer | None
    ) -> Iterator[tuple[str, Events]]:
        run = Run(self._program, observe, can_split=len(batch) > 1)
        try:
            targets = run.route(self.graph, Events.from_batch(batch))
        except TooLargeError as error:
            step = max(1, len(batch) // max(2, error.pieces))
        else:
            if run.failures:
                targets[ERRORS] = self._report(batch, run)
            self._settings.memory.update(run.memory)
            with self._counting:
                for number, counts in run.counts.items():
                    self.counts[number].add(counts)
            for target, events in targets.items():
                yield target, Events(events.columns, events.origins + first_row, events.places)
            return
        for start in range(0, len(batch), step):
            yield from self._route_rows(batch.slice(start, step), first_row + start, observe)

    def _report(self, batch: pa.RecordBatch, run: Run) -> Events:
        origins = np.array(sorted(run.failures))
        statements, causes = zip(*(run.failures[row] for row in origins.tolist()), strict=True)
        distinct = {statement.number: statement for statement in statements}
        positions = {number: self.position(statement) for number, statement in distinct.items()}
        inputs = Events.from_batch(batch).take(origins).to_batch().to_struct_array()
        report = {
            "input": types.as_text(inputs),
            "line": [positions[statement.number][0] for statement in statements],
            "column": [positions[statement.number][1] for statement in statements],
            "statement": [statement.call.name for statement in statements],
            "reason": values.texts([str(cause) or repr(cause) for cause in causes]).to_list(),
        }
        return Events(Events.from_batch(pa.record_batch(report)).columns, origins, origins)

    def _refresh_lookups(self) -> None:
        """Compile again once lookup tables are due. Other threads carry on with the old ones."""
        age = time.monotonic() - self._compiled_at
        if age < self._program.declarations.refresh_seconds:
            return
        if self._refreshing.acquire(blocking=False):
            try:
                self._program = compiler.compile_graph(self.graph, self._settings)
            except (errors.Error, ScriptError) as error:
                message = f"lookup tables keep their earlier rows: {error}"
                warnings.warn(message, errors.Warning, stacklevel=2)
            finally:
                self._compiled_at = time.monotonic()
                self._refreshing.release()


def _with_text_values(event: Mapping[str, Any]) -> Mapping[str, Any]:
    """Objects stay, so that dotted names reach into them. The rest must not widen each other."""
    if not isinstance(event, Mapping):
        raise errors.DataError(f"an event must be a dict, not {type(event).__name__}")
    return {
        name: value
        if value is None or (isinstance(value, dict) and value)
        else values.to_text(value)
        for name, value in event.items()
    }
