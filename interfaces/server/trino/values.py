"""Columns and rows as Trino's clients read them."""

from datetime import timedelta
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from opsql.interfaces.formats.cells import as_json, nested_as_json
from opsql.interfaces.formats.data import json_arrays
from opsql.strings import glued
from opsql.translators.sql.types import Type, from_arrow

_UNBOUNDED = 2**31 - 1


def columns_of(schema: pa.Schema, *, is_precise: bool) -> list[dict[str, Any]]:
    """Unless a client says that it can take other precisions, it gets milliseconds."""
    columns = []
    for field in schema:
        of = _for_client(from_arrow(field.type), is_precise)
        signature = _signature(of, is_precise)
        name = str(of) if is_precise or not _has_precision(of) else signature["rawType"]
        columns.append({"name": field.name, "type": name, "typeSignature": signature})
    return columns


def rows_of(batch: pa.RecordBatch, *, is_precise: bool) -> bytes:
    return json_arrays(batch, lambda column: _encoded(column, is_precise))


def _has_precision(of: Type) -> bool:
    return of.is_timestamp or of.name == "time"


def _for_client(of: Type, is_precise: bool) -> Type:
    precision = 3 if _has_precision(of) and not is_precise else of.precision
    members = tuple(_for_client(member, is_precise) for member in of.members)
    return of._replace(precision=precision, members=members)


def _signature(of: Type, is_precise: bool) -> dict[str, Any]:
    numbers = {"varchar": [_UNBOUNDED], "decimal": [of.precision, of.scale]}.get(of.name, [])
    numbers = [of.precision] if _has_precision(of) and is_precise else numbers
    arguments: list[dict[str, Any]] = [{"kind": "LONG", "value": number} for number in numbers]
    for place, member in enumerate(of.members):
        inner = _signature(member, is_precise)
        if of.labels:
            named = {"fieldName": {"name": of.labels[place]}, "typeSignature": inner}
            arguments.append({"kind": "NAMED_TYPE", "value": named})
        else:
            arguments.append({"kind": "TYPE", "value": inner})
    name = "timestamp with time zone" if of.zone else of.name
    return {"rawType": name, "arguments": arguments}


def _encoded(column: pa.Array, is_precise: bool) -> pa.Array:
    kind = column.type
    if pa.types.is_struct(kind):
        members = (_encoded(member, is_precise) for member in column.flatten())
        text = glued("[", pc.binary_join_element_wise(*members, ","), "]")
    elif kind.num_fields:
        text = nested_as_json(column, lambda values: _encoded(values, is_precise))
    else:
        return as_json(_spelled(column, is_precise))
    return pc.if_else(column.is_valid(), text, "null")


def _spelled(column: pa.Array, is_precise: bool) -> pa.Array:
    """As text, for the types that Trino spells in its own way."""
    kind = column.type
    if pa.types.is_timestamp(kind) or pa.types.is_time(kind):
        if not is_precise:
            short = pa.time32("ms") if pa.types.is_time(kind) else pa.timestamp("ms", kind.tz)
            column = column.cast(short, safe=False)
        # An offset, since a zone's name would not tell the two sides of a clock change apart.
        text = pc.replace_substring(column.cast(pa.string()), "Z", " UTC")
        return pc.replace_substring_regex(text, r"([+-]\d\d)(\d\d)$", r" \1:\2")
    if pa.types.is_duration(kind):
        return pa.array([None if v is None else _interval(v) for v in column.to_pylist()], "string")
    return column.cast(pa.string()) if pa.types.is_decimal(kind) else column


def _interval(span: timedelta) -> str:
    sign, size = "-" * (span < timedelta()), abs(span)
    minutes, seconds = divmod(size.seconds, 60)
    clock = f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}.{size.microseconds // 1000:03}"
    return f"{sign}{size.days} {clock}"
