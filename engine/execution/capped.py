"""Reads an outside table ahead of need, within its catalog's caps."""

import threading
from contextlib import closing, suppress
from dataclasses import dataclass, field
from queue import Empty, Full, Queue

import pyarrow as pa

from opsql.connectors.contract import Scan, Table
from opsql.engine.execution.control import POLL_SECONDS, Batches, Control
from opsql.errors import SourceError
from opsql.schema import TableSchema

_BATCHES_AHEAD = 2


@dataclass(frozen=True)
class Caps:
    """Keeps a careless query from swamping an outside system."""

    catalog: str
    max_rows: int
    requests: threading.Semaphore


@dataclass
class CappedTable:
    """An outside table. It is read ahead on a thread, so that sources work at the same time and
    a cancelled statement need not wait for a slow one."""

    table: Table
    caps: Caps
    control: Control
    _rows: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        self.supports = self.table.supports
        self.accepts = self.table.accepts
        self.explain = self.table.explain
        self.close = self.table.close

    @property
    def schema(self) -> TableSchema:
        return self.table.schema

    def read(self, scan: Scan) -> Batches:
        batches = self._read_ahead(scan)
        # Its first step only starts the thread, and from then on closing it stops the thread.
        next(batches)
        return batches

    def _read_ahead(self, scan: Scan) -> Batches:
        ready: Queue[pa.RecordBatch | BaseException | None] = Queue(_BATCHES_AHEAD)
        stopped = threading.Event()

        def deliver(item: pa.RecordBatch | BaseException | None) -> bool:
            while not stopped.is_set():
                with suppress(Full):
                    ready.put(item, timeout=POLL_SECONDS)
                    return not stopped.is_set()
            return False

        def produce() -> None:
            try:
                with closing(self.table.read(scan)) as batches:
                    while (batch := self._next(batches)) is not None and deliver(batch):
                        pass
                deliver(None)
            except BaseException as error:
                deliver(error)

        producer = threading.Thread(target=produce, name="opsql-source", daemon=True)
        producer.start()
        try:
            yield None
            while True:
                try:
                    item = ready.get(timeout=POLL_SECONDS)
                except Empty:
                    self.control.check()
                    continue
                if isinstance(item, BaseException):
                    raise item
                if item is None:
                    return
                yield item
        finally:
            stopped.set()
            with suppress(Empty):
                ready.get_nowait()
            # Long enough to release a cursor on the server before the process exits.
            producer.join(timeout=1)

    def _next(self, batches: Batches) -> pa.RecordBatch | None:
        with self.caps.requests:
            batch = next(batches, None)
        self._rows += 0 if batch is None else batch.num_rows
        if self._rows > self.caps.max_rows:
            raise SourceError(
                self.caps.catalog,
                f"the query needs more than {self.caps.max_rows:,} rows; "
                "narrow it, or raise this catalog's max_rows",
            )
        return batch
