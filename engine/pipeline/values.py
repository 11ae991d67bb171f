"""What an expression gives for a batch, and how any value becomes text."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from opsql.engine.pipeline import moments

Rows = NDArray[np.int64]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Constant:
    """The same value for every event. It is also the expression that gives that value."""

    value: Any

    def __call__(self, _events: object) -> Constant:
        return self


@dataclass(frozen=True)
class Coded:
    """Values that no one Arrow type holds. Row `i` has `distinct[codes[i]]`."""

    distinct: list[Any]
    codes: Rows


Value = Constant | Coded | pl.Series

NONE = Constant(None)
TRUE = Constant(True)
TEXTS = pl.List(pl.String)

_DTYPES = {str: pl.String, bool: pl.Boolean, int: pl.Int64, float: pl.Float64}
_encode_json = json.JSONEncoder(ensure_ascii=False, default=lambda value: to_text(value)).encode


def to_text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, bool | list | tuple | dict):
        return _encode_json(value)
    return str(value)


def texts(values: Sequence[Any]) -> pl.Series:
    """Each value as text. Half a surrogate pair, which UTF-8 cannot hold, stays an escape."""
    strings = [v if v is None or type(v) is str else to_text(v) for v in values]
    try:
        return pl.Series(pa.array(strings, pa.string()))
    except UnicodeError:
        return texts([s and s.encode(errors="backslashreplace") for s in strings])


def _flags(mask: pl.Series) -> Flags:
    flags = mask.to_arrow()
    return np.asarray(flags.fill_null(False) if flags.null_count else flags)


def rows_where(mask: pl.Series) -> Rows:
    return np.flatnonzero(_flags(mask))


def index(places: Rows) -> pl.Series:
    """Row numbers as polars gathers by them. A negative one gathers a null."""
    absent = places < 0
    return pl.Series(pa.array(places.astype(np.uint32), mask=absent if absent.any() else None))


def pack(distinct: list[Any], codes: Rows) -> Coded | pl.Series:
    """A typed column if the values share a type."""
    kinds = set(map(type, distinct)) - {type(None)}
    kind = kinds.pop() if len(kinds) == 1 else None if kinds else str
    try:
        if kind is str:
            return texts(distinct).gather(codes)
        if kind is datetime:
            return moments.from_datetimes(distinct).gather(codes)
        if kind in _DTYPES:
            return pl.Series(pa.array(distinct), dtype=_DTYPES[kind]).gather(codes)
    except OverflowError:
        pass
    return Coded(distinct, codes)


def expand(value: Value, size: int) -> Coded | pl.Series:
    return pack([value.value], np.zeros(size, np.int64)) if isinstance(value, Constant) else value


def number_distinct(values: pa.Array) -> tuple[Rows, Rows]:
    """One row for each distinct value, and each row's place among those."""
    encoded = values.dictionary_encode(null_encoding="encode")
    codes = encoded.indices.to_numpy().astype(np.int64)
    examples = np.empty(len(encoded.dictionary), np.int64)
    examples[codes] = np.arange(len(codes))
    return examples, codes


def combine_codes(columns: Sequence[Rows]) -> tuple[Rows, Rows]:
    """`number_distinct` for several columns of codes taken together."""
    examples, codes = number_distinct(pa.array(columns[0]))
    for more in columns[1:]:
        examples, codes = number_distinct(pa.array(codes << 32 | more))
    return examples, codes


def encode(value: Value, size: int) -> Coded:
    """The distinct values as Python objects."""
    if isinstance(value, Constant):
        return Coded([value.value], np.zeros(size, np.int64))
    if isinstance(value, Coded):
        return value
    if value.dtype == moments.MOMENT:
        members = value.struct.unnest()
        examples, codes = combine_codes([number_distinct(m.to_arrow())[1] for m in members])
        return Coded(moments.to_datetimes(value.gather(examples)), codes)
    key = value.to_frame().to_struct().struct.json_encode() if value.dtype == TEXTS else value
    examples, codes = number_distinct(key.to_arrow())
    distinct = value.gather(examples)
    is_seconds = value.dtype == moments.SECONDS
    return Coded(moments.seconds_as_numbers(distinct) if is_seconds else distinct.to_list(), codes)


def group_rows(value: Value, size: int) -> list[tuple[Any, Rows]]:
    """Each distinct value, with the rows that hold it."""
    if isinstance(value, Constant):
        return [(value.value, np.arange(size))]
    coded = encode(value, size)
    order = np.argsort(coded.codes.astype(np.min_scalar_type(len(coded.distinct))), kind="stable")
    groups = np.split(order, np.cumsum(np.bincount(coded.codes))[:-1])
    return [(item, rows) for item, rows in zip(coded.distinct, groups, strict=False) if len(rows)]


def first(value: Value) -> Any:
    coded = encode(value, 1)
    return coded.distinct[coded.codes[0]]


def take(value: Value, rows: Rows) -> Value:
    if isinstance(value, Coded):
        return Coded(value.distinct, value.codes[rows])
    return value if isinstance(value, Constant) else value.gather(rows)


def choose(parts: Sequence[tuple[Rows, Value]], size: int) -> Value:
    """Put each part's values at its rows. Later parts win, and other rows have None."""
    places = np.full(size, -1)
    filled = 0
    columns = []
    for rows, value in parts:
        column = expand(value, len(rows))
        if isinstance(column, pl.Series) and column.null_count() == len(rows):
            places[rows] = -1
        elif len(rows):
            places[rows] = np.arange(filled, filled + len(rows))
            filled += len(rows)
            columns.append(column)
    series = [column for column in columns if isinstance(column, pl.Series)]
    if len(series) == len(columns) and len({column.dtype for column in series}) == 1:
        return pl.concat(series).gather(index(places))
    distinct: list[Any] = []
    codes = []
    for coded in (encode(column, 0) for column in columns):
        codes.append(coded.codes + len(distinct))
        distinct += coded.distinct
    return pack([*distinct, None], np.concatenate([*codes, [len(distinct)]])[places])


def as_text(value: Value, size: int) -> pl.Series:
    column = expand(value, size)
    if isinstance(column, Coded) or column.dtype == TEXTS:
        coded = encode(column, size)
        return texts(coded.distinct).gather(coded.codes)
    if column.dtype == pl.String:
        return column
    if column.dtype == moments.MOMENT:
        return moments.as_text(column)
    if column.dtype == moments.SECONDS:
        return moments.seconds_as_text(column)
    text = column.cast(pl.String)
    if column.dtype == pl.Float64:
        # Outside this range Python writes an exponent, and spells it its own way.
        odd = rows_where(~column.abs().is_between(1e-4, 1e15) & (column != 0))
        if len(odd):
            text = text.scatter(odd, texts(column.gather(odd).to_list()))
    return text


def truth(value: Value, size: int) -> Flags:
    """None, False, zero and anything empty are false."""
    if isinstance(value, pl.Series) and value.dtype in (pl.Boolean, pl.String):
        flags = value if value.dtype == pl.Boolean else value != ""
        return _flags(flags)
    coded = encode(value, size)
    return np.array([bool(item) for item in coded.distinct], bool)[coded.codes]


def is_none(value: Value, size: int) -> Flags:
    if isinstance(value, pl.Series):
        return value.is_null().to_numpy() if value.has_nulls() else np.zeros(size, bool)
    coded = encode(value, size)
    return np.array([item is None for item in coded.distinct], bool)[coded.codes]
