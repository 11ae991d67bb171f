"""Where a statement ends, for a script and for the Enter key."""

import re
from collections.abc import Iterator

from opsql.engine.language import SPACE, sql_keyword

_SQL = r"""--[^\n]*+|/\*.*?(?:\*/|\Z)|'[^']*+'?|"[^"]*+"?"""
_SEARCH = r"""(?<!\S)(?://[^\n]*+|/\*.*?(?:\*/|\Z))|`[^`]*+`?|"(?:\\.|[^"\\])*+"?"""
_SEARCH += r"""|(?<!\w)'(?:\\.|[^'\\])*+'?"""
_SQL_PIECE = re.compile(f"{_SQL}|(?P<end>;)", re.DOTALL)
_SEARCH_PIECE = re.compile(rf"{_SEARCH}|\|\s*|(?P<depth>[][()])|(?P<end>;|\n(?!\s*\|))", re.DOTALL)
_BETWEEN = re.compile(rf"(?:{SPACE}|;|//[^\n]*+)*+")
_ONE_LINERS = ("SHOW", "DESC", "DESCRIBE", "USE", "SET")


def _end_of(text: str, start: int) -> int | None:
    """SQL ends at `;`. A search also ends with its line, unless a pipe or a bracket carries on."""
    if text[start] == "\\":
        return end if (end := text.find("\n", start)) >= 0 else None
    is_sql, depth = sql_keyword(text[start : start + 1000]) is not None, 0
    for piece in (_SQL_PIECE if is_sql else _SEARCH_PIECE).finditer(text, start):
        if not is_sql and piece["depth"]:
            depth += 1 if piece["depth"] in "[(" else -1
        elif piece["end"] == ";" or (piece["end"] and depth <= 0):
            return piece.start()
    return None


def _start_of(text: str, after: int) -> int:
    found = _BETWEEN.match(text, after)
    assert found is not None
    return found.end()


def split(text: str) -> Iterator[tuple[str, bool]]:
    """Each statement, and whether it came to its end."""
    start = _start_of(text, 0)
    while start < len(text):
        end = _end_of(text, start)
        yield text[start:end].strip(), end is not None
        start = len(text) if end is None else _start_of(text, end)


def is_complete(text: str) -> bool:
    """An empty last line ends anything."""
    last, has_ended = [("", True), *split(text + "\n")][-1]
    return has_ended or text.endswith("\n") or sql_keyword(last) in _ONE_LINERS
