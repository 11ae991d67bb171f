"""Casts among numbers, times and other single values."""

from opsql.translators.sql import moments
from opsql.translators.sql import types as t
from opsql.translators.sql.templates import floor_remainder, through, typed, unless

IPV4_PREFIX = "00000000000000000000ffff"
_PLAIN = {
    (t.IPADDRESS, t.VARBINARY): "unhex($0)",
    (t.UUID, t.VARBINARY): "unhex(replace($0, '-', ''))",
    (t.VARBINARY, t.IPADDRESS): unless(
        "octet_length($0) NOT IN (4, 16)",
        "an IP address has 4 or 16 bytes",
        f"right('{IPV4_PREFIX}' || lower(hex($0)), 32)",
    ),
}


def between(source: t.Type, to: t.Type, zone: str) -> str | None:
    if all(of.is_number or of == t.BOOLEAN for of in (source, to)):
        return _number(source, to)
    if source.is_moment and to.is_moment:
        return _moment(source, to, zone)
    if to.name == "time" and source.is_timestamp:
        rounded = through(_moment(source, t.timestamp(to.precision), zone), "$0")
        return floor_remainder(f"epoch_us({rounded})", moments.MICROS_PER_DAY)
    if source.name == to.name == "time":
        return f"{_rounded('$0', 10 ** (6 - to.precision))} % {moments.MICROS_PER_DAY}"
    return _PLAIN.get((source, to))


def _number(source: t.Type, to: t.Type) -> str:
    if source.is_floating and to.is_integer:
        # DuckDB's cast rounds a half to the even side.
        return typed("round($0)", to)
    if source.is_floating and to.name == "decimal":
        # Trino rounds the shortest text of the number, so 1.005 goes up.
        return typed("CAST($0 AS VARCHAR)", to)
    if (source, to) == (t.DOUBLE, t.REAL):
        return "coalesce(TRY_CAST($0 AS REAL), CAST($0 * CAST('Infinity' AS DOUBLE) AS REAL))"
    return typed("$0", to)


def _rounded(count: str, step: int) -> str:
    shifted = f"({count} + {step // 2})"
    return f"({shifted} - {floor_remainder(shifted, step)})"


def _moment(source: t.Type, to: t.Type, zone: str) -> str:
    if to == t.DATE:
        return typed(moments.clock("$0", source), to)
    if source.precision > to.precision:
        if to.precision > 6:
            sql = f"make_timestamp_ns({_rounded('epoch_ns($0)', 10 ** (9 - to.precision))})"
        elif source.precision > 6:
            sql = f"make_timestamp({_rounded('epoch_ns($0)', 10 ** (9 - to.precision))} // 1000)"
        else:
            sql = f"make_timestamp({_rounded('epoch_us($0)', 10 ** (6 - to.precision))})"
        rest = _moment(source._replace(precision=to.precision), to, zone)
        return through(rest, sql)
    if bool(source.zone) == bool(to.zone) or moments.fixed_offset(source.zone or zone) == 0:
        same = source != t.DATE and (source.precision > 6) == (to.precision > 6)
        return "$0" if same else typed("$0", to)
    clock = moments.clock("$0", source)
    moved = moments.instant_at(clock, zone) if to.zone else clock
    return moments.widen(moved, to, moments.nanos_of("$0", source))
