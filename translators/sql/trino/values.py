"""Types and constants as Trino spells them, and values on their way in and out."""

import math
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from opsql.errors import NotSupportedError
from opsql.schema import NANOSECONDS_IN
from opsql.translators.sql import plan as p
from opsql.translators.sql import types as t


def refusal(what: str) -> NotSupportedError:
    return NotSupportedError(
        f"{what} cannot run on Trino with the same answer; use --engine embedded"
    )


def quote(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def spelled(of: t.Type) -> str:
    members = list(map(spelled, of.members))
    if of.labels:
        members = [
            f"{identifier(n)} {member}" for n, member in zip(of.labels, members, strict=True)
        ]
    # Trino has no name for the type of a bare NULL.
    return (
        f"{of.name}({', '.join(members)})" if members else str(t.BOOLEAN if of == t.UNKNOWN else of)
    )


def typed(sql: str, of: t.Type) -> str:
    """A zoned time is put in its type's zone, since Trino keeps one in each value."""
    if _has_unknown(of):
        return sql
    sql = f"CAST({sql} AS {spelled(of)})"
    return f"at_timezone({sql}, {quote(of.zone)})" if of.zone else sql


def _has_unknown(of: t.Type) -> bool:
    return of == t.UNKNOWN or any(map(_has_unknown, of.members))


def literal(constant: p.Constant) -> str:
    value, of = constant.value, constant.type
    if value is None:
        return typed("NULL", of)
    if of.is_timestamp or of.name == "time":
        nanos = value if of.is_timestamp else value * 1000
        seconds, fraction = divmod(nanos, 10**9)
        moment = f"{np.datetime64(seconds, 's')}.{fraction:09}".replace("T", " ")
        if of.name == "time":
            return typed(f"TIME '{moment[11:]}'", of)
        return typed(f"TIMESTAMP '{moment}{' UTC' * bool(of.zone)}'", of)
    if of in (t.DAY_INTERVAL, t.MONTH_INTERVAL):
        size = f"'{abs(value)}' MONTH"
        if of == t.DAY_INTERVAL:
            size = f"'{abs(value) // 1000}.{abs(value) % 1000:03}' SECOND"
        return f"INTERVAL {'-' * (value < 0)}{size}"
    if isinstance(value, bytes):
        return typed(f"X'{value.hex()}'", of)
    if of == t.VARCHAR:
        return quote(value)
    if of == t.JSON:
        return f"JSON {quote(value)}"
    if of == t.BOOLEAN or (of == t.INTEGER and value >= 0):
        return str(value)
    if of.is_floating and not math.isfinite(value):
        value = "NaN" if math.isnan(value) else f"{'-' * (value < 0)}Infinity"
    return typed(quote(f"{value:f}" if of.name == "decimal" else str(value)), of)


def _mapped(sql: str, of: t.Type, member: Callable[[str, int], str], depth: int) -> str:
    """A nested value, with a change to each of its members."""
    x, key = f"x{depth}", f"k{depth}"
    if of.name == "array":
        return sql if member(x, 0) == x else f"transform({sql}, {x} -> {member(x, 0)})"
    if of.name == "map":
        if member(key, 0) != key:
            sql = f"transform_keys({sql}, ({key}, {x}) -> {member(key, 0)})"
        changed = member(x, 1)
        return sql if changed == x else f"transform_values({sql}, ({key}, {x}) -> {changed})"
    plain = [f"{sql}[{place + 1}]" for place in range(len(of.members))]
    changes = [member(value, place) for place, value in enumerate(plain)]
    return sql if changes == plain else f"IF({sql} IS NOT NULL, ROW({', '.join(changes)}))"


def delivered(sql: str, of: t.Type, depth: int = 0) -> str:
    """A result in a form whose JSON reads back as `to_arrow(of)`."""
    if of.members:
        return _mapped(sql, of, lambda x, n: delivered(x, of.members[n], depth + 1), depth)
    if of.zone:
        return f"CAST(at_timezone({sql}, 'UTC') AS timestamp({of.precision}))"
    if of == t.DAY_INTERVAL:
        return f"to_milliseconds({sql})"
    return f"json_format({sql})" if of == t.JSON else sql


def restored(sql: str, stored: pa.DataType, zone: str, *, counts: bool, depth: int = 0) -> str:
    """A source's value with its times made instants. With `counts`, those are stored as numbers."""
    of = t.from_arrow(stored, zone)
    if of.members:
        members = [stored.field(n).type for n in range(stored.num_fields)]
        members = [stored.key_type, stored.item_type] if of.name == "map" else members
        return _mapped(
            sql,
            of,
            lambda x, n: restored(x, members[n], zone, counts=counts, depth=depth + 1),
            depth,
        )
    if of.name == "time" or of == t.DAY_INTERVAL:
        raise refusal(f"a stored value of type {of}")
    if not of.is_timestamp:
        return sql
    if not counts:
        return typed(f"with_timezone({sql}, 'UTC')", of)
    nanos = sql if stored.unit == "ns" else f"{sql} * DECIMAL '{NANOSECONDS_IN[stored.unit]}'"
    return typed(f"at_timezone(from_unixtime_nanos({nanos}), 'UTC')", of)
