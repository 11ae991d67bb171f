"""Pieces of DuckDB's SQL, and how each of Trino's types is held there.

A template is SQL with `$0`, `$1` and so on for arguments and `$$` for a dollar sign. It may use
an argument many times: each is still evaluated once.
"""

import re
from functools import lru_cache

from opsql.translators.sql import types as t
from opsql.translators.sql.plan import Constant

FAILURE_MARK = "opsql: "
PLACEHOLDER = re.compile(r"\$(\d+|\$)")

_PHYSICAL = {
    "unknown": '"NULL"',
    "varbinary": "BLOB",
    "json": "VARCHAR",
    "uuid": "VARCHAR",
    # As 32 hexadecimal digits, which sort as the addresses do.
    "ipaddress": "VARCHAR",
    # As microseconds since midnight.
    "time": "BIGINT",
    t.DAY_INTERVAL.name: "BIGINT",
    t.MONTH_INTERVAL.name: "INTEGER",
}


def member_names(row: t.Type) -> list[str]:
    """DuckDB ignores case, so labels that differ only by it cannot be used."""
    if len({label.lower() for label in row.labels if label}) == len(row.members):
        return list(row.labels)
    return [f"field{index}" for index in range(len(row.members))]


def quote_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@lru_cache(maxsize=1024)
def physical(of: t.Type) -> str:
    """The type in DuckDB, for a template. A zoned timestamp is held as its time in UTC."""
    if of.is_timestamp:
        return "TIMESTAMP_NS" if of.precision > 6 else "TIMESTAMP"
    match of.name:
        case "array":
            return f"{physical(of.element)}[]"
        case "map":
            return f"MAP({', '.join(map(physical, of.members))})"
        case "row":
            members = zip(member_names(of), of.members, strict=True)
            return f"STRUCT({', '.join(f'{_label(n)} {physical(m)}' for n, m in members)})"
    return _PHYSICAL.get(of.name) or str(of).upper()


def _label(name: str) -> str:
    return quote_name(name).replace("$", "$$")


def pack(row: t.Type, values: list[str]) -> str:
    members = zip(member_names(row), values, strict=True)
    return f"struct_pack({', '.join(f'{_label(name)} := {value}' for name, value in members)})"


def typed(sql: str, to: t.Type) -> str:
    return f"CAST({sql} AS {physical(to)})"


def quote(text: str) -> str:
    """A string literal for a template."""
    quoted = "'" + text.replace("'", "''").replace("$", "$$") + "'"
    return "(" + quoted.replace("\0", "' || chr(0) || '") + ")" if "\0" in text else quoted


def literal(constant: Constant) -> str:
    """A constant for a template."""
    value, of = constant.value, constant.type
    if value is None:
        return typed("NULL", of)
    if isinstance(value, str):
        return quote(value)
    if isinstance(value, bytes):
        return f"unhex('{value.hex()}')"
    if of.is_timestamp:
        if of.precision > 6:
            return f"make_timestamp_ns(CAST('{value}' AS BIGINT))"
        return f"make_timestamp({value // 1000})"
    if of == t.BOOLEAN or (of == t.INTEGER and value >= 0):
        return str(value)
    return typed(f"'{value:f}'" if of.name == "decimal" else f"'{value}'", of)


def fill(template: str, *arguments: str) -> str:
    """One template within another: its arguments are templates too, and are copied at each use."""
    return PLACEHOLDER.sub(lambda m: m[0] if m[1] == "$" else arguments[int(m[1])], template)


def slots(count: int, start: int = 0) -> list[str]:
    return [f"${index}" for index in range(start, count)]


def let(body: str, /, **values: str) -> str:
    """Evaluate each value once, under a name that `body` uses."""
    return f"invoke(lambda {', '.join(values)}: {body}, {', '.join(values.values())})"


def steps(body: str, /, **values: str) -> str:
    """As `let`, but each value may use the names before it."""
    for name, value in reversed(values.items()):
        body = let(body, **{name: value})
    return body


def _variable(template: str) -> str:
    # A template is longer than any within it, so none of those has this name.
    return f"v{len(template)}"


def through(template: str, value: str) -> str:
    """A template of one argument, applied to a value that is evaluated once."""
    if template.count("$0") == 1 and "lambda " not in template:
        return fill(template, f"({value})")
    return let(fill(template, _variable(template)), **{_variable(template): value})


def each(template: str, values: str) -> str:
    """A template of one argument, applied to each element of a list."""
    if template == "$0":
        return values
    name = _variable(template)
    return f"list_transform({values}, lambda {name}: {fill(template, name)})"


def any_true(tests: str) -> str:
    """SQL's OR over a list."""
    unknown = "list_position(tests, NULL) IS NULL AND tests IS NOT NULL"
    verdict = f"CASE WHEN list_contains(tests, true) THEN true WHEN {unknown} THEN false END"
    return let(verdict, tests=tests)


class Checked(str):
    """A template that fails for an unfit `$0`, with the one that gives null instead."""

    lenient: str


def or_fail(lenient: str, reason: str) -> Checked:
    test = unless("fit IS NULL AND $0 IS NOT NULL", reason + ": ", "fit", "$0")
    checked = Checked(let(test, fit=lenient))
    checked.lenient = lenient
    return checked


def unless(broken: str, reason: str, value: str, culprit: str = "") -> str:
    """`value`, or a failure of the query in a row where `broken` holds.

    The failure is a cast that cannot succeed, because TRY does not accept DuckDB's `error()`.
    """
    message = quote(FAILURE_MARK + reason) + (f" || left({culprit}, 100)" if culprit else "")
    failure = f"CAST(CASE WHEN {broken} THEN {message} END AS BOOLEAN)"
    return f"CASE WHEN {failure} THEN NULL ELSE {value} END"


def strict(sql: str, count: int = 1) -> str:
    """Null if any of the first `count` arguments is."""
    known = " AND ".join(f"{slot} IS NOT NULL" for slot in slots(count))
    return f"CASE WHEN {known} THEN {sql} END"


def floor_remainder(value: str, divisor: int | str) -> str:
    """Never negative, unlike `%`."""
    return f"((({value}) % {divisor} + {divisor}) % {divisor})"
