"""Keeps the first rows by an order, in memory that the limit bounds."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from opsql.connectors.contract import SortKey
from opsql.schema import TableSchema

MAX_RANKED_ROWS = 2**17
"""A longer sorted result is left to the engine, which can spill."""


def can_rank(order: Sequence[SortKey], limit: int, schema: TableSchema) -> bool:
    types = [schema.by_name[key.field].type for key in order]
    return not order or (limit <= MAX_RANKED_ROWS and not any(map(pa.types.is_nested, types)))


def first_rows(
    batches: Iterable[pa.RecordBatch], order: Sequence[SortKey], limit: int
) -> Iterator[pa.RecordBatch]:
    if not limit:
        return
    if order:
        ranking = Ranking(order, limit)
        for batch in batches:
            ranking.offer(batch)
        yield from [] if ranking.best is None else [ranking.best]
        return
    for batch in batches:
        yield batch.slice(0, min(limit, batch.num_rows))
        limit -= batch.num_rows
        if limit <= 0:
            return


class Ranking:
    def __init__(self, order: Sequence[SortKey], limit: int) -> None:
        self._order = order
        self._limit = limit
        self.best: pa.RecordBatch | None = None
        self.bar: pa.Scalar | None = None
        """Once there are enough rows: the first key of the last, unless that is null."""

    def for_part(self) -> Ranking:
        """An empty one that takes only rows which this one might."""
        part = Ranking(self._order, self._limit)
        part.bar = self.bar
        return part

    def offer(self, batch: pa.RecordBatch) -> None:
        first = self._order[0]
        if self.bar is not None:
            reaches = pc.greater_equal if first.descending else pc.less_equal
            hopeful = reaches(_sortable(batch[first.field]), self.bar)
            batch = batch.filter(hopeful.fill_null(first.nulls_first))
        if not batch.num_rows:
            return
        rows = batch if self.best is None else pa.concat_batches([self.best, batch])
        keys = pa.record_batch({key.field: _sortable(rows[key.field]) for key in self._order})
        sort_keys = [
            (
                key.field,
                "descending" if key.descending else "ascending",
                "at_start" if key.nulls_first else "at_end",
            )
            for key in self._order
        ]
        places = pc.sort_indices(keys, sort_keys=sort_keys)[: self._limit]
        self.best = rows.take(places)
        if len(places) == self._limit:
            last = keys[first.field][places[-1].as_py()]
            self.bar = last if last.is_valid else None


def _sortable(values: pa.Array) -> pa.Array:
    """In SQL, NaN is the greatest number. Arrow would put it beside the nulls."""
    if not pa.types.is_floating(values.type):
        return values
    numbers = values.fill_null(0).to_numpy().astype(np.float64) + 0.0
    bits = np.where(np.isnan(numbers), np.nan, numbers).view(np.int64)
    ordered = np.where(bits < 0, bits ^ np.iinfo(np.int64).max, bits)
    return pa.array(ordered, mask=values.is_null().to_numpy(zero_copy_only=False))
