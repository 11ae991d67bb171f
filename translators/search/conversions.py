"""The conversions that happen without being asked for."""

import re
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from functools import reduce
from zoneinfo import ZoneInfo

from opsql.translators.search.context import SearchContext
from opsql.translators.search.nodes import MistakeError
from opsql.translators.search.values import (
    BOOLEAN,
    DATE,
    DOUBLE,
    INTEGER,
    IP,
    NULL,
    NUMBERS,
    STRING,
    TIME,
    TIMES,
    TIMESTAMP,
    FineMoment,
    Type,
    Value,
    array_of,
    literal,
    null_of,
    quote,
)

NUMBER_PATTERN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_TIME_OF_DAY = re.compile(r"\d\d:\d\d(:\d\d(\.\d+)?)?")
_FINER_DIGITS = re.compile(r"[.,]\d{6}(\d{1,3})")

_CLOCK_TEXT = "CAST(CAST({0} AS TIMESTAMP(9)) AS VARCHAR)"
# Trino would keep an offset that the text shows, and give the hour at that offset.
_TIMESTAMP_OF_TEXT = (
    f"at_timezone(coalesce(TRY_CAST({{0}} AS {TIMESTAMP.sql}), "
    "TRY(from_iso8601_timestamp_nanos({0}))), {zone})"
)
_TEMPLATES = {
    (INTEGER, DOUBLE): "CAST({} AS DOUBLE)",
    (DOUBLE, INTEGER): "TRY_CAST(truncate({}) AS BIGINT)",
    (STRING, DOUBLE): "TRY_CAST({} AS DOUBLE)",
    (STRING, INTEGER): (
        "coalesce(TRY_CAST({0} AS BIGINT), TRY_CAST(truncate(TRY_CAST({0} AS DOUBLE)) AS BIGINT))"
    ),
    (STRING, BOOLEAN): "TRY_CAST({} AS BOOLEAN)",
    (STRING, TIMESTAMP): _TIMESTAMP_OF_TEXT,
    (STRING, DATE): f"CAST({_TIMESTAMP_OF_TEXT} AS DATE)",
    (STRING, TIME): f"coalesce(TRY_CAST({{0}} AS TIME(6)), CAST({_TIMESTAMP_OF_TEXT} AS TIME(6)))",
    (INTEGER, STRING): "CAST({} AS VARCHAR)",
    # A double casts to 1.5E0, whereas JSON writes it as people do.
    (DOUBLE, STRING): "json_format(CAST({} AS JSON))",
    (BOOLEAN, STRING): "CAST({} AS VARCHAR)",
    (DATE, STRING): "CAST({} AS VARCHAR)",
    (TIME, STRING): r"regexp_replace(CAST(CAST({} AS TIME(6)) AS VARCHAR), '\.?0*$')",
    (TIMESTAMP, STRING): rf"regexp_replace({_CLOCK_TEXT}, '\.?0*$')",
    (DATE, TIMESTAMP): f"CAST({{}} AS {TIMESTAMP.sql})",
    (DATE, TIME): "CAST(CAST({} AS TIMESTAMP) AS TIME(6))",
    (TIMESTAMP, DATE): "CAST({} AS DATE)",
    (TIMESTAMP, TIME): "CAST({} AS TIME(6))",
}


def read_number(text: str) -> int | float | None:
    if not NUMBER_PATTERN.fullmatch(text):
        return None
    return int(text) if len(text) < 40 and text.lstrip("+-").isdigit() else float(text)


def read_moment(text: str, zone: str) -> datetime | None:
    """An ISO 8601 date or time, in `zone` unless it names its own."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    moment = moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(zone))
    finer = _FINER_DIGITS.search(text)
    return FineMoment.of(moment, int(finer[1].ljust(3, "0")) if finer else 0)


def convert(value: Value, wanted: Type, context: SearchContext) -> Value:
    """The value in another type. Text that does not fit becomes null, unless it is a constant."""
    if value.type == wanted:
        return value
    if value.type == NULL:
        return null_of(wanted)
    if value.type in (STRING, IP) and wanted in (STRING, IP):
        return replace(value, type=wanted)
    if value.type == STRING and value.constant is not None and wanted in TIMES:
        return _time_constant(value.constant, wanted, context)
    if (value.type, wanted) == (INTEGER, DOUBLE) and value.constant is not None:
        return literal(float(value.constant))
    if (value.type, wanted) == (INTEGER, STRING) and value.constant is not None:
        return literal(str(value.constant))
    if (value.type, wanted) == (TIME, TIMESTAMP) or (value.type, wanted) == (TIME, DATE):
        today = context.now().astimezone(ZoneInfo(context.zone)).date()
        text = Value(f"concat('{today} ', CAST({value.sql} AS VARCHAR))", STRING)
        return convert(text, wanted, context)
    if value.type.element and wanted.element:
        element = convert(Value("_each", value.type.element), wanted.element, context)
        return Value(f"transform({value.sql}, _each -> {element.sql})", wanted)
    if template := _TEMPLATES.get((value.type, wanted)):
        return Value(template.format(local(value, context).sql, zone=quote(context.zone)), wanted)
    raise MistakeError(f"expected {described(wanted)}, not {described(value.type)}")


def fraction_digits(count: int) -> str:
    """A template for a timestamp's digits after the point. Trino's %f stops at milliseconds."""
    return f"substr({_CLOCK_TEXT}, 21, {count})"


def local(value: Value, context: SearchContext) -> Value:
    """A timestamp as clocks in the query's zone show it. Only constants are written in UTC."""
    if value.type != TIMESTAMP or value.constant is None or context.zone == "UTC":
        return value
    return Value(f"at_timezone({value.sql}, {quote(context.zone)})", TIMESTAMP)


def _time_constant(text: str, wanted: Type, context: SearchContext) -> Value:
    if _TIME_OF_DAY.fullmatch(text) and (moment := read_moment(f"2000-01-01 {text}", "UTC")):
        return convert(literal(moment.time()), wanted, context)
    if (moment := read_moment(text, context.zone)) is None:
        raise MistakeError(f"'{text}' is not {described(wanted)}")
    clock = moment.astimezone(ZoneInfo(context.zone))
    parts: dict[Type, object] = {DATE: clock.date(), TIME: clock.time()}
    return literal(parts.get(wanted, moment))


def described(of: Type) -> str:
    return f"{'an' if of.name[0] in 'aeiou' else 'a'} {of}"


def as_number(value: Value, context: SearchContext) -> Value:
    """Integers stay integers; text is read as a double."""
    if value.type in NUMBERS:
        return value
    if value.type not in (STRING, NULL):
        raise MistakeError(f"expected a number, not {described(value.type)}")
    return convert(value, DOUBLE, context)


def common_type(types: Iterable[Type]) -> Type:
    """The type that can hold values of all these. Text holds any scalar."""
    return reduce(_wider, types, NULL)


def _wider(left: Type, right: Type) -> Type:
    if left == right or NULL in (left, right):
        return right if left == NULL else left
    if left in NUMBERS and right in NUMBERS:
        return DOUBLE
    if left in TIMES and right in TIMES:
        return TIMESTAMP
    if left.element and right.element:
        return array_of(_wider(left.element, right.element))
    if left.element or right.element or left.members or right.members:
        raise MistakeError(f"{described(left)} and {described(right)} do not mix")
    return STRING


def unify(values: Iterable[Value], context: SearchContext) -> list[Value]:
    """The values in their common type."""
    values = list(values)
    wanted = common_type(value.type for value in values)
    return [convert(value, wanted, context) for value in values]
