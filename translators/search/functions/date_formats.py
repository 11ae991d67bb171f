"""MySQL's and C's time formats, in terms of Trino's, which are most of MySQL's."""

import re
from collections.abc import Callable, Mapping
from itertools import groupby

from opsql.translators.search.conversions import fraction_digits
from opsql.translators.search.functions.date_parts import week_number, week_year
from opsql.translators.search.functions.table import fill
from opsql.translators.search.nodes import MistakeError
from opsql.translators.search.values import STRING, TIMESTAMP, Value, literal


def _padded(number: str, padding: str = "0") -> str:
    return f"lpad(CAST({number} AS VARCHAR), 2, '{padding}')"


_WEEKDAY = "CAST(day_of_week({0}) % 7 AS VARCHAR)"
_SIGN = "IF(timezone_hour({0}) < 0 OR timezone_minute({0}) < 0, '-', '+')"
_HOURS, _MINUTES = _padded("abs(timezone_hour({0}))"), _padded("abs(timezone_minute({0}))")

# Each code is a piece of Trino's format, or else a template, which has {0} in it.
_MYSQL = {
    **{code: f"%{code}" for code in "abcdeHhIijklMmprSsTvWxYy%"},
    "D": (
        "CAST(day({0}) AS VARCHAR) || CASE WHEN day({0}) IN (1, 21, 31) THEN 'st' "
        "WHEN day({0}) IN (2, 22) THEN 'nd' WHEN day({0}) IN (3, 23) THEN 'rd' ELSE 'th' END"
    ),
    "U": _padded(week_number(0)),
    "u": _padded(week_number(1)),
    "V": _padded(week_number(2)),
    "X": f"CAST({week_year(2)} AS VARCHAR)",
    "w": _WEEKDAY,
    "f": fraction_digits(6),
}
_C = {
    **{code: f"%{code}" for code in "abdHIjmpSTYy%"},
    "A": "%W",
    "B": "%M",
    "M": "%i",
    "G": "%x",
    "V": "%v",
    "X": "%T",
    "R": "%H:%i",
    "F": "%Y-%m-%d",
    "x": "%m/%d/%Y",
    "c": "%a %b %d %T %Y",
    "C": _padded("year({0}) / 100"),
    "e": _padded("day({0})", " "),
    "k": _padded("hour({0})", " "),
    "g": _padded("year_of_week({0}) % 100"),
    "s": "CAST(CAST(floor(to_unixtime({0})) AS BIGINT) AS VARCHAR)",
    "U": _MYSQL["U"],
    "w": _WEEKDAY,
    "f": fraction_digits(6),
    "N": fraction_digits(9),
    **{f"{digits}N": fraction_digits(digits) for digits in range(1, 10)},
    **{f"{digits or ''}Q": fraction_digits(digits or 3) for digits in (0, 3, 6, 9)},
    "z": f"{_SIGN} || {_HOURS} || {_MINUTES}",
    ":z": f"{_SIGN} || {_HOURS} || ':' || {_MINUTES}",
    "::z": f"{_SIGN} || {_HOURS} || ':' || {_MINUTES} || ':00'",
    ":::z": f"{_SIGN} || {_HOURS}",
    "Ez": f"{_SIGN} || CAST(abs(timezone_hour({{0}}) * 60 + timezone_minute({{0}})) AS VARCHAR)",
}
_C_FOR_READING = {
    **_C,
    "e": "%e",
    "k": "%k",
    **dict.fromkeys(filter(re.compile(r"f|\d?[NQ]").fullmatch, _C), "%f"),
}
_MYSQL_PIECE = re.compile(r"%(.)|(.)", re.DOTALL)
_C_PIECE = re.compile(r"%(:+z|Ez|\d[NQ]|.)|(.)", re.DOTALL)


def _unknown(code: str) -> str:
    raise MistakeError(f"a time format cannot have %{code} here")


def _pieces(
    found: list[tuple[str, str]], codes: Mapping[str, str], otherwise: Callable[[str], str]
) -> list[str]:
    return [
        codes.get(code) or otherwise(code) if code else text.replace("%", "%%")
        for code, text in found
    ]


def _is_template(piece: str) -> bool:
    return "{0}" in piece


def _written(time: Value, pieces: list[str]) -> Value:
    parts: list[str] = []
    values = [time]
    for is_template, run in groupby(pieces, _is_template):
        if is_template:
            parts += run
        else:
            parts.append(f"date_format({{0}}, {{{len(values)}}})")
            values.append(literal("".join(run)))
    return fill(" || ".join(parts) or "''", STRING, *values)


def _read(text: Value, pieces: list[str]) -> Value:
    """A timestamp without a zone."""
    if any(map(_is_template, pieces)):
        raise MistakeError("week numbers, ordinals, epochs and zones can be written, but not read")
    return fill("TRY(date_parse({0}, {1}))", TIMESTAMP, text, literal("".join(pieces)))


def zoned(clock: Value) -> Value:
    """The moment at which clocks in the query's zone show this."""
    return fill(f"CAST({{0}} AS {TIMESTAMP.sql})", TIMESTAMP, clock)


def write_mysql(time: Value, layout: str) -> Value:
    return _written(time, _pieces(_MYSQL_PIECE.findall(layout), _MYSQL, str))


def read_mysql(text: Value, layout: str) -> Value:
    return zoned(_read(text, _pieces(_MYSQL_PIECE.findall(layout), {**_MYSQL, "f": "%f"}, str)))


def write_c(time: Value, layout: str, zone: str) -> Value:
    return _written(time, _pieces(_C_PIECE.findall(layout), {**_C, "Z": zone}, _unknown))


def read_c(text: Value, layout: str) -> Value:
    if not layout.endswith(("%z", "%:z")):
        return zoned(_read(text, _pieces(_C_PIECE.findall(layout), _C_FOR_READING, _unknown)))
    # Trino's formats have no offset, so it is taken off the text and applied afterwards.
    offset = literal(r"(?:Z|([+-])(\d\d):?(\d\d))$")
    clock = fill("regexp_replace({0}, {1}, '')", STRING, text, offset)
    pieces = _pieces(_C_PIECE.findall(layout)[:-1], _C_FOR_READING, _unknown)
    ahead = (
        "coalesce(CAST(regexp_extract({1}, {2}, 1) || '1' AS BIGINT) * (60 * "
        "CAST(regexp_extract({1}, {2}, 2) AS BIGINT) + "
        "CAST(regexp_extract({1}, {2}, 3) AS BIGINT)), 0)"
    )
    in_utc = f"date_add('minute', -{ahead}, with_timezone({{0}}, 'UTC'))"
    return fill(in_utc, TIMESTAMP, _read(clock, pieces), text, offset)
