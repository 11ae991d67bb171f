"""Tells which ids are among a table's latest rows, so that a sender's retry is stored once."""

from collections import deque
from contextlib import closing

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from opsql.connectors.contract import Scan
from opsql.connectors.predicates import Compare, Exists, In, Predicate
from opsql.connectors.store import StoreConnector
from opsql.schema import POSITION
from opsql.storage.site import random_id

ID = "_id"
WINDOW_ROWS = 1_000_000

_MARK = "ids"
_RUN_LENGTH = 2**16


class RecentIds:
    """Hashes in memory only say where to look: the table decides. The caller holds its lock."""

    def __init__(self, connector: StoreConnector, table: str) -> None:
        self._connector, self._table = connector, table
        self._runs: deque[NDArray[np.uint64]] = deque([np.empty(0, np.uint64)])
        self._table_id: str | None = None
        self._mark: bytes | None = None
        self._end = 0
        """Every id before this position has been remembered."""

    def among(self, ids: pa.Array) -> pa.Array:
        self._catch_up()
        hashes, is_suspect = _hashes(ids), np.zeros(len(ids), np.bool_)
        for run in filter(len, self._runs):
            is_suspect |= run.take(run.searchsorted(hashes), mode="clip") == hashes
        if not is_suspect.any():
            return ids[:0]
        return self._read(
            self._end - WINDOW_ROWS, In(ID, tuple(ids.filter(is_suspect).to_pylist()))
        )

    def append(self, batch: pa.RecordBatch) -> None:
        """Refused if another process has stored ids since `among`."""
        if not len(batch):
            return
        mark = random_id().encode()
        positions = self._connector.store.append(
            self._table, batch, offsets={_MARK: mark}, expected={_MARK: self._mark}
        )
        self._mark = mark
        # Spares reading back what this process has just stored.
        if positions and positions.start == self._end:
            self._remember(batch[ID].drop_null())
            self._end = positions.stop

    def _catch_up(self) -> None:
        """With rows from before a restart, and from other processes."""
        if (snapshot := self._connector.store.snapshot(self._table)) is None:
            self._mark = None
            return
        with snapshot:
            self._mark = snapshot.view.state.offsets.get(_MARK)
            table_id, end = snapshot.view.manifest.id, snapshot.view.state.next_position
        start = self._end if table_id == self._table_id else 0
        if start < end:
            self._remember(self._read(max(start, end - WINDOW_ROWS), Exists(ID)))
        self._table_id, self._end = table_id, end

    def _remember(self, ids: pa.Array) -> None:
        if len(self._runs[-1]) >= _RUN_LENGTH:
            self._runs.append(np.empty(0, np.uint64))
        self._runs[-1] = np.sort(np.concatenate([self._runs[-1], _hashes(ids)]))
        while sum(map(len, self._runs)) - len(self._runs[0]) >= WINDOW_ROWS:
            self._runs.popleft()

    def _read(self, start: int, test: Predicate) -> pa.Array:
        found = [pa.array([], pa.string())]
        if table := self._connector.open_table(self._connector.default_schema, self._table):
            with closing(table):
                field = table.schema.by_name.get(ID)
                if field and field.type == pa.string():
                    scan = Scan((ID,), (Compare(POSITION, ">=", start), test))
                    found += (batch[ID] for batch in table.read(scan))
        return pa.concat_arrays(found)


def _hashes(ids: pa.Array) -> NDArray[np.uint64]:
    return pl.Series(ids).hash().to_numpy()
