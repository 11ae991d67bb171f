"""Reads an outside table ahead of need, within its catalog's caps."""

import threading
import time
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from queue import Empty, Full, Queue

import pyarrow as pa

from opsql.connectors.contract import Scan, Support, Table
from opsql.connectors.predicates import Predicate
from opsql.connectors.settings import too_many_rows
from opsql.engine.execution.control import POLL_SECONDS, Batches, Control

_BATCHES_AHEAD = 2


@dataclass(frozen=True)
class Caps:
    """Keeps a careless query from swamping an outside system."""

    catalog: str
    max_rows: int
    requests: threading.Semaphore
    usage: Counter[str] = field(default_factory=Counter)
    """The rows pulled, the microseconds waited and the failures, of all queries."""
    counting: threading.Lock = field(default_factory=threading.Lock)


class Allowance:
    """What is left to one statement of a catalog's caps."""

    def __init__(self, caps: Caps) -> None:
        self._caps = caps
        self._rows = 0

    def pull(self, batches: Batches, stopped: threading.Event) -> pa.RecordBatch | None:
        while not self._caps.requests.acquire(timeout=POLL_SECONDS):
            if stopped.is_set():
                return None
        started, rows, has_failed = time.perf_counter_ns(), 0, True
        try:
            batch = next(batches, None)
            rows, has_failed = 0 if batch is None else batch.num_rows, False
        finally:
            self._caps.requests.release()
            waited = (time.perf_counter_ns() - started) // 1000
            with self._caps.counting:
                self._rows += rows
                self._caps.usage.update(rows=rows, microseconds=waited, failures=has_failed)
        if self._rows > self._caps.max_rows:
            raise too_many_rows(self._caps.catalog, self._caps.max_rows)
        return batch


class CappedTable:
    """An outside table. It is read ahead on a thread, so that sources work at the same time and
    a cancelled statement need not wait for a slow one."""

    def __init__(self, table: Table, allowance: Allowance, control: Control) -> None:
        self.table = table
        self.schema = table.schema
        self._allowance = allowance
        self._control = control
        self._producers: list[threading.Thread] = []

    def supports(self, predicate: Predicate) -> Support:
        return self.table.supports(predicate)

    def accepts(self, scan: Scan) -> bool:
        return self.table.accepts(scan)

    def explain(self, scan: Scan) -> str:
        return self.table.explain(scan)

    def close(self) -> None:
        self.table.close()
        for producer in self._producers:
            # Long enough to release a cursor on the server before the process exits.
            producer.join(timeout=1)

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
                    pull = partial(self._allowance.pull, batches, stopped)
                    while (batch := pull()) is not None and deliver(batch):
                        pass
                deliver(None)
            except BaseException as error:
                deliver(error)

        producer = threading.Thread(target=produce, name="opsql-source", daemon=True)
        producer.start()
        self._producers.append(producer)
        try:
            yield None
            while True:
                try:
                    item = ready.get(timeout=POLL_SECONDS)
                except Empty:
                    self._control.check()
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
