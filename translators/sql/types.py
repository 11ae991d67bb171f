"""Trino's types, and the Arrow type that carries each in and out of a query."""

from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa

from opsql.errors import NotSupportedError

MAX_DECIMAL_DIGITS = 38


class Type(NamedTuple):
    name: str
    precision: int = 0
    """The digits of a decimal, or those of a time's fraction of a second."""
    scale: int = 0
    zone: str = ""
    """Trino keeps a zone in each value. Here it is known before the query runs."""
    members: tuple[Type, ...] = ()
    """An array's element, a map's key and value, or the fields of a row."""
    labels: tuple[str, ...] = ()
    """The names of a row's fields, if they have any."""

    def __str__(self) -> str:
        if self.name == "decimal":
            return f"decimal({self.precision},{self.scale})"
        if self.is_timestamp or self.name == "time":
            zone = " with time zone" if self.zone else ""
            return f"{self.name.removesuffix('tz')}({self.precision}){zone}"
        if self.labels:
            pairs = zip(self.labels, self.members, strict=True)
            return f"row({', '.join(f'{label} {member}' for label, member in pairs)})"
        return f"{self.name}({', '.join(map(str, self.members))})" if self.members else self.name

    @property
    def is_integer(self) -> bool:
        return self.name in INTEGER_BITS

    @property
    def is_floating(self) -> bool:
        return self.name in ("real", "double")

    @property
    def is_number(self) -> bool:
        return self.is_integer or self.is_floating or self.name == "decimal"

    @property
    def is_timestamp(self) -> bool:
        return self.name in ("timestamp", "timestamptz")

    @property
    def is_moment(self) -> bool:
        return self.is_timestamp or self.name == "date"

    @property
    def element(self) -> Type:
        return self.members[0]


UNKNOWN = Type("unknown")
"""The type of a bare NULL."""
BOOLEAN = Type("boolean")
TINYINT = Type("tinyint")
SMALLINT = Type("smallint")
INTEGER = Type("integer")
BIGINT = Type("bigint")
REAL = Type("real")
DOUBLE = Type("double")
VARCHAR = Type("varchar")
VARBINARY = Type("varbinary")
JSON = Type("json")
UUID = Type("uuid")
IPADDRESS = Type("ipaddress")
DATE = Type("date")
DAY_INTERVAL = Type("interval day to second")
MONTH_INTERVAL = Type("interval year to month")

INTEGER_BITS = {"tinyint": 8, "smallint": 16, "integer": 32, "bigint": 64}


def decimal(precision: int, scale: int) -> Type:
    return Type("decimal", min(precision, MAX_DECIMAL_DIGITS), scale)


def timestamp(precision: int, zone: str = "") -> Type:
    return Type("timestamptz" if zone else "timestamp", precision, zone=zone)


def time(precision: int) -> Type:
    return Type("time", precision)


def array(element: Type) -> Type:
    return Type("array", members=(element,))


def map_of(key: Type, value: Type) -> Type:
    return Type("map", members=(key, value))


def row(members: tuple[Type, ...], labels: tuple[str, ...] = ()) -> Type:
    return Type("row", members=members, labels=labels)


_ARROW = {
    UNKNOWN: pa.null(),
    BOOLEAN: pa.bool_(),
    TINYINT: pa.int8(),
    SMALLINT: pa.int16(),
    INTEGER: pa.int32(),
    BIGINT: pa.int64(),
    REAL: pa.float32(),
    DOUBLE: pa.float64(),
    VARCHAR: pa.string(),
    VARBINARY: pa.binary(),
    DATE: pa.date32(),
    DAY_INTERVAL: pa.duration("ms"),
}
_FROM_ARROW = {arrow: ours for ours, arrow in _ARROW.items()} | {
    pa.uint8(): SMALLINT,
    pa.uint16(): INTEGER,
    pa.uint32(): BIGINT,
    pa.uint64(): decimal(20, 0),
    pa.large_string(): VARCHAR,
    pa.large_binary(): VARBINARY,
}
_UNIT_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}


@lru_cache(maxsize=1024)
def from_arrow(arrow: pa.DataType, zone: str = "UTC") -> Type:
    """The type of a table's field. Its instants are read in the query's `zone`."""
    if arrow in _FROM_ARROW:
        return _FROM_ARROW[arrow]
    if pa.types.is_timestamp(arrow):
        return timestamp(_UNIT_DIGITS[arrow.unit], zone if arrow.tz else "")
    if pa.types.is_time(arrow) and arrow.unit != "ns":
        return time(_UNIT_DIGITS[arrow.unit])
    if pa.types.is_decimal(arrow) and arrow.precision <= MAX_DECIMAL_DIGITS:
        return decimal(arrow.precision, arrow.scale)
    if pa.types.is_map(arrow):
        return map_of(from_arrow(arrow.key_type, zone), from_arrow(arrow.item_type, zone))
    if pa.types.is_list(arrow) or pa.types.is_large_list(arrow):
        return array(from_arrow(arrow.value_type, zone))
    if pa.types.is_struct(arrow) and arrow.num_fields:
        members = tuple(from_arrow(member.type, zone) for member in arrow)
        return row(members, tuple(member.name for member in arrow))
    if pa.types.is_dictionary(arrow):
        return from_arrow(arrow.value_type, zone)
    raise NotSupportedError(f"values of type {arrow} cannot be used in SQL")


@lru_cache(maxsize=1024)
def to_arrow(of: Type) -> pa.DataType:
    """The type of a result column. JSON, UUIDs, addresses and month intervals are text."""
    if of.is_timestamp:
        return pa.timestamp("ns" if of.precision > 6 else "us", of.zone or None)
    match of.name:
        case "time":
            return pa.time64("us")
        case "decimal":
            return pa.decimal128(of.precision, of.scale)
        case "array":
            return pa.list_(to_arrow(of.element))
        case "map":
            key, value = of.members
            return pa.map_(to_arrow(VARCHAR if key == UNKNOWN else key), to_arrow(value))
        case "row":
            labels = of.labels or [f"field{index}" for index in range(len(of.members))]
            return pa.struct(list(zip(labels, map(to_arrow, of.members), strict=True)))
    return _ARROW.get(of, pa.string())
