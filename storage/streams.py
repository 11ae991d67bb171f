"""A table as a stream: its rows in order of arrival, from any point, as they come."""

import heapq
from bisect import bisect_right
from collections.abc import Generator, Iterable, Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from opsql.errors import OperationalError
from opsql.schema import POSITION, TIME, TIME_TYPE
from opsql.storage.manifest import Part
from opsql.storage.snapshot import Snapshot, View
from opsql.storage.store import Store

POLL_SECONDS = 0.05


def read(
    store: Store,
    table: str,
    *,
    position: int = 0,
    since_ns: int | None = None,
    follow: bool = False,
) -> Generator[pa.RecordBatch]:
    """Stored batches from a position, or only the rows whose `_time` is `since_ns` or later.

    With `follow` it never ends, and yields an empty batch whenever it has caught up.
    """
    table_id = None
    while True:
        with open_table(store, table, table_id) as snapshot:
            view, table_id = snapshot.view, snapshot.view.manifest.id
            if position < view.state.next_position:
                starts = dict.fromkeys(range(view.manifest.partitions), position)
                yield from (batch for _, batch in in_order(view, starts, since_ns))
                position = view.state.next_position
        if not follow:
            return
        yield pa.record_batch({POSITION: pa.array([], pa.int64())})
        store.site.clock.sleep(POLL_SECONDS)


def end_position(store: Store, table: str) -> int:
    """Where to start for only the rows still to come."""
    with open_table(store, table) as snapshot:
        return snapshot.view.state.next_position


def open_table(store: Store, table: str, table_id: str | None = None) -> Snapshot:
    snapshot = store.snapshot(table)
    if snapshot and table_id in (None, snapshot.view.manifest.id):
        return snapshot
    if snapshot:
        snapshot.close()
    # A new table of the same name counts its positions afresh.
    raise (
        OperationalError(f"table '{table}' was dropped") if table_id else store.unknown_table(table)
    )


def in_order(
    view: View, starts: Mapping[int, int], since_ns: int | None = None
) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Batches and their partitions, merged by position, from a start in each partition."""
    heap: list[tuple[int, int, pa.RecordBatch, Iterator[pa.RecordBatch]]] = []

    def push(partition: int, batch: pa.RecordBatch | None, rest: Iterator[pa.RecordBatch]) -> None:
        if batch := batch or next(rest, None):
            heapq.heappush(heap, (batch[POSITION][0].as_py(), partition, batch, rest))

    for partition, start in starts.items():
        push(partition, None, _partition(view, partition, start, since_ns))
    while heap:
        _, partition, batch, rest = heapq.heappop(heap)
        rows = _rows_before(batch, heap[0][0]) if heap else batch.num_rows
        yield partition, batch.slice(0, rows)
        push(partition, batch.slice(rows), rest)


def _partition(
    view: View, partition: int, start: int, since_ns: int | None
) -> Iterator[pa.RecordBatch]:
    for part in view.manifest.finished + view.manifest.unclosed:
        if part.partition == partition:
            for batch in _batches_from(view, part, start, since_ns):
                batch = batch.slice(_rows_before(batch, start))
                if since_ns is not None:
                    batch = batch.filter(
                        pc.greater_equal(batch[TIME], pa.scalar(since_ns, TIME_TYPE))
                    )
                if batch.num_rows:
                    yield batch


def _batches_from(
    view: View, part: Part, start: int, since_ns: int | None
) -> Iterable[pa.RecordBatch]:
    if not part.is_unclosed and part.last_position < start:
        return ()
    if segment := view.segments.get(part.number):
        too_old = since_ns is not None and segment.summary.last_time_ns < since_ns
        return () if too_old else segment.batches()
    heads = view.heads(part)
    first = bisect_right(heads, start, key=lambda head: head.position + head.rows)
    return view.readers[part.number].batches(first, len(heads))


def _rows_before(batch: pa.RecordBatch, position: int) -> int:
    return int(np.searchsorted(batch[POSITION].to_numpy(), position))
