"""Comparisons. DuckDB ranks NaN above all and equal to itself, and a null in an array likewise."""

import re
from math import isnan

from opsql.errors import NotSupportedError, ProgrammingError
from opsql.translators.sql import moments
from opsql.translators.sql import types as t
from opsql.translators.sql.casts.constants import convert
from opsql.translators.sql.plan import Call, Constant, Expression
from opsql.translators.sql.signatures import Function, Site
from opsql.translators.sql.templates import any_true, fill, quote, slots, strict
from opsql.types import LARGEST_EXACT_DOUBLE

_MIRRORED = {"=": "=", "<>": "<>", "<": ">", "<=": ">=", ">": "<", ">=": "<="}


def equal(of: t.Type) -> str:
    """The template of `=`."""
    if of.is_floating:
        return "($0 = $1 AND (NOT isnan($0) OR $1 <> $1))"
    if not of.members:
        return "($0 = $1)"
    if of.name == "row":
        members = (
            fill(equal(member), *(f"struct_extract_at({side}, {n})" for side in slots(2)))
            for n, member in enumerate(of.members, 1)
        )
        return f"({strict(' AND '.join(members), 2)})"
    inner = equal(of.members[-1])
    key = f"k{len(inner)}"
    differs = "NOT " + fill(inner, f"$0[{key}]", f"$1[{key}]")
    if of.name == "map":
        size, keys = "cardinality", "map_keys($0)"
        differs = f"NOT map_contains($1, {key}) OR {differs}"
    else:
        size, keys = "len", "generate_series(1, len($0))"
    differ = any_true(f"list_transform({keys}, lambda {key}: {differs})")
    return f"({strict(f'{size}($0) = {size}($1) AND NOT {differ}', 2)})"


def _may_be_nan(value: Expression) -> bool:
    if isinstance(value, Constant):
        return isinstance(value.value, float) and isnan(value.value)
    return value.type.is_floating


def _operands(site: Site) -> tuple[Expression, ...]:
    """The first is left as it is if its type holds all the others, so that a source can test it."""
    subject, *others = site.given
    if subject.type.is_integer and subject.type != site.types[0]:
        narrowed = [_exactly(other, subject.type) for other in others]
        if all(narrowed):
            return subject, *filter(None, narrowed)
    if site.types[0].is_timestamp and site.types[0].precision > 6:
        return tuple(map(_within_range, site.arguments))
    return site.arguments


def _exactly(value: Expression, to: t.Type) -> Constant | None:
    if not isinstance(value, Constant) or not abs(value.value or 0) < LARGEST_EXACT_DOUBLE:
        return None
    converted = convert(value, to, "")
    return converted if converted and converted.value == value.value else None


def _within_range(value: Expression) -> Expression:
    """Nanoseconds reach only from 1677 to 2262, but the year 9999 is a common bound."""
    if not isinstance(value, Constant) or value.value is None:
        return value
    reach = moments.NANOSECOND_RANGE
    return Constant(min(max(value.value, reach[0]), reach[-1]), value.type)


def _compare(site: Site) -> Expression:
    if isinstance(site.given[0], Constant) and not isinstance(site.given[1], Constant):
        return site.build.call(_MIRRORED[site.name], *reversed(site.given))
    left, right = operands = _operands(site)
    sign, sql = site.name, f"$0 {site.name} $1"
    if sign in ("=", "<>"):
        if left.type.members or (_may_be_nan(left) and _may_be_nan(right)):
            sql = ("" if sign == "=" else "NOT ") + equal(left.type)
    elif left.type.name in ("map", "json"):
        raise ProgrammingError(f"values of type {left.type} have no order")
    elif _may_be_nan(left if ">" in sign else right):
        greater, lesser = ("$0", "$1") if ">" in sign else ("$1", "$0")
        sql += f" AND (NOT isnan({greater}) OR {lesser} <> {lesser})"
    return Call(sign, operands, t.BOOLEAN, sql)


def _compare_with_text(site: Site) -> Expression:
    """An addition to Trino: a string constant beside a time is read as one."""
    operands = []
    for operand in site.given:
        if operand.type == t.VARCHAR:
            if not isinstance(operand, Constant):
                raise ProgrammingError("cannot compare a time with text; use CAST")
            if (read := moments.read_timestamp(operand.value or "")) is None:
                raise ProgrammingError(f"'{operand.value}' is not a timestamp")
            operand = read
        operands.append(operand)
    return site.build.call(site.name, *operands)


def _in(site: Site) -> Expression:
    subject, *choices = operands = _operands(site)
    if subject.type.members or any(map(_may_be_nan, choices)):
        sql = " OR ".join(fill(equal(subject.type), "$0", s) for s in slots(len(operands), 1))
    else:
        sql = f"$0 IN ({', '.join(slots(len(operands), 1))})"
    return Call("in", operands, t.BOOLEAN, sql)


def _between(site: Site) -> Expression:
    call, (value, low, high) = site.build.call, site.given
    return site.build.once(value, lambda v: call("and", call(">=", v, low), call("<=", v, high)))


def _like(site: Site) -> Expression:
    value, pattern = site.arguments[:2]
    escape = site.text(2, "escape") if site.arguments[2:] else None
    if escape is not None and len(escape) != 1:
        raise ProgrammingError("the escape of LIKE must be one character")
    if not isinstance(pattern, Constant):
        sql = "$0 LIKE $1" + (f" ESCAPE {quote(escape)}" if escape else "")
        return Call("like_column", (value, pattern), t.BOOLEAN, sql)

    def respell(piece: re.Match[str]) -> str:
        if piece[0][0] == escape and piece[0][1:] not in ("%", "_", escape):
            raise ProgrammingError("in LIKE, the escape must come before %, _ or itself")
        return "\\" * (piece[0][-1] in "%_\\") + piece[0][-1]

    special = (f"{re.escape(escape)}.?|" if escape else "") + r"\\"
    text = re.sub(special, respell, site.text(1, "pattern"), flags=re.DOTALL)
    # DuckDB turns a pattern without an escape into a quicker test.
    sql = r"$0 LIKE $1 ESCAPE '\'" if "\\" in text else "$0 LIKE $1"
    return Call("like", (value, Constant(text, t.VARCHAR)), t.BOOLEAN, sql)


def _is_distinct(site: Site) -> str:
    if site.types[0].name == "map":
        raise NotSupportedError("IS DISTINCT FROM is not supported for maps")
    return f"$0 {site.name.upper()} $1"


ROWS = (
    *(Function(f"{sign}(T, T) -> boolean", _compare) for sign in _MIRRORED),
    *(Function(f"{sign}(moment, varchar) -> boolean", _compare_with_text) for sign in _MIRRORED),
    *(Function(f"{sign}(varchar, moment) -> boolean", _compare_with_text) for sign in _MIRRORED),
    Function("is distinct from(T, T) -> boolean", _is_distinct),
    Function("is not distinct from(T, T) -> boolean", _is_distinct),
    Function("is_null(any) -> boolean", "$0 IS NULL"),
    Function("in(T, T...) -> boolean", _in),
    Function("between(any, any, any) -> boolean", _between),
    Function("like(varchar, varchar) -> boolean", _like),
    Function("like(varchar, varchar, varchar) -> boolean", _like),
)
