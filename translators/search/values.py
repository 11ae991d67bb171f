"""Typed pieces of Trino SQL. User text becomes SQL only through `quote` and `identifier`."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from enum import IntEnum
from functools import lru_cache
from typing import Any

import pyarrow as pa
from sqlglot.dialects.trino import Trino

from opsql.schema import Kind
from opsql.translators.search.nodes import MistakeError

_PLAIN_NAME = re.compile(r"[a-z_][a-z0-9_]*")
_RESERVED = {
    *(word for keyword in Trino.tokenizer_class.KEYWORDS for word in keyword.lower().split()),
    *("cast", "extract", "normalize", "trim", "listagg", "deallocate", "prepare", "skip", "if"),
    *("current_path", "current_role", "grouping", "localtime", "localtimestamp", "constraint"),
}


@dataclass(frozen=True, slots=True)
class Type:
    name: str
    """As the search language's messages say it."""
    sql: str
    element: Type | None = None
    """Of an array."""
    members: tuple[tuple[str, Type], ...] = ()
    """Of an object."""

    def __str__(self) -> str:
        return self.name


NULL = Type("null", "VARCHAR")
BOOLEAN = Type("boolean", "BOOLEAN")
INTEGER = Type("integer", "BIGINT")
DOUBLE = Type("double", "DOUBLE")
STRING = Type("string", "VARCHAR")
IP = Type("ip", "VARCHAR")
"""An address, held as its text."""
DATE = Type("date", "DATE")
TIME = Type("time", "TIME(6)")
TIMESTAMP = Type("timestamp", "TIMESTAMP(9) WITH TIME ZONE")
INTERVAL = Type("interval", "INTERVAL DAY TO SECOND")
OPAQUE = Type("opaque value", "VARCHAR")
"""A map or bytes: it can be shown, but not computed with."""

NUMBERS = (INTEGER, DOUBLE)
TIMES = (TIMESTAMP, DATE, TIME)


def array_of(element: Type) -> Type:
    return Type("array", f"ARRAY({element.sql})", element)


def object_of(members: Iterable[tuple[str, Type]]) -> Type:
    members = tuple(members)
    sql = ", ".join(f"{identifier(name)} {member.sql}" for name, member in members)
    return Type("object", f"ROW({sql})", members=members)


_ARROW_TYPES = (
    (pa.types.is_string, STRING),
    (pa.types.is_integer, INTEGER),
    (pa.types.is_floating, DOUBLE),
    (pa.types.is_decimal, DOUBLE),
    (pa.types.is_timestamp, TIMESTAMP),
    (pa.types.is_boolean, BOOLEAN),
    (pa.types.is_date, DATE),
    (pa.types.is_time, TIME),
    (pa.types.is_null, NULL),
)


def from_arrow(arrow: pa.DataType) -> Type:
    if pa.types.is_list(arrow):
        return array_of(from_arrow(arrow.value_type))
    if pa.types.is_struct(arrow):
        return object_of((member.name, from_arrow(member.type)) for member in arrow)
    return next((ours for test, ours in _ARROW_TYPES if test(arrow)), OPAQUE)


class Binding(IntEnum):
    """How tightly the outermost operator of some SQL binds."""

    OR = 1
    AND = 2
    NOT = 3
    COMPARISON = 4
    CONCATENATION = 5
    SUM = 6
    PRODUCT = 7
    ATOM = 8


@dataclass(frozen=True, slots=True)
class Value:
    """An expression. In an f-string it is safe as any operand; `sql` has no outer parentheses."""

    sql: str
    type: Type
    binding: Binding = Binding.ATOM
    constant: Any = None
    """The Python value of a literal other than null. An interval's is (amount: Value, unit)."""
    kind: Kind = Kind.UNDECLARED
    """TEXT if searched by tokens, DRIFTED if it may hold numbers that should order as such."""

    def within(self, binding: Binding) -> str:
        """As an operand of an operator that binds so tightly."""
        return self.sql if self.binding >= binding else f"({self.sql})"

    def __str__(self) -> str:
        return self.within(Binding.ATOM)


def quote(text: str) -> str:
    text = text.replace("'", "''")
    if text.isprintable():
        return f"'{text}'"
    # So that the SQL can be printed, and means the same when it is copied from a terminal.
    spelt = (c if c.isprintable() and c != "\\" else f"\\+{ord(c):06X}" for c in text)
    return f"U&'{''.join(spelt)}'"


@lru_cache(maxsize=4096)
def identifier(name: str) -> str:
    if _PLAIN_NAME.fullmatch(name) and name not in _RESERVED:
        return name
    return '"' + name.replace('"', '""') + '"'


class FineMoment(datetime):
    """A time with digits past the microsecond. Arithmetic on it drops them."""

    nanosecond = 0

    @classmethod
    def of(cls, moment: datetime, nanosecond: int) -> datetime:
        if not nanosecond:
            return moment
        fine = cls.combine(moment.date(), moment.timetz())
        fine.nanosecond = nanosecond
        return fine


def nanosecond_of(moment: datetime) -> int:
    return getattr(moment, "nanosecond", 0)


def moment_text(moment: datetime) -> str:
    clock = moment.astimezone(UTC).replace(tzinfo=None)
    if nanosecond := nanosecond_of(moment):
        return f"{clock.isoformat(' ', 'microseconds')}{nanosecond:03} UTC"
    return f"{clock} UTC"


def literal(value: Any) -> Value:
    """A Python value as a constant. A datetime must have a zone."""
    match value:
        case None:
            return Value("NULL", NULL)
        case bool():
            return Value(str(value).upper(), BOOLEAN, constant=value)
        case str():
            return Value(quote(value), STRING, constant=value)
        case int() if -(2**63) <= value < 2**63:
            return Value(str(value), INTEGER, _binding_of(value), value)
        case int() | float() | Decimal():
            number = float(Decimal(value))
            if not math.isfinite(number):
                raise MistakeError("a number must be finite")
            # Without an exponent Trino would read a decimal, which divides differently.
            sql = repr(number) if "e" in repr(number) else f"{number!r}e0"
            return Value(sql, DOUBLE, _binding_of(number), number)
        case datetime():
            return Value(f"TIMESTAMP '{moment_text(value)}'", TIMESTAMP, constant=value)
        case date():
            return Value(f"DATE '{value}'", DATE, constant=value)
        case time():
            return Value(f"TIME '{value}'", TIME, constant=value)
    raise MistakeError(f"a {type(value).__name__} cannot be used in a search")


def _binding_of(number: float) -> Binding:
    # Two minus signs in a row would open a comment.
    return Binding.SUM if str(number).startswith("-") else Binding.ATOM


def null_of(wanted: Type) -> Value:
    return Value(f"CAST(NULL AS {wanted.sql})", wanted)


def condition(sql: str, binding: Binding = Binding.COMPARISON) -> Value:
    return Value(sql, BOOLEAN, binding)


def all_of(conditions: Iterable[Value]) -> Value:
    return _connect(list(conditions), Binding.AND, literal(True))


def any_of(conditions: Iterable[Value]) -> Value:
    return _connect(list(conditions), Binding.OR, literal(False))


def _connect(conditions: list[Value], binding: Binding, empty: Value) -> Value:
    if len(conditions) < 2:
        return conditions[0] if conditions else empty
    return condition(f" {binding.name} ".join(c.within(binding) for c in conditions), binding)


def negation(value: Value) -> Value:
    return condition(f"NOT {value}", Binding.NOT)
