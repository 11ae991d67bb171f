"""One request as it is being answered."""

import time
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from opsql.connectors.contract import Aggregate, Grouping, Scan, Support, Table
from opsql.connectors.predicates import Predicate
from opsql.engine.execution.control import Batches, Control


class Source:
    def __init__(self, table: Table, scan: Scan, control: Control) -> None:
        self.table = table
        self.scan = scan
        self.most_rows = scan.limit
        """How many rows it is expected to give at most, as far as that has been found out."""
        self.rows = 0
        self.size_bytes = 0
        self.seconds = 0.0
        """How long the engine waited for it."""
        self._was_asked = False
        self._is_discarded = False
        self._control = control
        self._counted: Scan | None = None
        self._opened: list[Batches] = []
        self._begun: Batches | None = None
        self._peeked: deque[pa.RecordBatch] = deque()
        control.resources.callback(self.close)

    def begin(self) -> Batches:
        """Send the request, if it is not already under way."""
        if self._begun is None:
            self._was_asked = True
            batches = _nothing() if self._is_discarded else self.table.read(self.scan)
            self._opened.append(batches)
            self._begun = self._watch(batches)
        return self._begun

    def peek(self, most_rows: int, most_bytes: int) -> list[pa.RecordBatch] | None:
        """The whole answer if it is small. Either way, `read` still starts at the first row."""
        rows = size_bytes = 0
        for batch in self.begin():
            self._peeked.append(batch)
            rows += batch.num_rows
            size_bytes += batch.get_total_buffer_size()
            if rows > most_rows or size_bytes > most_bytes:
                return None
        self.most_rows = rows
        return list(self._peeked)

    def read(self) -> Iterator[pa.RecordBatch]:
        """The answer from its first row. Reading again asks the source again."""
        rest, peeked = self.begin(), self._peeked
        self._begun, self._peeked = None, deque()
        while peeked:
            yield peeked.popleft()
        yield from rest

    def narrow(self, predicate: Predicate) -> None:
        """Ask only for rows that fit, if the source can. Others may still come."""
        narrowed = replace(self.scan, filters=(*self.scan.filters, predicate))
        rating = self.table.supports(predicate)
        if self.scan.grouping:
            is_possible = rating is Support.EXACT and self.table.accepts(narrowed)
        else:
            is_possible = rating is not Support.NONE and self.scan.limit is None
        if is_possible:
            self.close()
            self.scan, self._begun, self._peeked = narrowed, None, deque()

    def discard(self) -> None:
        """None of its rows can matter."""
        self.close()
        self._is_discarded, self._begun, self._peeked = True, None, deque()
        self.most_rows = 0

    def has_few_rows(self, most_rows: int) -> bool:
        """Whether the request is known to cover so few, by asking the source for a count."""
        if self.most_rows is not None and self.most_rows <= most_rows:
            return True
        exact = (f for f in self.scan.filters if self.table.supports(f) is Support.EXACT)
        counting = Scan(filters=tuple(exact), grouping=Grouping((), (Aggregate("count"),)))
        if counting != self._counted and self.table.accepts(counting):
            batches = Source(self.table, counting, self._control).read()
            self.most_rows = sum(batch[0][0].as_py() for batch in filter(len, batches))
            self._counted = counting
        return self.most_rows is not None and self.most_rows <= most_rows

    def describe(self) -> str:
        """The native request, and what it gave if it has been sent."""
        if self._is_discarded:
            return "not asked: the other side of the join has no key for it"
        gave = (
            f"gave {rows_text(self.rows)}, {self.size_bytes:,} bytes, in {time_text(self.seconds)}"
        )
        return self.table.explain(self.scan) + (f"\n{gave}" if self._was_asked else "")

    def _watch(self, batches: Batches) -> Batches:
        try:
            while True:
                self._control.check()
                started = time.perf_counter()
                batch = next(batches, None)
                self.seconds += time.perf_counter() - started
                if batch is None:
                    return
                self.rows += batch.num_rows
                self.size_bytes += batch.nbytes
                yield batch
        except BaseException as error:
            # DuckDB would turn it into text, so the statement keeps the error itself.
            if not isinstance(error, GeneratorExit):
                self._control.fail(error)
            raise

    def close(self) -> None:
        while self._opened:
            self._opened.pop().close()


def _nothing() -> Batches:
    yield from ()


def rows_text(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"


def time_text(seconds: float) -> str:
    return f"{seconds * 1000:,.1f} ms"
