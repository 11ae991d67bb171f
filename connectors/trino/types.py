"""Trino's types. Rows come as JSON, so each type says how to spell and to read its values."""

from base64 import b64decode
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from opsql.connectors.predicates import Value
from opsql.schema import Field, Kind
from opsql.translators.sql.trino.values import identifier, quote

Signature = dict[str, Any]

_NATIVE = {
    "boolean": pa.bool_(),
    "tinyint": pa.int8(),
    "smallint": pa.int16(),
    "integer": pa.int32(),
    "bigint": pa.int64(),
    "real": pa.float32(),
    "double": pa.float64(),
    "varchar": pa.string(),
    "varbinary": pa.binary(),
    "date": pa.date32(),
}
_AS_TEXT = {
    "char": Kind.UNDECLARED,
    "uuid": Kind.KEYWORD,
    "ipaddress": Kind.IP,
    "time": Kind.KEYWORD,
    "time with time zone": Kind.KEYWORD,
    "interval day to second": Kind.KEYWORD,
    "interval year to month": Kind.KEYWORD,
}


@dataclass(frozen=True)
class ColumnType:
    arrow: pa.DataType
    show: Callable[[str], str] = str
    """Turns SQL for a stored value into SQL for the value that opsql sees."""
    kind: Kind = Kind.UNDECLARED
    zone: str | None = None
    """Set if the stored value is a time that can be compared as it is: its literals' ending."""
    element: ColumnType | None = None

    def compared(self, stored: str) -> str:
        """A bare column, where possible, is what Trino can push to its own sources."""
        return stored if self.zone is not None else self.show(stored)

    def literal(self, value: Value) -> str:
        if pa.types.is_timestamp(self.arrow):
            moment = np.datetime64(int(str(value)), "ns").astype(f"datetime64[{self.arrow.unit}]")
            return f"TIMESTAMP '{str(moment).replace('T', ' ')}{self.zone or ''}'"
        if isinstance(value, str):
            return quote(value)
        if pa.types.is_decimal(self.arrow):
            return f"DECIMAL '{value:f}'"
        name = next(name for name, arrow in _NATIVE.items() if arrow == self.arrow)
        return f"{name.upper()} '{value}'"


def parse_type(signature: Signature) -> ColumnType | None:
    """None for what has no form outside Trino, such as a HyperLogLog."""
    name, arguments = signature["rawType"].lower(), [a["value"] for a in signature["arguments"]]
    if name in _NATIVE:
        return ColumnType(_NATIVE[name])
    if name in _AS_TEXT:
        return ColumnType(pa.string(), lambda sql: f"CAST({sql} AS varchar)", _AS_TEXT[name])
    if name == "decimal":
        return ColumnType(pa.decimal128(*arguments))
    if name == "json":
        return ColumnType(pa.string(), lambda sql: f"json_format({sql})")
    if name.startswith("timestamp"):
        return _timestamp(arguments[0] if arguments else 3, is_zoned=name != "timestamp")
    members = [parse_type(a.get("typeSignature", a)) for a in arguments if isinstance(a, dict)]
    inner = members[-1] if members and all(members) else None
    if inner is None:
        return None
    if name == "array":
        show = _each("transform", "_opsql_x", inner)
        return ColumnType(pa.list_(inner.arrow), show, inner.kind, element=inner)
    if name == "map" and arguments[0]["rawType"] == "varchar":
        show = _each("transform_values", "(_opsql_k, _opsql_x)", inner)
        return ColumnType(pa.map_(pa.string(), inner.arrow), show)
    return ColumnType(pa.string(), lambda sql: f"json_format(CAST({sql} AS json))")


def _each(function: str, parameters: str, inner: ColumnType) -> Callable[[str], str]:
    shown = inner.show("_opsql_x")
    return str if shown == "_opsql_x" else lambda sql: f"{function}({sql}, {parameters} -> {shown})"


def _timestamp(digits: int, *, is_zoned: bool) -> ColumnType:
    """A time without a zone is taken to be in UTC."""
    unit = ("ms", "us", "ns")[min(max(digits - 1, 0) // 3, 2)]

    def show(sql: str) -> str:
        in_utc = f"{sql} AT TIME ZONE 'UTC'" if is_zoned else sql
        return f"CAST({in_utc} AS timestamp({min(digits, 9)}))" if is_zoned or digits > 9 else sql

    zone = None if digits > 9 else " UTC" * is_zoned
    return ColumnType(pa.timestamp(unit, "UTC"), show, zone=zone)


def columns_of(
    path: tuple[str, ...], signature: Signature, stored: str
) -> Iterator[tuple[Field, ColumnType, str]]:
    """A row with named fields is an object, with a column for each leaf."""
    members = [a["value"] for a in signature["arguments"]] if signature["rawType"] == "row" else []
    if members and all(member.get("fieldName") for member in members):
        for member in members:
            key = member["fieldName"]["name"]
            inner = f"{stored}.{identifier(key)}"
            yield from columns_of((*path, key), member["typeSignature"], inner)
    elif of := parse_type(signature):
        yield Field(".".join(path), of.arrow, of.kind, path if len(path) > 1 else ()), of, stored


def from_json(values: list[Any], arrow: pa.DataType) -> pa.Array:
    if pa.types.is_struct(arrow):
        absent = pa.array([value is None for value in values], pa.bool_())
        columns = ([value and value[n] for value in values] for n in range(arrow.num_fields))
        arrays = list(map(from_json, columns, (member.type for member in arrow), strict=True))
        return pa.StructArray.from_arrays(arrays, fields=list(arrow), mask=absent)
    if pa.types.is_nested(arrow):
        held = [value or () for value in values]
        offsets = pa.array(accumulate(map(len, held), initial=0), pa.int32())
        absent = pa.array([value is None for value in values], pa.bool_())
        members = list(chain.from_iterable(held))
        if pa.types.is_list(arrow):
            return pa.ListArray.from_arrays(
                offsets, from_json(members, arrow.value_type), mask=absent
            )
        items = from_json(
            [item for value in values if value for item in value.values()], arrow.item_type
        )
        # JSON's keys are text, whatever their type.
        if pa.types.is_integer(arrow.key_type) or pa.types.is_boolean(arrow.key_type):
            members = list(map(orjson.loads, members))
        keys = from_json(members, arrow.key_type)
        return pa.MapArray.from_arrays(offsets, keys, items, mask=absent)
    if pa.types.is_time(arrow):
        moments = [value and f"1970-01-01 {value}" for value in values]
        return from_json(moments, pa.timestamp(arrow.unit)).cast(arrow)
    if pa.types.is_timestamp(arrow):
        return pa.array(values).cast(pa.timestamp(arrow.unit)).cast(arrow)
    if pa.types.is_date(arrow) or pa.types.is_decimal(arrow):
        return pa.array(values, pa.string()).cast(arrow)
    if pa.types.is_binary(arrow):
        values = [value if value is None else b64decode(value) for value in values]
    elif pa.types.is_floating(arrow):
        # NaN and the infinities come as text.
        values = [value if value is None else float(value) for value in values]
    return pa.array(values, arrow)
