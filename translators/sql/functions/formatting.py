"""`format`, which takes Java's format strings."""

import re

from opsql.errors import NotSupportedError, ProgrammingError
from opsql.translators.sql import types as t
from opsql.translators.sql.casts import text
from opsql.translators.sql.signatures import Function, Site
from opsql.translators.sql.templates import let, quote, through

_PIECE = re.compile(r"[^%]+|%(?:(\d{1,3})\$)?([-+ 0,(]*)(\d{1,4})?(?:\.(\d{1,2}))?(.?)", re.DOTALL)
_FIXED = {"%": "%", "n": "\n"}


def _format(site: Site) -> str:
    pieces, used = ["''"], 0
    for piece in _PIECE.finditer(site.text(0, "format")):
        position, flags, width, precision, letter = piece.groups()
        if letter is None or letter in _FIXED:
            pieces.append(quote(_FIXED[letter] if letter else piece[0]))
            continue
        used += position is None
        index = int(position or used)
        if not 0 < index < len(site.arguments):
            raise ProgrammingError(f"format has no argument for {piece[0]}")
        places = None if precision is None else int(precision)
        body = _convert(letter.lower(), site.types[index], flags, int(width or 0), places)
        if body is None:
            raise NotSupportedError(f"format cannot write {site.types[index]} as {piece[0]}")
        null = "false" if letter in "bB" else "null"[:places]
        sql = f"coalesce({through(body, f'${index}')}, '{null}')"
        if width:
            pad = "rpad" if "-" in flags else "lpad"
            sql = through(f"{pad}($0, CAST(greatest(length($0), {width}) AS INT), ' ')", sql)
        pieces.append(f"upper({sql})" if letter.isupper() else sql)
    return " || ".join(pieces)


def _convert(letter: str, of: t.Type, flags: str, width: int, places: int | None) -> str | None:
    if of == t.UNKNOWN:
        return "CAST($0 AS VARCHAR)"
    if letter == "s" or (letter == "b" and of == t.BOOLEAN):
        plain = None if of.is_timestamp or of.name == "time" else text.plain_writer(of)
        plain = "$0" if of == t.JSON else plain
        return plain and (plain if places is None else f"left({plain}, {places})")
    if of.is_integer and letter in ("x", "o"):
        unsigned = f"CAST((CAST($0 AS HUGEINT) + {2**64}) % {2**64} AS UBIGINT)"
        return f"printf('%{f'0{width}' if '0' in flags else ''}{letter}', {unsigned})"
    places = 6 if places is None else places
    if of.is_integer and letter == "d":
        digits = "ltrim(CAST($0 AS VARCHAR), '-')"
    elif of.is_number and not of.is_integer and letter == "f" and places < t.MAX_DECIMAL_DIGITS:
        # Java rounds the number's shortest text, and C its exact value.
        shortest = f"TRY_CAST(CAST(abs($0) AS VARCHAR) AS DECIMAL(38, {places}))"
        digits = f"coalesce(CAST({shortest} AS VARCHAR), printf('%.{places}f', abs($0)::DOUBLE))"
    elif of.is_floating and letter == "e":
        digits = f"printf('%.{places}e', abs($0))"
    else:
        return None
    number = _signed(digits, flags, width)
    if of.is_floating:
        return f"CASE WHEN isfinite($0) THEN {number} ELSE {text.plain_writer(of)} END"
    return number


def _signed(digits: str, flags: str, width: int) -> str:
    if "," in flags:
        whole = "regexp_replace(reverse(split_part($0, '.', 1)), '...', '\\0,', 'g')"
        digits = through(f"ltrim(reverse({whole}), ',') || regexp_extract($0, '\\..*')", digits)
    plus = next((flag for flag in "+ " if flag in flags), "")
    before, after = ("(", ")") if "(" in flags else ("-", "")
    zeros = f"repeat('0', {width * ('0' in flags)} - length(opening || body))"
    return let(
        f"opening || {zeros} || body",
        opening=f"CASE WHEN $0 < 0 THEN '{before}' ELSE '{plus}' END",
        body=f"{digits} || CASE WHEN $0 < 0 THEN '{after}' ELSE '' END",
    )


ROWS = (
    Function(
        "format(varchar, any...) -> varchar",
        _format,
        "Fills a constant format with `%s`, `%d`, `%f`, `%e`, `%x`, `%o` and `%b`, as Java does.",
    ),
)
