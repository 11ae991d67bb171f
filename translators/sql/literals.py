"""Constants and types, from the query's text and from its parameters."""

import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from sqlglot import exp

from opsql.errors import NotSupportedError, ProgrammingError
from opsql.translators.sql import moments
from opsql.translators.sql import types as t
from opsql.translators.sql.calls import Builder
from opsql.translators.sql.plan import Constant, Expression

_SIMPLE_TYPES = {
    "BOOLEAN": t.BOOLEAN,
    "TINYINT": t.TINYINT,
    "SMALLINT": t.SMALLINT,
    "INT": t.INTEGER,
    "BIGINT": t.BIGINT,
    "FLOAT": t.REAL,
    "DOUBLE": t.DOUBLE,
    "VARCHAR": t.VARCHAR,
    "VARBINARY": t.VARBINARY,
    "JSON": t.JSON,
    "UUID": t.UUID,
    "IPADDRESS": t.IPADDRESS,
    "DATE": t.DATE,
}
_PYTHON_TYPES = {bool: t.BOOLEAN, float: t.DOUBLE, str: t.VARCHAR, bytes: t.VARBINARY, date: t.DATE}
_INTERVAL_FIELDS = ("year", "month"), ("day", "hour", "minute", "second")


def sql_type(node: exp.DataType, zone: str = "UTC") -> t.Type:
    """A type as a query writes it. Text has no limit of length."""
    if isinstance(node.this, exp.Interval):
        span = node.this.unit
        ends = (span.this, span.expression) if isinstance(span, exp.IntervalSpan) else ()
        fields = [end.name for end in ends if end]
        for interval in (t.DAY_INTERVAL, t.MONTH_INTERVAL):
            if interval.name == "interval " + " to ".join(fields).lower():
                return interval
    name, parts = node.this.name, node.expressions
    if name in _SIMPLE_TYPES:
        return _SIMPLE_TYPES[name]
    sizes = sizes_of(node) if name in ("DECIMAL", "TIME", "TIMESTAMP", "TIMESTAMPTZ") else []
    if name == "DECIMAL":
        precision, scale = (*sizes, 0)[:2] if sizes else (t.MAX_DECIMAL_DIGITS, 0)
        if not 0 < precision <= t.MAX_DECIMAL_DIGITS or scale > precision:
            raise ProgrammingError("a decimal has 1 to 38 digits, and no more after the point")
        return t.decimal(precision, scale)
    if name in ("TIMESTAMP", "TIMESTAMPTZ") and max(sizes, default=3) <= 9:
        return t.timestamp(sizes[0] if sizes else 3, zone if name == "TIMESTAMPTZ" else "")
    if name == "TIME" and max(sizes, default=3) <= 6:
        return t.time(sizes[0] if sizes else 3)
    kinds = [part.args.get("kind") if isinstance(part, exp.ColumnDef) else part for part in parts]
    if parts and all(isinstance(kind, exp.DataType) for kind in kinds):
        members = tuple(sql_type(kind, zone) for kind in kinds if kind)
        labels = tuple(part.name if isinstance(part, exp.ColumnDef) else "" for part in parts)
        if name == "STRUCT":
            return t.row(members, labels if any(labels) else ())
        if (name, len(members)) in (("ARRAY", 1), ("MAP", 2)):
            return t.Type(name.lower(), members=members)
    raise NotSupportedError(f"the type {node.sql(dialect='trino').lower()} is not supported")


def sizes_of(node: exp.DataType) -> list[int]:
    """The numbers in a type's brackets."""
    if not all(re.fullmatch("[0-9]{1,10}", part.name) for part in node.expressions):
        raise ProgrammingError("the size of a type must be a number")
    return [int(part.name) for part in node.expressions]


def typed_literal(text: str, of: t.Type) -> Constant:
    """`DATE '...'`, `TIME '...'` or `TIMESTAMP '...'`. The text decides precision and zone."""
    readers = {"date": moments.read_date, "time": moments.read_time}
    if constant := readers.get(of.name, moments.read_timestamp)(text):
        return constant
    raise ProgrammingError(f"'{text[:60]}' is not a {of.name.removesuffix('tz')}")


def number(text: str) -> Constant:
    if not re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", text):
        raise ProgrammingError(f"{text[:40]} is not a number")
    if "e" in text.lower():
        return Constant(float(text), t.DOUBLE)
    if "." in text:
        return _decimal(Decimal(text))
    if len(text.lstrip("-0")) > 19 or not -(2**63) <= int(text) < 2**63:
        raise ProgrammingError(f"{text[:40]} is too large for a bigint")
    return Constant(int(text), t.INTEGER if -(2**31) <= int(text) < 2**31 else t.BIGINT)


def _decimal(value: Decimal) -> Constant:
    whole, _, fraction = f"{value.copy_abs():f}".partition(".")
    precision = max(len(whole.lstrip("0")) + len(fraction), 1)
    if precision > t.MAX_DECIMAL_DIGITS:
        raise ProgrammingError(f"a decimal has at most {t.MAX_DECIMAL_DIGITS} digits")
    return Constant(value, t.decimal(precision, len(fraction)))


def interval(node: exp.Interval) -> Constant:
    amount, unit = node.this, node.unit
    negative = isinstance(amount, exp.Neg)
    amount = amount.this if negative else amount
    if not isinstance(amount, exp.Literal) or unit is None:
        raise ProgrammingError("an interval is written like INTERVAL '5' MINUTE")
    ends = [unit.this, unit.expression] if isinstance(unit, exp.IntervalSpan) else [unit, unit]
    first, last = (end.name.lower().removesuffix("s") for end in ends)
    fields = next(
        (f[f.index(first) : f.index(last) + 1] for f in _INTERVAL_FIELDS if {first, last} <= {*f}),
        (first,) if first == last == "millisecond" else (),
    )
    if not fields:
        raise ProgrammingError("an interval's unit is YEAR, MONTH, DAY, HOUR, MINUTE or SECOND")
    shape = r"([+-]?)(\d{1,18}(?:[- :]\d{1,18})*)" + (r"(\.\d+)?" if last == "second" else "()")
    match = re.fullmatch(shape, amount.name.strip())
    if match is None or len(values := re.split("[- :]", match[2])) > len(fields):
        raise ProgrammingError(f"'{amount.name}' is not an interval in {first}s")
    sizes = moments.MONTHS if first in moments.MONTHS else moments.MILLIS
    total = sum(int(value) * sizes[field] for value, field in zip(values, fields, strict=False))
    total += int((match[3] or ".")[1:4].ljust(3, "0"))
    if total >= (2**31 if sizes is moments.MONTHS else 2**63):
        raise ProgrammingError("this interval is too long")
    sign = -1 if negative != (match[1] == "-") else 1
    return Constant(sign * total, t.MONTH_INTERVAL if sizes is moments.MONTHS else t.DAY_INTERVAL)


def unicode_string(node: exp.UnicodeString) -> Constant:
    escape = node.args["escape"].name if node.args.get("escape") else "\\"

    def decode(match: re.Match[str]) -> str:
        if match[1] == escape:
            return escape
        point = int(match[1], 16) if match[1] else -1
        if not 0 <= point <= 0x10FFFF or 0xD800 <= point <= 0xDFFF:
            raise ProgrammingError("this string holds an invalid Unicode escape")
        return chr(point)

    mark = re.escape(escape)
    sequence = rf"{mark}({mark}|[0-9a-fA-F]{{4}}|\+[0-9a-fA-F]{{6}}|)"
    return Constant(re.sub(sequence, decode, node.name), t.VARCHAR)


def parameter(value: Any, build: Builder) -> Expression:
    """A Python value as the literal that would stand for it."""
    match value:
        case None:
            return Constant(None, t.UNKNOWN)
        case datetime():
            nanos = moments.to_nanos(value, "") + getattr(value, "nanosecond", 0)
            offset = value.utcoffset()
            nanos -= (offset or timedelta()) // timedelta(microseconds=1) * 1000
            zone = "" if offset is None else build.zone
            return Constant(nanos, t.timestamp(9 if nanos % 1000 else 6, zone))
        case time(tzinfo=None):
            return build.cast(Constant(value.isoformat(), t.VARCHAR), t.time(6))
        case timedelta() if not value.microseconds % 1000:
            return Constant(value // timedelta(milliseconds=1), t.DAY_INTERVAL)
        case Decimal() if value.is_finite():
            return _decimal(value)
        case UUID():
            return Constant(str(value), t.UUID)
        case list() | tuple():
            return build.call("array", *(parameter(element, build) for element in value))
        case int() if not isinstance(value, bool):
            return number(str(int(value))) if value.bit_length() < 64 else _decimal(Decimal(value))
    for python_type, ours in _PYTHON_TYPES.items():
        if isinstance(value, python_type):
            return Constant(float(value) if isinstance(value, float) else value, ours)
    raise ProgrammingError(f"a {type(value).__name__} like this cannot be a parameter")
