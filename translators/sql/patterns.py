"""Reading a regular expression: whether RE2 takes it, and what its groups are."""

import re
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from opsql.errors import ProgrammingError

_PIECE = re.compile(
    r"\\Q.*?(?:\\E|$)|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*\]"
    r"|(?P<group>\((?:\?P?<(?P<name>[^=!>][^>]*)>|(?!\?)))",
    re.DOTALL,
)


@lru_cache(maxsize=256)
def read_pattern(pattern: str) -> tuple[str, tuple[str | None, ...]]:
    """The pattern without the names of its groups, and the name, if any, of each group."""
    names: list[str | None] = []

    def unnamed(piece: re.Match[str]) -> str:
        if piece["group"]:
            names.append(piece["name"])
        return "(" if piece["group"] else piece[0]

    plain = _PIECE.sub(unnamed, pattern)
    try:
        pc.match_substring_regex(pa.array([""]), plain)
    except pa.ArrowInvalid as error:
        cause = str(error).removeprefix("Invalid regular expression: ")
        raise ProgrammingError(f"not an RE2 regular expression: {cause}") from None
    return plain, tuple(names)


def group_starts(pattern: str) -> list[int]:
    return [piece.start() for piece in _PIECE.finditer(pattern) if piece["group"]]
