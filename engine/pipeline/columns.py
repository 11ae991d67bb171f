"""One field of a batch: scripts read it as text, while it keeps a type for the store."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from opsql import types
from opsql.engine.pipeline import moments, values
from opsql.engine.pipeline.values import Coded, Flags, Rows, Value
from opsql.records import DRIFTED
from opsql.schema import TIME_TYPE

TIME_FIELD = "__time__"

# Types within one family widen to a type of that family. Any other mixture becomes text.
_FAMILIES = (
    lambda type_: pa.types.is_integer(type_) or pa.types.is_floating(type_),
    pa.types.is_timestamp,
    pa.types.is_struct,
    pa.types.is_list,
)


class Column:
    """`data` is an Arrow array as it arrived, or a polars series that a script computed."""

    def __init__(
        self,
        data: pa.Array | pl.Series,
        metadata: Mapping[Any, Any] | None = None,
        text: pl.Series | None = None,
    ) -> None:
        self._data: Any = data
        self.metadata = metadata
        self._text = text
        self._pending: pl.Series | None = None
        """Rows taken but not yet copied. A branch pays only for the fields that it reads."""
        self.lineage = object()
        """Shared by columns that differ only in which rows were taken."""

    @classmethod
    def of(cls, value: Value, size: int) -> Column:
        column = values.expand(value, size)
        if not isinstance(column, Coded):
            return cls(values.as_text(column, size) if column.dtype == values.TEXTS else column)
        text = values.as_text(column, size)
        used, codes = np.unique(column.codes, return_inverse=True)
        present = [column.distinct[code] for code in used.tolist()]
        kinds = set(map(type, present)) - {type(None)}
        if kinds <= {int, float} or kinds == {bool}:
            with suppress(pa.ArrowInvalid, OverflowError):
                return cls(pa.array(present).take(codes), text=text)
        return cls(text, DRIFTED if kinds & {int, float, bool} else None)

    @classmethod
    def absent(cls, size: int) -> Column:
        return cls(pa.nulls(size))

    def __len__(self) -> int:
        return len(self._data if self._pending is None else self._pending)

    @property
    def data(self) -> Any:
        if (rows := self._pending) is not None:
            data, text = self._data, self._text
            self._data = data.gather(rows) if self.is_computed else data.take(rows.to_arrow())
            self._text = None if text is None or text is data else text.gather(rows)
            self._pending = None
        return self._data

    @property
    def text(self) -> pl.Series:
        data = self.data
        if self._text is None:
            if self.is_computed:
                self._text = values.as_text(data, len(self))
            else:
                self._text = pl.Series(types.as_text(types.plain(data)))
        return self._text

    @property
    def absent_rows(self) -> int:
        return int(self.data.null_count() if self.is_computed else self.data.null_count)

    @property
    def is_computed(self) -> bool:
        return isinstance(self._data, pl.Series)

    def value_bytes(self) -> Rows:
        """Roughly what a copy of each value takes."""
        data = self.data
        if self.is_computed and data.dtype == pl.String:
            data = data.to_arrow()
        elif self.is_computed or not pa.types.is_string(data.type):
            return np.full(len(self), 8 if self.is_computed else data.nbytes // len(self))
        return np.asarray(pc.binary_length(data).fill_null(0), np.int64) + 8

    def is_absent(self) -> Flags:
        return np.asarray(self.data.is_null())

    def arrow(self, *, is_time: bool = False) -> pa.Array:
        """With `is_time`, seconds become a timestamp, which keeps digits that a double drops."""
        data = self.data
        if not isinstance(data, pl.Series):
            return data
        if data.dtype == moments.MOMENT:
            return moments.instants(data).to_arrow().view(TIME_TYPE)
        if data.dtype == moments.SECONDS and is_time:
            return data.to_arrow().view(TIME_TYPE)
        if data.dtype == moments.SECONDS:
            whole = moments.whole_seconds(data)
            return (self.text.cast(pl.Float64) if whole is None else whole).to_arrow()
        return data.to_arrow().cast(pa.string()) if data.dtype == pl.String else data.to_arrow()

    def take(self, rows: pl.Series) -> Column:
        """A null among the rows gives an absent value."""
        taken = Column(self._data, self.metadata, self._text)
        taken._pending = rows if self._pending is None else self._pending.gather(rows)
        taken.lineage = self.lineage
        return taken

    def placed(self, places: Rows) -> Column:
        """A new column with the value at each place, and none where the place is negative."""
        column = self.take(values.index(places))
        column.lineage = object()
        return column

    def without(self, unwanted: Flags) -> Column:
        return self.placed(np.where(unwanted, -1, np.arange(len(self)))) if unwanted.any() else self

    @property
    def is_object(self) -> bool:
        return isinstance(self._data, pa.StructArray)

    def over(self, other: Column) -> Column:
        """These values, and the other's where these are absent."""
        if not self.absent_rows or other.absent_rows == len(other):
            return self
        absent = self.is_absent()
        below = other.without(~absent)
        if below.absent_rows == len(below):
            return self
        return join([self, below], np.arange(len(self)) + absent * len(self))

    def members(self) -> Iterator[tuple[str, Column]]:
        """The members of an object that arrived as one."""
        if self.is_object:
            for field, member in zip(self.data.type, self.data.flatten(), strict=True):
                yield field.name, Column(member, field.metadata)

    def with_members(self, members: Mapping[str, Column]) -> Column:
        if not members:
            return Column.absent(len(self))
        fields, arrays = to_arrow(members)
        struct = pa.StructArray.from_arrays(arrays, fields=fields, mask=self.data.is_null())
        return Column(struct, self.metadata)


def to_arrow(columns: Mapping[str, Column]) -> tuple[list[pa.Field], list[pa.Array]]:
    arrays = [column.arrow(is_time=name == TIME_FIELD) for name, column in columns.items()]
    pairs = zip(columns.items(), arrays, strict=True)
    return [pa.field(name, a.type, metadata=c.metadata) for (name, c), a in pairs], arrays


def join(parts: Sequence[Column], order: Rows) -> Column:
    """The parts end to end, in the narrowest type that holds them all, then rearranged."""
    held = [part for part in parts if part.absent_rows < len(part)]
    if not held:
        return Column.absent(len(order))
    kept = np.concatenate([np.full(len(part), part in held) for part in parts])
    places = np.cumsum(kept) - 1
    joined = held[0] if len(held) == 1 else _concatenate(held)
    return joined.placed(np.where(kept, places, -1)[order])


def _concatenate(parts: Sequence[Column]) -> Column:
    metadata = next((part.metadata for part in parts if part.metadata), None)
    if all(part.is_computed for part in parts) and len({part.data.dtype for part in parts}) == 1:
        return Column(pl.concat([part.data for part in parts]), metadata)
    is_text = [
        part.data.dtype == pl.String if part.is_computed else pa.types.is_string(part.data.type)
        for part in parts
    ]
    if not any(is_text):
        arrays = [part.arrow() for part in parts]
        kinds = {array.type for array in arrays}
        if len(kinds) == 1 or any(all(map(belongs, kinds)) for belongs in _FAMILIES):
            target = reduce(types.widen, [array.type for array in arrays])
            # Raised for an integer that a double would round.
            with suppress(pa.ArrowInvalid):
                data = pa.concat_arrays([types.convert(array, target) for array in arrays])
                nested = pa.types.is_nested(target)
                return Column(data, metadata, None if nested else pl.concat(p.text for p in parts))
    return Column(pl.concat(part.text for part in parts), metadata if all(is_text) else DRIFTED)
