"""Joins the lines of one source into events, such as a message and its stack trace."""

import time
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from opsql.engine.pipeline import values
from opsql.engine.pipeline.events import Events, Expression, merge


@dataclass(frozen=True)
class Rule:
    field: str
    opens_event: Expression
    max_lines: int
    max_bytes: int
    timeout_seconds: float


class Assembler:
    """Holds the last event of each batch back, since the next batch may continue it.

    An event has the other fields of its first line. One that grows past a limit is cut there, and
    its remaining lines become further events.
    """

    def __init__(self, rule: Rule) -> None:
        self._rule = rule
        self.held: pa.RecordBatch | None = None
        """The lines that are in no event yet."""
        self._fed_at = time.monotonic()

    @property
    def held_rows(self) -> int:
        """How many of the last rows fed are in no event yet."""
        return 0 if self.held is None else len(self.held)

    def overdue(self) -> bool:
        """Whether lines are held although none has come for the rule's timeout."""
        return (
            bool(self.held_rows) and time.monotonic() - self._fed_at >= self._rule.timeout_seconds
        )

    def feed(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """The events that this batch finishes."""
        if not len(batch):
            return batch
        self._fed_at = time.monotonic()
        if self.held is not None:
            parts = [Events.from_batch(self.held), Events.from_batch(batch)]
            batch = merge(parts, np.arange(len(self.held) + len(batch))).to_batch()
        events = Events.from_batch(batch)
        lines = events.text(self._rule.field)
        starts = self._starts(events, lines)
        self.held = batch.take(np.arange(starts[-1], len(batch)))
        return self._join(batch, starts)

    def flush(self) -> pa.RecordBatch | None:
        """The event that is held, for the end of the input or a timeout."""
        held, self.held = self.held, None
        return None if held is None else self._join(held, np.array([0, len(held)]))

    def _starts(self, events: Events, lines: pl.Series) -> values.Rows:
        absent = lines.is_null().to_numpy()
        opens = values.truth(self._rule.opens_event(events), len(events)) | absent
        opens[1:] |= absent[:-1]
        opens[0] = True
        sizes = lines.str.len_bytes().fill_null(0).to_numpy().astype(np.int64) + 1
        before = np.concatenate([[0], np.cumsum(sizes)])
        edges = np.append(np.flatnonzero(opens), len(opens))
        rule = self._rule
        too_big = (np.diff(edges) > rule.max_lines) | (np.diff(before[edges]) > rule.max_bytes)
        for start, end in zip(edges[:-1][too_big], edges[1:][too_big], strict=True):
            while start < end:
                opens[start] = True
                fitting = np.searchsorted(before, before[start] + rule.max_bytes + 1, "right") - 1
                start = max(start + 1, min(start + rule.max_lines, fitting))
        return np.flatnonzero(opens)

    def _join(self, batch: pa.RecordBatch, edges: values.Rows) -> pa.RecordBatch:
        """One event for the rows from each edge to the next."""
        lines = Events.from_batch(batch)
        events = lines.take(edges[:-1])
        if len(events) < edges[-1]:
            text = lines.text(self._rule.field).to_arrow().cast(pa.string())
            joined = pc.binary_join(pa.ListArray.from_arrays(edges.astype(np.int32), text), "\n")
            events.write(self._rule.field, pl.Series(joined))
        return events.to_batch() if len(events) else batch.slice(0, 0)
