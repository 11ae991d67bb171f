"""Turns rows as they arrive into a stored batch: flat columns, with each event's `_time`."""

import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from opsql.errors import DataError
from opsql.schema import POSITION, TIME, TIME_FIELD_NAMES, TIME_TYPE, Kind
from opsql.storage.declared import KINDS, TYPES, apply_declared, check_declared
from opsql.storage.fields import (
    DECLARED,
    KIND,
    LARGE_INTEGERS,
    PATH,
    merge_fields,
    notes_of,
)
from opsql.timestamps import parse_timestamps
from opsql.types import as_text, convert, has_large_integers, map_elements, plain

SPARSE = "_sparse"
"""The column of a segment that holds its rarest fields."""

# These say nothing but the event's time, so they are not kept once it is read from them.
_TIME_ONLY_NAMES = ("__time_nano__", "__time__", TIME)

# A smaller number in a field that is merely called `time` is a duration, not a day before 1973.
_EARLIEST_GUESSED_TIME = pa.scalar(10**17, TIME_TYPE)

_DECIMAL_DIGITS = 38

_Column = tuple[pa.Field, pa.Array]


def prepare_events(
    batch: pa.RecordBatch,
    *,
    declared: Mapping[str, str] | None = None,
    time_field: str | None = None,
    zone: str = "UTC",
    arrival_ns: int | None = None,
) -> pa.RecordBatch:
    """Events that have no time of their own get `arrival_ns`, which is now by default."""
    declared = declared or {}
    check_declared(declared)
    columns: dict[str, _Column] = {}
    for field, values in zip(batch.schema, batch.columns, strict=True):
        for leaf in _leaves(field, plain(values), (field.name,), declared, zone):
            name = leaf[0].name
            columns[name] = _joined(columns[name], leaf) if name in columns else leaf
    for name in declared:
        if name not in columns and not pa.types.is_null(TYPES[declared[name]]):
            absent = pa.field(name, pa.null()), pa.nulls(batch.num_rows)
            columns[name] = _finished(*absent, declared[name], zone)
    times = _take_times(columns, batch.num_rows, time_field, zone)
    if times.null_count:
        times = times.fill_null(pa.scalar(arrival_ns or time.time_ns(), TIME_TYPE))
    kept = [(_clear_of_reserved(f, columns), values) for f, values in columns.values()]
    fields, arrays = zip(*kept, (pa.field(TIME, TIME_TYPE), times), strict=True)
    return pa.RecordBatch.from_arrays(list(arrays), schema=pa.schema(fields))


def _leaves(
    field: pa.Field, values: pa.Array, path: tuple[str, ...], declared: Mapping[str, str], zone: str
) -> Iterator[_Column]:
    name = ".".join(path)
    if pa.types.is_struct(values.type) and declared.get(name) != "nested":
        for member, inner in zip(values.type, values.flatten(), strict=True):
            yield from _leaves(member, inner, (*path, member.name), declared, zone)
        return
    notes = {key: note for key, note in notes_of(field).items() if key in (KIND, PATH)}
    if len(path) > 1:
        notes[PATH] = orjson.dumps(path)
    yield _finished(pa.field(name, values.type, metadata=notes), values, declared.get(name), zone)


def _finished(field: pa.Field, values: pa.Array, declared: str | None, zone: str) -> _Column:
    notes = notes_of(field)
    values = map_elements(values, lambda elements: _storable(elements, zone))
    if declared:
        values = apply_declared(values, declared, zone)
        notes[DECLARED] = declared.encode()
        if declared in KINDS:
            notes[KIND] = KINDS[declared].encode()
        elif pa.types.is_string(values.type):
            notes[KIND] = Kind.DRIFTED.encode()
        else:
            notes.pop(KIND, None)
    if has_large_integers(values):
        notes[LARGE_INTEGERS] = b"1"
    return pa.field(field.name, values.type, metadata=notes or None), values


def _storable(values: pa.Array, zone: str) -> pa.Array:
    if pa.types.is_timestamp(values.type) and values.type != TIME_TYPE:
        times = parse_timestamps(values, zone)
        # Nanoseconds reach only from 1677 to 2262.
        return times if times.null_count == values.null_count else values.cast(pa.string())
    coarse = pa.duration("ms") if pa.types.is_duration(values.type) else pa.time64("us")
    if pa.types.is_duration(values.type) or values.type == pa.time64("ns"):
        with suppress(pa.ArrowInvalid):
            return values.cast(coarse)
    try:
        return values if _is_storable(values.type) else as_text(values)
    except ValueError as error:
        raise DataError(f"values of type {values.type} cannot be stored: {error}") from None


def _is_storable(of: pa.DataType) -> bool:
    """What both Parquet and SQL can hold. One value of another type would spoil its whole table."""
    members = [of.field(place) for place in range(of.num_fields)]
    if pa.types.is_struct(of) and not 0 < len(members) == len({m.name for m in members}):
        return False
    is_too_fine = of == pa.time64("ns") or (pa.types.is_duration(of) and of.unit != "ms")
    is_too_wide = pa.types.is_decimal(of) and not 0 <= of.scale <= of.precision <= _DECIMAL_DIGITS
    return not (
        is_too_fine or is_too_wide or pa.types.is_union(of) or pa.types.is_interval(of)
    ) and all(_is_storable(member.type) for member in members)


def _joined(first: _Column, second: _Column) -> _Column:
    """One column for `{"a.b": 1}` and `{"a": {"b": 2}}`. An event with both gets an array."""
    field = merge_fields(first[0], second[0])
    left, right = convert(first[1], field.type), convert(second[1], field.type)
    if not pc.any(pc.and_(left.is_valid(), right.is_valid())).as_py():
        return field, pc.coalesce(left, right)
    field = merge_fields(field, field.with_type(pa.list_(pa.null())))
    pairs = zip(*(convert(side, field.type).to_pylist() for side in (left, right)), strict=True)
    return field, pa.array([a + b if a and b else a or b for a, b in pairs], field.type)


def _take_times(columns: dict[str, _Column], rows: int, named: str | None, zone: str) -> pa.Array:
    """Each event's time, or null. The fields that gave it are dropped or retyped in `columns`."""
    times = pa.nulls(rows, TIME_TYPE)
    for name in dict.fromkeys((*_TIME_ONLY_NAMES[:2], named or TIME, TIME, *TIME_FIELD_NAMES)):
        if name not in columns or pa.types.is_nested(columns[name][1].type):
            continue
        field, values = columns[name]
        parsed = values if values.type == TIME_TYPE else parse_timestamps(values, zone)
        all_parsed = parsed.null_count == values.null_count
        if all_parsed and name in _TIME_ONLY_NAMES:
            del columns[name]
        elif all_parsed and _is_iso_text(field, values):
            columns[name] = field.with_type(TIME_TYPE), parsed
        elif name in TIME_FIELD_NAMES and name != named and values.type != TIME_TYPE:
            parsed = pc.if_else(pc.less(parsed, _EARLIEST_GUESSED_TIME), None, parsed)
        times = parsed if times.null_count == rows else pc.coalesce(times, parsed)
    return times


def _is_iso_text(field: pa.Field, values: pa.Array) -> bool:
    """Other spellings stay as written, since reading them may have guessed a year."""
    if not pa.types.is_string(values.type) or KIND in notes_of(field):
        return False
    return bool(pc.all(pc.equal(pc.find_substring(values, "-"), len("2024"))).as_py())


def _clear_of_reserved(field: pa.Field, taken: Collection[str]) -> pa.Field:
    if field.name not in (TIME, POSITION, SPARSE):
        return field
    name = field.name
    while name in taken:
        name += "_"
    return field.with_name(name)
