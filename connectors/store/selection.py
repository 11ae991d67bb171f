"""The rows of one segment that a query's filters choose."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from itertools import pairwise

import numpy as np
import pyarrow as pa

from opsql.connectors.contract import SortKey
from opsql.connectors.predicates import And, Compare, In, Predicate
from opsql.connectors.store.filters import Filters
from opsql.connectors.store.masks import Cost, Outcome, Test, all_of, subset
from opsql.schema import POSITION, TIME, TIME_TYPE, TableSchema
from opsql.storage.segments import Segment
from opsql.storage.segments.layout import ROW_GROUP_ROWS, Integers
from opsql.storage.segments.reader import Rows, SegmentReader
from opsql.types import batch_of, convert

_PIECE_GROUPS = 32
_PIECE_CELLS = 2**22
_ALL_TIME = range(-(2**63), 2**63)


def conjuncts_of(predicates: Sequence[Predicate]) -> Iterator[Predicate]:
    for predicate in predicates:
        if isinstance(predicate, And):
            yield from conjuncts_of(predicate.operands)
        else:
            yield predicate


def split_by_time(
    conjuncts: Sequence[Predicate], is_time: Callable[[str], bool]
) -> tuple[range, tuple[Predicate, ...]]:
    """The nanoseconds that the conjuncts allow, and those conjuncts that say more than that."""
    start, stop, rest = _ALL_TIME.start, _ALL_TIME.stop, []
    for conjunct in conjuncts:
        match conjunct:
            case Compare(name, ">" | ">=" as operator, int(time)) if is_time(name):
                start = max(start, time + (operator == ">"))
            case Compare(name, operator, int(time)) if is_time(name):
                stop = min(stop, time + (operator == "<="))
            case In(name, (int(time),)) if is_time(name):
                start, stop = max(start, time), min(stop, time + 1)
            case _:
                rest.append(conjunct)
    return range(start, stop), tuple(rest)


class Selection:
    def __init__(
        self, reader: SegmentReader, conjuncts: Sequence[Predicate], schema: TableSchema
    ) -> None:
        self.reader = reader
        self.schema = schema
        self.filters = Filters(reader, schema)
        times, self.conjuncts = split_by_time(conjuncts, self.is_time)
        self.span = range(reader.first_row_from(times.start), reader.first_row_from(times.stop))
        """The rows in the time range."""
        self.test: Outcome = bool(self.span) and self.filters.conjunction(self.conjuncts)
        self._early: Outcome = self.test
        self._late: Outcome = True
        if isinstance(self.test, Test) and self.test.cost is Cost.WIDE:
            tests = self.test.conjuncts or (self.test,)
            self._early = all_of(test for test in tests if test.cost is not Cost.WIDE)
            self._late = all_of(test for test in tests if test.cost is Cost.WIDE)

    @property
    def reads_text(self) -> bool:
        return self._late is not True

    def within(self, span: range) -> Selection:
        narrower = copy(self)
        narrower.span = span
        return narrower

    def is_time(self, name: str) -> bool:
        return _is_time(self.reader, self.schema, name)

    def known_count(self) -> int | None:
        """If the index has it ready."""
        if isinstance(self.test, bool):
            return len(self.span) * self.test
        return self.test.count if len(self.span) == self.reader.summary.rows else None

    def count(self) -> int:
        if isinstance(self.test, Test) and not self.reads_text:
            return int(np.count_nonzero(self.test.passes(self.span)))
        return len(self.rows(self.span))

    def candidates(self, span: range) -> Rows:
        """The rows that pass all the tests that decompress no text."""
        return _passing(self._early, span)

    def confirmed(self, piece: Rows) -> Rows:
        return _passing(self._late, piece)

    def rows(self, span: range) -> Rows:
        candidates = self.candidates(span)
        if not self.reads_text or not len(candidates):
            return candidates
        return np.concatenate([as_array(self.confirmed(piece)) for piece in pieces(candidates)])

    def read(self, wanted: pa.Schema, rows: Rows) -> pa.RecordBatch:
        held = [field for field in wanted if self.reader.holds(field.name)]
        arrays = self.reader.read([field.name for field in held], rows)
        columns = {f.name: convert(array, f.type) for f, array in zip(held, arrays, strict=True)}
        return batch_of(wanted, columns, len(rows))


def _is_time(reader: SegmentReader, schema: TableSchema, name: str) -> bool:
    column = reader.columns.get(name)
    return bool(column and column.is_time and schema.by_name[name].type == TIME_TYPE)


def as_array(rows: Rows) -> Integers:
    return np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows


def _passing(outcome: Outcome, rows: Rows) -> Rows:
    if isinstance(outcome, bool) or not len(rows):
        return rows if outcome else range(0)
    return subset(rows, outcome.passes(rows))


def pieces(rows: Rows, columns: int = 1, groups: int = _PIECE_GROUPS) -> Iterator[Rows]:
    """Cut rows so that no piece needs many row groups, or many values, in memory at once."""
    most_rows = max(_PIECE_CELLS // max(columns, 1), 1)
    groups = min(groups, max(most_rows // ROW_GROUP_ROWS, 1))
    if isinstance(rows, range):
        size = groups * ROW_GROUP_ROWS
        cuts = [0, *range(size - rows.start % size, len(rows), size), len(rows)]
    elif len(rows) <= groups:
        cuts = [0, len(rows)]
    else:
        edges = np.arange(rows[0] // ROW_GROUP_ROWS, rows[-1] // ROW_GROUP_ROWS + 1)
        starts = np.unique(rows.searchsorted(edges * ROW_GROUP_ROWS))
        cuts = [*starts[::groups].tolist(), len(rows)]
    for start, stop in pairwise(cuts):
        for first in range(start, stop, most_rows):
            yield rows[first : min(first + most_rows, stop)]


class Search:
    """Follows a selection through a rebuild of the segment's index."""

    def __init__(self, segment: Segment, conjuncts: Sequence[Predicate], schema: TableSchema):
        self.summary = segment.summary
        self.segment = segment
        self._conjuncts = conjuncts
        self._schema = schema
        self._selection: Selection | None = None

    def run[T](self, work: Callable[[Selection], T]) -> T:
        return self.segment.read(lambda reader: work(self._select(reader)))

    def first_value(self, key: SortKey) -> int | None:
        """The value that the segment's rows begin with by this key, if that is known."""
        summary = self.summary
        if key.field == POSITION:
            return summary.last_position if key.descending else summary.first_position
        if key.field == TIME or self.segment.read(lambda r: _is_time(r, self._schema, key.field)):
            return summary.last_time_ns if key.descending else summary.first_time_ns
        return None

    def _select(self, reader: SegmentReader) -> Selection:
        selection = self._selection
        if selection is None or selection.reader is not reader:
            selection = self._selection = Selection(reader, self._conjuncts, self._schema)
        return selection


def searches(
    segments: Sequence[Segment], filters: Sequence[Predicate], schema: TableSchema
) -> list[Search]:
    """One for each segment in the time range."""
    conjuncts = tuple(conjuncts_of(filters))
    times, _ = split_by_time(conjuncts, TIME.__eq__)
    return [
        Search(segment, conjuncts, schema)
        for segment in segments
        if segment.summary.first_time_ns < times.stop
        and segment.summary.last_time_ns >= times.start
    ]
