"""ClickHouse's types. Its Arrow output loses them, so each is converted in the SELECT list."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import date
from ipaddress import IPv4Address
from typing import Any
from uuid import UUID

import pyarrow as pa

from opsql.connectors.predicates import Value
from opsql.schema import NANOSECONDS_IN, Field, Kind

_EPOCH = date(1970, 1, 1)
_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", "`": "\\`", "\0": "\\0", "\n": "\\n"})
_PIECE = re.compile(r"""'(?:\\.|[^'\\])*'|`(?:\\.|[^`\\])*`|[(),]|[^'`(),]+""")
_NAMED_MEMBER = re.compile(r"(?:`((?:\\.|[^`\\])*)`|(\w+))\s+(.*)", re.DOTALL)


def quote(text: str) -> str:
    return f"'{text.translate(_ESCAPES)}'"


def identifier(name: str) -> str:
    return f"`{name.translate(_ESCAPES)}`"


@dataclass(frozen=True)
class ColumnType:
    arrow: pa.DataType
    show: Callable[[str], str] = str
    """Turns SQL for a stored value into SQL for the value that opsql sees."""
    literal: Callable[[Any], str | None] = lambda _: None
    """A constant that compares with the stored value, as indexes need, if there is one."""
    keeps_order: bool = False
    """Stored values sort as the shown ones do."""
    nullable: bool = False
    kind: Kind = Kind.UNDECLARED
    element: ColumnType | None = None

    def shown_literal(self, value: Value) -> str:
        if isinstance(value, str):
            return quote(value)
        if isinstance(value, date):
            return str((value - _EPOCH).days)
        if pa.types.is_timestamp(self.arrow):
            return str(int(value) // NANOSECONDS_IN[self.arrow.unit])
        return str(self.literal(value))


@dataclass(frozen=True)
class Column:
    field: Field
    type: ColumnType
    stored: str
    entry: tuple[str, str] | None = None
    """Of a map's key: SQL for whether a row has it, and for its value, as indexes know them."""

    @property
    def shown(self) -> str:
        return self.type.show(self.stored)


def _call(function: str) -> Callable[[str], str]:
    return lambda sql: f"{function}({sql})"


def _native(arrow: pa.DataType, literal: Callable[[Any], str] = str) -> ColumnType:
    return ColumnType(arrow, literal=literal, keeps_order=True)


def _parsed(function: str, parse: Callable[[str], object], kind: Kind) -> ColumnType:
    def literal(text: str) -> str | None:
        try:
            return f"{function}({quote(text)})" if str(parse(text)) == text else None
        except ValueError:
            return None

    return ColumnType(pa.string(), _call("toString"), literal, kind=kind)


def _date(function: str, first_year: int, last_year: int) -> ColumnType:
    def literal(day: date) -> str | None:
        return f"{function}('{day}')" if first_year <= day.year <= last_year else None

    return ColumnType(pa.date32(), _call("toInt32"), literal, keeps_order=True)


def _date_time(*_: str) -> ColumnType:
    def literal(ns: int) -> str | None:
        return f"toDateTime({ns // 10**9}, 'UTC')" if 0 <= ns < 2**32 * 10**9 else None

    return ColumnType(pa.timestamp("s", "UTC"), _call("toInt64"), literal, keeps_order=True)


def _date_time_64(digits: str = "3", *_: str) -> ColumnType:
    unit, name = (("ms", "Milli"), ("us", "Micro"), ("ns", "Nano"))[max(int(digits) - 1, 0) // 3]

    def literal(ns: int) -> str | None:
        ticks = ns // NANOSECONDS_IN[unit]
        return f"fromUnixTimestamp64{name}(toInt64({ticks}), 'UTC')" if 0 <= ns < 2**63 else None

    show = _call(f"toUnixTimestamp64{name}")
    return ColumnType(pa.timestamp(unit, "UTC"), show, literal, keeps_order=True)


def _decimal(precision: str, scale: str = "0") -> ColumnType:
    if int(precision) > 38:
        return _TEXT
    arrow = pa.decimal128(int(precision), int(scale))
    native = _native(arrow, lambda value: f"CAST('{value:f}' AS Decimal({precision}, {scale}))")
    return replace(native, show=lambda sql: f"toDecimal128({sql}, {scale})")


def _array(element: str) -> ColumnType:
    inner = parse_type(element)
    each = inner.show("_opsql_x")
    show = str if each == "_opsql_x" else lambda sql: f"arrayMap(_opsql_x -> {each}, {sql})"
    return ColumnType(pa.list_(inner.arrow), show, kind=inner.kind, element=inner)


def _map(key: str, value: str) -> ColumnType:
    keys, values = _array(key), _array(value)

    def show(sql: str) -> str:
        arrays = keys.show(f"mapKeys({sql})"), values.show(f"mapValues({sql})")
        return f"mapFromArrays({', '.join(arrays)})"

    return ColumnType(pa.map_(keys.arrow.value_type, values.arrow.value_type), show)


def _text_unless_null(sql: str) -> str:
    return f"if({sql} IS NULL, NULL, toValidUTF8(toString({sql})))"


_TEXT = ColumnType(pa.string(), lambda sql: f"toValidUTF8(toString({sql}))")
_JSON_TEXT = ColumnType(pa.string(), lambda sql: f"toValidUTF8(toJSONString({sql}))")
_MIXED = ColumnType(pa.string(), _text_unless_null, nullable=True, kind=Kind.DRIFTED)

STRING = ColumnType(
    pa.string(), _call("toValidUTF8"), lambda text: None if "\ufffd" in text else quote(text)
)
"""Any bytes. Those that are not UTF-8 are shown as U+FFFD."""

_PLAIN = {
    "Bool": _native(pa.bool_(), lambda value: str(value).lower()),
    "Int8": _native(pa.int8()),
    "Int16": _native(pa.int16()),
    "Int32": _native(pa.int32()),
    "Int64": _native(pa.int64()),
    "UInt8": _native(pa.int16()),
    "UInt16": _native(pa.int32()),
    "UInt32": _native(pa.int64()),
    "UInt64": _native(pa.decimal128(20, 0), lambda value: str(int(value))),
    # As doubles, which hold every Float32 exactly.
    "Float32": _native(pa.float32(), lambda value: repr(pa.scalar(value, pa.float32()).as_py())),
    "Float64": _native(pa.float64(), lambda value: repr(float(value))),
    "String": STRING,
    "Date": _date("toDate", 1970, 2148),
    "Date32": _date("toDate32", 1900, 2299),
    "UUID": _parsed("toUUID", UUID, Kind.KEYWORD),
    "IPv4": _parsed("toIPv4", IPv4Address, Kind.IP),
    "IPv6": replace(_TEXT, kind=Kind.IP),
    "Dynamic": _MIXED,
    "Variant": _MIXED,
    **dict.fromkeys(("JSON", "Object", "Tuple", "Nested"), _JSON_TEXT),
}
_WITH_ARGUMENTS: dict[str, Callable[..., ColumnType]] = {
    "Nullable": lambda inner: replace(parse_type(inner), nullable=True),
    "LowCardinality": lambda inner: parse_type(inner),
    "SimpleAggregateFunction": lambda _, inner: parse_type(inner),
    "Array": _array,
    "Map": _map,
    "Decimal": _decimal,
    "DateTime": _date_time,
    "DateTime64": _date_time_64,
}


def _split(declared: str) -> tuple[str, list[str]]:
    """`Map(String, Array(Int8))` is `Map` with two arguments."""
    name, _, rest = declared.strip().partition("(")
    arguments, depth = [""], 0
    for piece in _PIECE.findall(rest[:-1]):
        depth += (piece == "(") - (piece == ")")
        if piece == "," and not depth:
            arguments.append("")
        else:
            arguments[-1] += piece
    return name, [argument.strip() for argument in arguments if argument]


def parse_type(declared: str) -> ColumnType:
    """Whatever has no better form, such as an Enum or an Int128, is its text."""
    name, arguments = _split(declared)
    if name in _WITH_ARGUMENTS:
        return _WITH_ARGUMENTS[name](*arguments)
    return _PLAIN.get(name, _TEXT)


def columns_of(path: tuple[str, ...], declared: str, stored: str) -> Iterator[Column]:
    """A named tuple is an object, with a column for each leaf. An aggregate's state has none."""
    name, arguments = _split(declared)
    members = [member for member in map(_NAMED_MEMBER.fullmatch, arguments) if member]
    if name == "Tuple" and members:
        for member in members:
            key = member[2] or re.sub(r"\\(.)", r"\1", member[1])
            yield from columns_of((*path, key), member[3], f"tupleElement({stored}, {quote(key)})")
    elif name != "AggregateFunction":
        parsed = parse_type(declared)
        field = Field(".".join(path), parsed.arrow, parsed.kind, path if len(path) > 1 else ())
        yield Column(field, parsed, stored)


def keys_of(declared: str, stored: str) -> str | None:
    """SQL for the keys of a map or the paths of a JSON value, if the column is one of these."""
    name, arguments = _split(declared)
    if name == "Map":
        keys, values = map(parse_type, arguments)
        is_flat = keys.show is STRING.show and not pa.types.is_nested(values.arrow)
        return f"mapKeys({stored})" if is_flat and values.kind is not Kind.DRIFTED else None
    return f"JSONAllPaths({stored})" if name == "JSON" else None


def keyed_column(column: str, declared: str, key: str) -> Column:
    name, arguments = _split(declared)
    whole, entry = identifier(column), None
    if name == "JSON":
        of, stored = _MIXED, f"getSubcolumn({whole}, {quote(key)})"
    else:
        of = replace(parse_type(arguments[1]), nullable=True)
        # A missing key would otherwise read as the type's default.
        entry = f"mapContains({whole}, {quote(key)})", f"{whole}[{quote(key)}]"
        stored = f"if({', '.join(entry)}, NULL)"
    return Column(Field(f"{column}.{key}", of.arrow, of.kind, hidden=True), of, stored, entry)
