"""Turns dicts into Arrow batches with no value lost or rounded.

Objects become structs. A field of mixed types widens by `opsql.types`; if that makes it text, it
carries the metadata `DRIFTED`.
"""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import cache, reduce
from itertools import accumulate, chain, islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from opsql.errors import DataError
from opsql.schema import Kind
from opsql.types import LARGEST_EXACT_DOUBLE, convert, widen

DRIFTED = {"kind": Kind.DRIFTED.value}

MAX_DEPTH = 20
"""What nests deeper is kept as JSON text, since Arrow and Parquet readers limit their depth."""

MAX_CELLS = 2**22
"""Rows times columns in one batch. Absent values take room too, so sparse rows are split."""

_BATCH_ROWS = 2**15
_NOTHING: Mapping[str, Any] = {}

# The first that fits a value's class is taken: a bool is also an int, and a datetime a date.
_SHAPES: tuple[tuple[type | tuple[type, ...], type], ...] = (
    (type(None), type(None)),
    (str, str),
    ((bool, np.bool_), bool),
    ((int, np.integer), int),
    ((float, np.floating), float),
    (Decimal, Decimal),
    (Mapping, dict),
    ((list, tuple, set, frozenset, np.ndarray), list),
    (datetime, datetime),
    (date, date),
)
_ARROW_TYPES = {
    type(None): pa.null(),
    str: pa.string(),
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    date: pa.date32(),
}


class Column(NamedTuple):
    values: pa.Array
    drifted: bool = False

    def field(self, name: str) -> pa.Field:
        return pa.field(name, self.values.type, metadata=DRIFTED if self.drifted else None)


class _TooSparseError(Exception):
    pass


def to_batches(rows: Iterable[Mapping[str, Any]]) -> Iterator[pa.RecordBatch]:
    """The rows in order. Each batch has the fields of its own rows."""
    remaining = iter(rows)
    while some := list(islice(remaining, _BATCH_ROWS)):
        for kind in set(map(type, some)):
            if _shape(kind) is not dict:
                raise DataError(f"an event must be a dict, not {kind.__name__}")
        yield from _batches(some)


def _batches(rows: Sequence[Mapping[str, Any]]) -> Iterator[pa.RecordBatch]:
    try:
        events = _Builder(MAX_CELLS).objects(rows, 0)
    except _TooSparseError:
        if half := len(rows) // 2:
            yield from _batches(rows[:half])
            yield from _batches(rows[half:])
            return
        # One event can be too sparse only within its arrays, so what is nested becomes text.
        events = to_struct(rows, MAX_DEPTH)
    yield pa.RecordBatch.from_struct_array(events)


def to_struct(objects: Sequence[Mapping[str, Any]], depth: int) -> pa.StructArray:
    """Objects that lie `depth` levels inside their events, for a caller that bounds their size."""
    return _Builder(math.inf).objects(objects, depth)


def scatter(values: pa.Array, rows: Sequence[int] | np.ndarray[Any, Any], length: int) -> pa.Array:
    """An array that holds each value at its row, and null elsewhere."""
    if len(values) == length and (np.diff(rows) > 0).all():
        return values
    return pc.scatter(values, pa.array(rows, pa.int64()), max_index=length - 1)


def mix(parts: Sequence[tuple[pa.Array, Any]], length: int) -> Column:
    """One column from scalars of several types, each given as (values, their rows)."""
    if len(parts) == 1:
        return Column(scatter(*parts[0], length))
    integers = [values.to_numpy() for values, _ in parts if pa.types.is_integer(values.type)]
    large = any(max(-int(i.min()), int(i.max())) > LARGEST_EXACT_DOUBLE for i in integers)
    types = [values.type for values, _ in parts]
    target = reduce(lambda left, right: widen(left, right, large_integers=large), types)
    joined = pa.concat_arrays([convert(values, target) for values, _ in parts])
    rows = np.concatenate([rows for _, rows in parts])
    return Column(scatter(joined, rows, length), drifted=target == pa.string())


@cache
def _shape(kind: type) -> type:
    return next((shape for classes, shape in _SHAPES if issubclass(kind, classes)), object)


def _shape_of(value: object) -> type:
    kind: type = type(value)
    return _shape(kind)


def _shapes(values: Iterable[Any]) -> set[type]:
    return set(map(_shape, set(map(type, values)))) - {type(None)}


def _text(value: Any) -> str:
    """Bytes that are not UTF-8, and lone surrogates, are kept as backslash escapes."""
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    if _shapes([value]) & {dict, list}:
        try:
            value = json.dumps(value, default=_text, ensure_ascii=False, separators=(",", ":"))
        except (RecursionError, ValueError, TypeError) as error:
            raise DataError(f"a deeply nested value cannot be kept as JSON: {error}") from None
    return str(value).encode(errors="backslashreplace").decode()


def _texts(values: Iterable[Any]) -> pa.Array:
    return pa.array([None if value is None else _text(value) for value in values], pa.string())


def _times(values: Sequence[datetime | None]) -> pa.Array:
    """Zoneless times stay so, for the reader to place, unless they are mixed with zoned ones."""
    zoned = any(value is not None and value.tzinfo is not None for value in values)
    return pa.array(values, pa.timestamp("us", str(UTC) if zoned else None))


def _scalars(values: Sequence[Any], shape: type) -> Column:
    if shape is datetime:
        return Column(_times(values))
    if shape not in _ARROW_TYPES:
        return Column(_texts(values), drifted=shape is Decimal)
    try:
        return Column(pa.array(values, _ARROW_TYPES[shape]))
    except OverflowError, UnicodeError, pa.ArrowInvalid:
        return Column(_texts(values), drifted=shape is not str)


def _lift(row: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    """Give the members of one object dotted names in its parent."""
    if not isinstance(row.get(name), Mapping):
        return row
    lifted = dict(row)
    for key, value in lifted.pop(name).items():
        dotted = f"{name}.{key}"
        lifted[dotted] = [lifted[dotted], value] if dotted in lifted else value
    return lifted


class _Builder:
    def __init__(self, cells: float) -> None:
        self._cells_left = cells

    def objects(self, values: Sequence[Mapping[str, Any] | None], depth: int) -> pa.StructArray:
        rows = [_NOTHING if value is None else value for value in values]
        members = self._members(rows)
        # An object here and a number there are two fields, whichever batch each arrives in.
        while clashes := [
            name
            for name, (held, _) in members.items()
            if depth < MAX_DEPTH and dict in (shapes := _shapes(held)) and len(shapes) > 1
        ]:
            rows = [reduce(_lift, [name for name in clashes if name in row], row) for row in rows]
            members = self._members(rows)
        fields, arrays = [], []
        for name, (held, places) in members.items():
            column = self._column(held, depth + 1, len(rows) / len(held))
            fields.append(column.field(_text(name)))
            arrays.append(scatter(column.values, places, len(rows)) if places else column.values)
        absent = pa.array([value is None for value in values], pa.bool_())
        return pa.StructArray.from_arrays(arrays, fields=fields, mask=absent)

    def _members(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, tuple[list[Any], list[int]]]:
        """Each member's values, with the rows that hold them if those are few."""
        names = dict.fromkeys(chain.from_iterable(rows))
        self._spend(len(names) * len(rows))
        if len(names) * len(rows) <= 4 * sum(map(len, rows)):
            return {name: ([row.get(name) for row in rows], []) for name in names}
        members: dict[str, tuple[list[Any], list[int]]] = {name: ([], []) for name in names}
        for place, row in enumerate(rows):
            for name, value in row.items():
                held, places = members[name]
                held.append(value)
                places.append(place)
        return members

    def _spend(self, cells: float) -> None:
        self._cells_left -= cells
        if self._cells_left < 0:
            raise _TooSparseError

    def _column(self, values: Sequence[Any], depth: int, spread: float = 1) -> Column:
        """`spread` is how many rows each value will stand among."""
        shapes = _shapes(values)
        if shapes & {dict, list} and depth > MAX_DEPTH:
            return Column(_texts(values), drifted=True)
        if list in shapes:
            return self._lists(values, depth)
        if shapes == {dict}:
            objects = self.objects(values, depth)
            self._spend(objects.type.num_fields * len(values) * (spread - 1))
            # Parquet has no object without members.
            return Column(objects if objects.type.num_fields else pa.nulls(len(values)))
        if len(shapes) <= 1:
            return _scalars(values, shapes.pop() if shapes else type(None))
        rows_by_shape = defaultdict(list)
        for row, value in enumerate(values):
            if value is not None:
                rows_by_shape[_shape_of(value)].append(row)
        parts = [
            (_scalars([values[row] for row in rows], shape).values, rows)
            for shape, rows in rows_by_shape.items()
        ]
        return mix(parts, len(values))

    def _lists(self, values: Sequence[Any], depth: int) -> Column:
        lists = [
            value if _shape_of(value) is list else () if value is None else (value,)
            for value in values
        ]
        elements = self._column(list(chain.from_iterable(lists)), depth + 1)
        offsets = pa.array(accumulate(map(len, lists), initial=0), pa.int32())
        absent = pa.array([value is None for value in values], pa.bool_())
        return Column(
            pa.ListArray.from_arrays(offsets, elements.values, mask=absent), elements.drifted
        )
