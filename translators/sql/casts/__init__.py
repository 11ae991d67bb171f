"""CAST, as Trino has it. A constant is converted at once, so that a source can be sent it."""

from functools import lru_cache

from opsql.errors import ProgrammingError
from opsql.translators.sql import types as t
from opsql.translators.sql.casts import json, scalars, text
from opsql.translators.sql.casts.constants import convert
from opsql.translators.sql.plan import Call, Constant, Expression
from opsql.translators.sql.templates import (
    Checked,
    each,
    let,
    or_fail,
    pack,
    strict,
    through,
    typed,
    unless,
)


def cast(value: Expression, to: t.Type, zone: str = "UTC") -> Expression:
    """`zone` is that of times which have none."""
    if value.type == to:
        return value
    sql = conversion(value.type, to, zone)
    if isinstance(value, Constant) and (converted := convert(value, to, zone)):
        return converted
    return Call("cast", (value,), to, sql)


def try_cast(value: Expression, to: t.Type, zone: str) -> Expression:
    strictly = cast(value, to, zone)
    if strictly is value or not isinstance(strictly, Call):
        return strictly
    if isinstance(strictly.sql, Checked):
        return Call("try_cast", (value,), to, strictly.sql.lenient)
    # The operand is evaluated first, so that its own failures are not caught.
    sql = let(f"TRY({through(strictly.sql, 'given')})", given="$0")
    return Call("try_cast", (value,), to, sql)


def limited_text(value: Expression, length: int, zone: str) -> Expression:
    """A cast to VARCHAR(n) cuts text, but fails for any other value that does not fit."""
    sql = f"left($0, {length})"
    if value.type != t.VARCHAR:
        sql = unless(f"length($0) > {length}", f"too long for varchar({length}): ", "$0", "$0")
    name = "cut_text" if value.type == t.VARCHAR else "limited_text"
    return Call(name, (cast(value, t.VARCHAR, zone), Constant(length, t.BIGINT)), t.VARCHAR, sql)


@lru_cache(maxsize=1024)
def conversion(source: t.Type, to: t.Type, zone: str) -> str:
    """The template of a cast."""
    sql: str | None
    if source == to:
        sql = "$0"
    elif source == t.UNKNOWN:
        sql = typed("NULL", to)
    elif to == t.JSON:
        sql = json.writer(source, zone)
    elif source == t.JSON:
        sql = json.reader(to, zone)
    elif source.members:
        sql = _nested(source, to, zone)
    elif source == t.VARCHAR:
        lenient = text.reader(to, zone)
        sql = lenient and or_fail(lenient, f"cannot cast this to {to}")
    else:
        sql = text.writer(source) if to == t.VARCHAR else scalars.between(source, to, zone)
    if sql is None:
        raise ProgrammingError(f"cannot cast {source} to {to}")
    return sql


def _nested(source: t.Type, to: t.Type, zone: str) -> str | None:
    if (source.name, len(source.members)) != (to.name, len(to.members)):
        return None
    inner = [conversion(*pair, zone) for pair in zip(source.members, to.members, strict=True)]
    if to.name == "array":
        return typed(each(inner[0], "$0"), to)
    if to.name == "map":
        return typed(
            f"map({each(inner[0], 'map_keys($0)')}, {each(inner[1], 'map_values($0)')})", to
        )
    members = [through(sql, f"struct_extract_at($0, {n})") for n, sql in enumerate(inner, 1)]
    return strict(pack(to, members))
