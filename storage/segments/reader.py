"""The columns and indexes of a segment, decoded on demand and cached."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from opsql.schema import TIME
from opsql.storage.events import SPARSE
from opsql.storage.segments import sparse
from opsql.storage.segments.files import SegmentFiles
from opsql.storage.segments.index_file import IndexFile
from opsql.storage.segments.layout import ROW_GROUP_ROWS, Integers, SegmentSummary
from opsql.storage.segments.parquet_file import ParquetReader
from opsql.storage.segments.text_index import TextIndex
from opsql.storage.segments.timeline import Timeline

Rows = range | Integers
"""Row numbers, ascending."""

# Reading more row groups than this of a narrow column, it pays to keep the whole column.
_FEW_GROUPS = 16


@dataclass(frozen=True)
class Column:
    """What the index knows of a field that has a column of its own."""

    key: str
    type: pa.DataType
    nulls: int
    is_time: bool
    """Equals `_time` in every row, so that the time index serves it."""
    is_coded: bool
    """Has few distinct values. Its text index is then over those, not over rows."""
    text: TextIndex | None


def take(values: pa.Array, rows: Rows) -> pa.Array:
    if isinstance(rows, range):
        return values.slice(rows.start, len(rows))
    return pc.take(values, rows, boundscheck=False)


class SegmentReader:
    def __init__(self, files: SegmentFiles, index: IndexFile, summary: SegmentSummary) -> None:
        self.summary = summary
        self.cache = index.cache
        self._files = files
        self._index = index
        self._schema = index.table("schema").schema
        self.columns: dict[str, Column] = {}
        for number, (field, facts) in enumerate(
            zip(self._schema, index.facts["fields"], strict=True)
        ):
            key = str(number)
            text = TextIndex(index, key, facts["text"]) if "text" in facts else None
            is_coded = f"{key}/values" in index
            column = Column(key, field.type, facts["nulls"], facts["is_time"], is_coded, text)
            self.columns[field.name] = column

    @property
    def timeline(self) -> Timeline:
        return Timeline(self._index)

    @cached_property
    def packed_fields(self) -> pa.Schema:
        return sparse.packed_fields(self._schema)

    def first_row_from(self, time_ns: int) -> int:
        """The first row whose time is not before this one."""
        if time_ns <= self.summary.first_time_ns:
            return 0
        if time_ns > self.summary.last_time_ns:
            return self.summary.rows
        rows = self.timeline.rows_around(time_ns)
        return rows.start + (int(self.times_ns(rows).searchsorted(time_ns)) if rows else 0)

    def times_ns(self, rows: Rows) -> Integers:
        times: Integers = self.read([TIME], rows)[0].to_numpy().view(np.int64)
        return times

    def distinct(self, name: str) -> tuple[pa.Array, Integers]:
        """A coded field's values, null among them, and how many rows have each."""
        values, counts = self._index.table(f"{self.columns[name].key}/values").columns
        return values.chunk(0), counts.chunk(0).to_numpy()

    def codes(self, name: str, rows: Rows) -> Integers:
        """For each row, the place of its value in `distinct`."""
        codes = self.cache.get(("codes", name), lambda: self._read_codes(name))
        return codes[rows.start : rows.stop] if isinstance(rows, range) else codes[rows]

    def rolled_up(self, name: str, cuts: Integers) -> Integers | None:
        """Rows of each code between each two cuts, if the index can tell that cheaply."""
        if cuts.tolist() == [0, self.summary.rows]:
            return self.distinct(name)[1][np.newaxis]
        timeline = self.timeline
        before = timeline.counts_before(self.columns[name].key)
        minutes = timeline.starts.searchsorted(cuts, "right") - 1
        inside = np.flatnonzero(timeline.starts[minutes] != cuts).tolist()
        if before is None or len(inside) > 2:
            return None
        totals = before[minutes]
        for place in inside:
            codes = self.codes(name, range(timeline.starts[minutes[place]], cuts[place]))
            totals[place] += np.bincount(codes, minlength=totals.shape[1])
        return np.diff(totals, axis=0)

    def holds(self, name: str) -> bool:
        return self._stored_name(name) is not None

    def read(self, names: Sequence[str], rows: Rows) -> list[pa.Array]:
        """Values in the segment's own types. A field that it lacks is all null."""
        stored = [self._stored_name(name) for name in names]
        arrays = self._read_columns([c for c in dict.fromkeys(stored) if c is not None], rows)

        def values_of(name: str, column: str | None) -> pa.Array:
            if column is None:
                return pa.nulls(len(rows))
            if column == SPARSE != name:
                return sparse.unpack(arrays[SPARSE], self.packed_fields.field(name))
            return arrays[column]

        return list(map(values_of, names, stored, strict=True))

    def _stored_name(self, name: str) -> str | None:
        if name in self.columns:
            return TIME if self.columns[name].is_time else name
        return SPARSE if self.packed_fields.get_field_index(name) >= 0 else None

    def _read_columns(self, names: list[str], rows: Rows) -> dict[str, pa.Array]:
        if not len(rows):
            return {name: pa.array([], self.columns[name].type) for name in names}
        groups, rows_in_groups = _locate(rows)
        is_few = len(groups) <= _FEW_GROUPS
        arrays = {}
        for name in names:
            column = self.columns[name]
            if column.is_coded and (not is_few or self.cache.peek(("codes", name)) is not None):
                arrays[name] = take(self.distinct(name)[0], self.codes(name, rows))
            elif pa.types.is_primitive(column.type) and (
                not is_few or self.cache.peek(("column", name)) is not None
            ):
                arrays[name] = take(self._whole_column(name), rows)
        if rest := [name for name in names if name not in arrays]:
            for name, values in zip(rest, self._read_groups(rest, groups), strict=True):
                arrays[name] = take(values, rows_in_groups)
        return arrays

    def _read_groups(self, names: list[str], groups: list[int]) -> list[pa.Array]:
        if len(groups) > 1:
            return self.parquet().read(names, groups)
        arrays = {name: self.cache.peek(("group", name, groups[0])) for name in names}
        if missing := [name for name, values in arrays.items() if values is None]:
            arrays |= zip(missing, self.parquet().read(missing, groups), strict=True)
            # A search that checks a group's messages is about to fetch them too.
            if len(names) == 1:
                self.cache.put(("group", names[0], groups[0]), arrays[names[0]])
        return list(arrays.values())

    def _whole_column(self, name: str) -> pa.Array:
        groups = _locate(range(self.summary.rows))[0]
        return self.cache.get(("column", name), lambda: self.parquet().read([name], groups)[0])

    def _read_codes(self, name: str) -> Integers:
        values, stored = self.distinct(name)[0], self.parquet().read_encoded(name)
        code_type = pa.uint8() if len(values) <= 2**8 else pa.uint16()
        if pa.types.is_dictionary(stored.type):
            codes = pc.index_in(stored.dictionary, values).cast(code_type).take(stored.indices)
            if codes.null_count:
                codes = codes.fill_null(pc.index(values.is_null(), True).as_py())
        else:
            codes = pc.index_in(stored, values).cast(code_type)
        numbers: Integers = codes.to_numpy()
        return numbers

    def parquet(self) -> ParquetReader:
        return self.cache.get("parquet", lambda: ParquetReader(self._files, self._index))


def _locate(rows: Rows) -> tuple[list[int], Rows]:
    """The row groups that hold the rows, and the rows' places in those groups laid end to end."""
    first, last = int(rows[0]) // ROW_GROUP_ROWS, int(rows[-1]) // ROW_GROUP_ROWS
    skipped = first * ROW_GROUP_ROWS
    if isinstance(rows, range):
        return list(range(first, last + 1)), range(rows.start - skipped, rows.stop - skipped)
    if first == last:
        return [first], rows - skipped
    sizes = np.diff(rows.searchsorted(np.arange(first, last + 2) * ROW_GROUP_ROWS))
    groups = np.flatnonzero(sizes)
    shifts = (groups + first - np.arange(len(groups))) * ROW_GROUP_ROWS
    return (groups + first).tolist(), rows - np.repeat(shifts, sizes[groups])
