"""A table of the store, read in order of arrival."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import pyarrow as pa

from opsql.connectors.streaming import POLL_SECONDS
from opsql.engine.flows.joiner import Joiner
from opsql.engine.flows.source import Round, Source, Taken, in_order
from opsql.engine.ingest.routes import unchanged
from opsql.errors import OperationalError
from opsql.schema import POSITION
from opsql.storage import streams
from opsql.storage.events import SPARSE
from opsql.storage.outbox import Position
from opsql.storage.segments import unpack_sparse
from opsql.storage.site import disk_errors
from opsql.storage.snapshot import View
from opsql.storage.store import Store

_BATCH_ROWS = 2**15
# Each rare field gets a whole column, so a batch that has them must be short.
_SPARSE_ROWS = 1024


class TableSource(Source):
    def __init__(self, store: Store, table: str) -> None:
        self._store, self._table = store, table
        self._joiner = Joiner()

    def read(self, turn: Round) -> Iterator[Taken]:
        yield from in_order(self._jobs(turn), turn.workers)
        time.sleep(POLL_SECONDS)

    def _jobs(self, turn: Round) -> Iterator[Callable[[], Taken]]:
        joiner = self._joiner
        if events := joiner.begin(turn):
            yield partial(self._process, turn, events, joiner.take_changes())
        snapshot = self._store.snapshot(self._table)
        if snapshot is None:
            raise OperationalError(f"there is no table '{self._table}' yet")
        with snapshot, disk_errors(f"read table '{self._table}'"):
            # A table that is made again has a new id, and counts its positions afresh.
            key = f"table/{snapshot.view.manifest.id}"
            for batches in _grouped(snapshot.view, int(turn.position.get(key, 0))):
                end = batches[-1][POSITION][-1].as_py() + 1
                rows = ((self._table, unpack_sparse(b).drop_columns(POSITION)) for b in batches)
                events = joiner.feed(rows)
                yield partial(
                    self._process, turn, events, {key: b"%d" % end} | joiner.take_changes()
                )
                if turn.is_over():
                    return

    def _process(self, turn: Round, batches: list[pa.RecordBatch], changes: Position) -> Taken:
        route = turn.script.process if turn.script else unchanged
        sent = [(to, events) for batch in filter(len, batches) for to, events, _ in route(batch)]
        return Taken(turn.prepare(sent, self._table), changes)


def _grouped(view: View, start: int) -> Iterator[list[pa.RecordBatch]]:
    """Writers that take turns leave short runs, which would each cost the sinks a request."""
    group: list[pa.RecordBatch] = []
    filled = 0.0
    for _, batch in streams.in_order(view, dict.fromkeys(range(view.manifest.partitions), start)):
        most = _SPARSE_ROWS if SPARSE in batch.schema.names else _BATCH_ROWS
        for first in range(0, batch.num_rows, most):
            group.append(batch.slice(first, most))
            filled += group[-1].num_rows / most
            if filled >= 1:
                yield group
                group, filled = [], 0
    if group:
        yield group
