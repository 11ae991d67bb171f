"""Times to text and back: ISO 8601, MySQL's formats and Joda's."""

import re
from collections.abc import Iterator

from opsql.errors import NotSupportedError
from opsql.translators.sql import moments
from opsql.translators.sql import types as t
from opsql.translators.sql.casts.text import timestamp_reader
from opsql.translators.sql.plan import Expression
from opsql.translators.sql.signatures import Function, Site
from opsql.translators.sql.templates import floor_remainder, let, or_fail, quote, through

_ISO = (
    r"^(\d{4}-\d\d?-\d\d?)(?:T([01]\d|2[0-3])(?::?([0-5]\d)(?::?([0-5]\d)(?:[.,](\d+))?)?)?"
    r"(Z|[+-]\d\d(?::?\d\d)?)?)?$"
)
_MYSQL = {same: f"%{same}" for same in "abdfHIjmpSYy%"} | {
    "c": "%-m",
    "e": "%-d",
    "h": "%I",
    "i": "%M",
    "k": "%-H",
    "l": "%-I",
    "M": "%B",
    "r": "%I:%M:%S %p",
    "s": "%S",
    "T": "%H:%M:%S",
    "v": "%V",
    "W": "%A",
    "x": "%G",
}
"""DuckDB's code for each of MySQL's."""
_JODA = {
    "y": ("%Y", "%y", "%Y"),
    "Y": ("%Y", "%y", "%Y"),
    "x": ("%G", "", "%G"),
    "M": ("%-m", "%m", "%b", "%B"),
    "w": ("", "%V", ""),
    "d": ("%-d", "%d", ""),
    "D": ("%-j", "", "%j", ""),
    "e": ("%u", ""),
    "E": ("%a", "%a", "%a", "%A"),
    "a": ("%p",),
    "H": ("%-H", "%H", ""),
    "h": ("%-I", "%I", ""),
    "m": ("%-M", "%M", ""),
    "s": ("%-S", "%S", ""),
}
"""DuckDB's code for a letter written once, twice and so on. The last serves for more."""
_JODA_PIECE = re.compile(r"([a-zA-Z])\1*|'((?:[^']|'')*)'|.", re.DOTALL)
_DURATION = r"^\s*(\d+(?:\.\d+)?)\s*(ns|us|ms|s|m|h|d)\s*$"
_DURATION_MILLIS = {"ns": 1e-6, "us": 1e-3, "ms": 1, "s": 1e3, "m": 6e4, "h": 36e5, "d": 864e5}


def _mysql_codes(site: Site) -> str:
    def code(piece: re.Match[str]) -> str:
        if piece[1] and piece[1] in "DUuVwX":
            raise NotSupportedError(f"{site.name} does not support {piece[0]}")
        return _MYSQL.get(piece[1], piece[1])

    return re.sub("%(.?)", code, site.text(1, "format"), flags=re.DOTALL)


def _joda_pieces(site: Site) -> Iterator[tuple[str, int]]:
    """DuckDB's codes with a count of 0, or `S` or `Z` with the number of times it is written."""
    for piece in _JODA_PIECE.finditer(site.text(1, "format")):
        letter, count = piece[1], len(piece[0])
        if letter is None:
            text = piece[0] if piece[2] is None else piece[2].replace("''", "'") or "'"
            yield text.replace("%", "%%"), 0
        elif letter in "SZ":
            yield letter, count
        elif code := _JODA.get(letter, ("",))[:count][-1]:
            yield code, 0
        else:
            raise NotSupportedError(f"{site.name} does not support {piece[0]}")


def _date_format(site: Site) -> str:
    return f"strftime({moments.clock('$0', site.types[0])}, {quote(_mysql_codes(site))})"


def _format_datetime(site: Site) -> str:
    of, pieces = site.types[0], ["''"]
    for text, count in _joda_pieces(site):
        if not count:
            pieces.append(f"strftime(clock, {quote(text)})")
        elif text == "S":
            pieces.append(f"rpad(strftime(clock, '%g'), {count}, '0')")
        elif not of.zone:
            raise NotSupportedError("format_datetime can write a zone only if the time has one")
        else:
            pieces.append(
                quote(of.zone) if count > 2 else moments.offset_text("$0", of, ":" * (count - 1))
            )
    return let(" || ".join(pieces), clock=moments.clock("$0", of))


def _parsed(site: Site, codes: str, of: t.Type) -> Expression:
    used = set(re.findall("%-?(.)", codes))
    # DuckDB would take 1900 for a missing year.
    year = 2000 if used & {*"mbBdj"} else 1970
    text, codes = ("$0", codes) if used & {*"YyG"} else (f"'{year} ' || $0", "%Y " + codes)
    if "z" in used:
        text = f"regexp_replace({text}, 'Z$$', '+00')"
    read = f"epoch_us(try_strptime({text}, {quote(codes)}))"
    clock = through(f"make_timestamp($0 - {floor_remainder('$0', 1000)})", read)
    if "y" in used:
        clock = through("CASE WHEN year($0) = 1969 THEN $0 + to_years(100) ELSE $0 END", clock)
    sql = clock if "z" in used else through(moments.instant_at("$0", of.zone), clock)
    return site.returning(of, or_fail(sql, f"this does not fit the format of {site.name}"))


def _parse_datetime(site: Site) -> Expression:
    codes = ({"S": "%n", "Z": "%z"}[text] if count else text for text, count in _joda_pieces(site))
    return _parsed(site, "".join(codes).replace("%n", "%f"), t.timestamp(3, site.build.zone))


def _from_iso(site: Site) -> Expression:
    precision, zone = 9 if site.name.endswith("nanos") else 3, site.build.zone
    excess = rf"([.,]\d{{{precision}}})\d+"
    if re.match(_ISO, text := site.known(0) or "") and (
        read := moments.read_timestamp(re.sub(excess, r"\1", text))
    ):
        return site.build.cast(read, t.timestamp(precision, read.type.zone or zone))
    of = t.timestamp(precision, zone)
    # Digits beyond the precision are dropped, where a cast rounds them.
    sql = through(timestamp_reader(_ISO, of, zone), f"regexp_replace($0, '{excess}', '\\1')")
    return site.returning(of, or_fail(sql, "this is not an ISO 8601 time"))


def _to_iso(site: Site) -> str:
    of = site.types[0]
    if of == t.DATE:
        return "CAST($0 AS VARCHAR)"
    zone = f" || replace({moments.offset_text('$0', of)}, '+00:00', 'Z')" if of.zone else ""
    return moments.clock_text("$0", of, "T") + zone


def _parse_duration() -> str:
    sizes = " ".join(f"WHEN '{unit}' THEN {size:e}" for unit, size in _DURATION_MILLIS.items())
    millis = f"CAST(round(TRY_CAST(part.n AS DOUBLE) * CASE part.unit {sizes} END) AS BIGINT)"
    read = let(millis, part=f"regexp_extract($0, {quote(_DURATION)}, ['n', 'unit'])")
    return or_fail(read, "this is not a duration")


def _human_readable_seconds() -> str:
    parts, rest = [], "total"
    for unit, size in (
        ("week", 604_800),
        ("day", 86_400),
        ("hour", 3600),
        ("minute", 60),
        ("second", 1),
    ):
        words = f"CASE WHEN $0 = 1 THEN '1 {unit}' WHEN $0 > 1 THEN $0 || ' {unit}s' END"
        parts.append(through(words, f"{rest} // {size}"))
        rest = f"total % {size}"
    words = f"concat_ws(', ', {', '.join(parts)})"
    listed = f"CASE WHEN total > 0 THEN {words} WHEN total = 0 THEN '0 seconds' END"
    return let(listed, total="CAST(round(abs($0)) AS BIGINT)")


ROWS = (
    Function(
        "human_readable_seconds(double) -> varchar",
        _human_readable_seconds(),
        "A length of time in words, such as `1 hour, 5 seconds`.",
    ),
    Function(
        "date_format(moment, varchar) -> varchar",
        _date_format,
        "Writes a time in a constant MySQL format, such as `%Y-%m-%d %H:%i:%s`.",
    ),
    Function(
        "date_parse(varchar, varchar) -> timestamp",
        lambda site: _parsed(site, _mysql_codes(site), t.timestamp(3)),
        "Reads a time in such a format.",
    ),
    Function(
        "format_datetime(moment, varchar) -> varchar",
        _format_datetime,
        "Writes a time in a constant Joda format, such as `yyyy-MM-dd HH:mm:ss`.",
    ),
    Function(
        "parse_datetime(varchar, varchar) -> timestamp",
        _parse_datetime,
        "Reads a time in such a format.",
    ),
    Function(
        "from_iso8601_timestamp(varchar) -> timestamp",
        _from_iso,
        "Reads a time such as `2024-02-01T09:13:00Z`, to the millisecond.",
    ),
    Function(
        "from_iso8601_timestamp_nanos(varchar) -> timestamp",
        _from_iso,
        "The same, to the nanosecond.",
    ),
    Function(
        "from_iso8601_date(varchar) -> date",
        or_fail(
            "CAST(try_strptime($0, ['%Y-%m-%d', '%G-W%V-%u', '%G-W%V', '%Y-%m', '%Y']) AS DATE)",
            "this is not an ISO 8601 date",
        ),
        "Reads a date such as `2024-02-01` or `2024-W05-4`.",
    ),
    Function("to_iso8601(moment) -> varchar", _to_iso, "Writes a date or time in ISO 8601."),
    Function(
        "parse_duration(varchar) -> interval",
        _parse_duration(),
        "Reads a length of time such as `1.5h` or `250ms`.",
    ),
)
