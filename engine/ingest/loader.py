"""Reads blocks, parses and processes them on other threads, and commits them in order."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from itertools import groupby, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from opsql.connectors.files.blocks import Block, Piece
from opsql.connectors.files.content import Pipe, is_pipe
from opsql.connectors.files.names import expand
from opsql.connectors.files.reading import AS_FOUND, Reading
from opsql.connectors.store import StoreConnector
from opsql.engine.ingest.delivery import Delivery, MarkedDelivery, fed_tables
from opsql.engine.ingest.interpreter import Interpreter
from opsql.engine.ingest.marks import Mark, read_marks
from opsql.engine.ingest.ordered import head_start, work_ahead
from opsql.engine.ingest.rotation import Found
from opsql.engine.ingest.routes import Route, route_block
from opsql.engine.ingest.targets import NO_ROWS, Batches, Targets
from opsql.engine.ingest.watcher import POLL_SECONDS, Opened, Watcher
from opsql.errors import DataError, IntegrityError, OperationalError, ProgrammingError
from opsql.storage.settings import ERRORS_TABLE

if TYPE_CHECKING:
    from opsql.engine.pipeline import Pipeline

_LOOKS_AT_MOVING_FILES = 10


@dataclass
class Summary:
    rows: Counter[str] = field(default_factory=Counter)
    """Added to each table, the error table included."""
    files: set[str] = field(default_factory=set)
    """Those that had new events."""
    bytes_read: int = 0
    """After decompression."""
    share_done: float | None = None
    """Unknown for a pipe."""


class _Job(NamedTuple):
    name: str
    block: Block
    route: Route
    delivery: Delivery
    share_done: float | None = None

    def before_pause(self) -> bool:
        return self.share_done is None and self.block.last


def ingest(
    connector: StoreConnector,
    files: Sequence[str | Path],
    table: str,
    *,
    pipeline: Pipeline | None = None,
    schema: Mapping[str, str] | None = None,
    time_field: str | None = None,
    zone: str = "UTC",
    reading: Reading = AS_FOUND,
    follow_until: threading.Event | None = None,
    summary: Summary | None = None,
) -> Summary:
    """Store what is new in the files, and return once it is sealed and indexed.

    A file that cannot be read is an error, raised after the others are loaded. A caller that
    passes its own `summary` can watch it from another thread.
    """
    targets = Targets(connector, table, schema, time_field, zone)
    summary = summary or Summary()
    reading = replace(reading, time_field=time_field, declared=schema or {})
    interpreter = Interpreter(pipeline, reading, zone)
    _Loader(list(map(str, files)), targets, interpreter, follow_until, summary).load()
    return summary


class _Loader:
    def __init__(
        self,
        patterns: list[str],
        targets: Targets,
        interpreter: Interpreter,
        stop: threading.Event | None,
        summary: Summary,
    ) -> None:
        names = expand(patterns, must_exist=stop is None)
        self._pipes = [name for name in names if is_pipe(name)]
        self._patterns = [pattern for pattern in patterns if pattern not in self._pipes]
        if self._pipes and self._patterns and stop:
            raise ProgrammingError("follow either files or a pipe, not both at once")
        self._watcher = Watcher(self._patterns, interpreter, following=stop is not None)
        self._targets = targets
        self._table = targets.table
        self._store = targets.connector.store
        self._interpreter = interpreter
        self._stop = stop
        self._summary = summary

    def load(self) -> None:
        for name in self._pipes:
            self._run(self._pipe_jobs(name))
        if self._patterns and self._stop:
            self._follow(self._stop)
        elif self._patterns and not any(self._look() for _ in range(_LOOKS_AT_MOVING_FILES)):
            raise OperationalError("the files keep being rewritten; run again to load the rest")
        # An earlier run may have been killed before it sealed.
        marked = (table for held in self._read_marks().values() for table in held)
        for table in {*self._summary.rows, *marked}:
            self._store.seal(table)
        if (problems := self._watcher.problems) and not (self._patterns and self._stop):
            raise DataError("\n".join(f"{name}: {why}" for name, why in problems.items()))

    def _follow(self, stop: threading.Event) -> None:
        while not stop.is_set():
            # If a table is dropped meanwhile, the next look starts it again.
            with suppress(IntegrityError):
                self._look()
            stop.wait(POLL_SECONDS)

    def _read_marks(self) -> dict[str, dict[str, Mark]]:
        holders = self._store.tables() if self._interpreter.pipeline else [ERRORS_TABLE]
        return read_marks(self._store, self._table, holders)

    def _look(self) -> bool:
        """Whether every file was seen to its end."""

        def is_loaded(file: Found) -> bool:
            held = marks.get(file.key or "", {})
            return all(t in held and held[t].covers(file.place) for t in fed_tables(table, held))

        def read(file: Opened) -> Iterator[_Job]:
            held = marks.get(file.found.key or "", {})
            delivery = MarkedDelivery(self._targets, self._summary.rows, file.found, held)
            for block, share in file.blocks(*delivery.resume(file.reader)):
                yield _Job(file.found.place.path, block, file.route, delivery, share)

        table = self._table
        with self._store.lock(f"ingest/{table}"):
            marks = self._read_marks()
            self._forget_failures_of_dropped(marks)
            furthest = {
                key: max(held.values(), key=lambda mark: mark.fingerprint.size)
                for key, held in marks.items()
                if held
            }
            jobs = self._watcher.look(furthest, is_loaded, read)
            self._run(takewhile(lambda _: not self._is_stopped(), jobs))
        return not self._watcher.disturbed

    def _forget_failures_of_dropped(self, marks: dict[str, dict[str, Mark]]) -> None:
        """A table that is loaded anew reports its failures anew."""
        keys = [k for k, held in marks.items() if self._table not in held and ERRORS_TABLE in held]
        if keys:
            self._store.append(ERRORS_TABLE, NO_ROWS, offsets=dict.fromkeys(keys, b""))
        for key in keys:
            del marks[key][ERRORS_TABLE]

    def _pipe_jobs(self, name: str) -> Iterator[_Job]:
        encoding = self._interpreter.reading.encoding
        with self._watcher.noting_problem(name), Pipe(name, encoding) as pipe:
            reader, route = self._interpreter.open(pipe)
            delivery = Delivery(self._targets, self._summary.rows)
            for block in reader.blocks():
                yield _Job(pipe.name, block, route, delivery)
                if self._is_stopped():
                    pipe.end_early()

    def _run(self, jobs: Iterable[_Job]) -> None:
        with closing(work_ahead(self._process, jobs, before_pause=_Job.before_pause)) as results:
            for (name, delivery), of_file in groupby(results, lambda r: (r[0].name, r[0].delivery)):
                with self._watcher.noting_problem(name):
                    try:
                        for job, result in of_file:
                            for piece, batches in result.result():
                                delivery.commit(piece, batches)
                                self._count(job, piece)
                    except Exception:
                        # What came before a fault in the file is sound.
                        delivery.flush()
                        raise
                    delivery.flush()

    def _process(self, job: _Job) -> Iterator[tuple[Piece, Batches]]:
        routed = route_block(job.block, job.route)
        prepared = ((piece, self._targets.prepare(sent, job.name)) for piece, sent in routed)
        if (pipeline := self._interpreter.pipeline) and pipeline.is_stateful:
            # Left to the thread that commits, which takes the blocks in order.
            return prepared
        return head_start(prepared, lambda done: sum(batch.nbytes for batch in done[1].values()))

    def _is_stopped(self) -> bool:
        return self._stop is not None and self._stop.is_set()

    def _count(self, job: _Job, piece: Piece) -> None:
        self._summary.share_done = job.share_done
        self._summary.bytes_read += piece.size
        if piece.events.num_rows:
            self._summary.files.add(job.name)
