"""Regular expressions and wildcards."""

import re
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from opsql.translators.search.nodes import MistakeError

_REGEX_PIECE = re.compile(
    r"\\Q.*?(?:\\E|$)|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*\]"
    r"|(?P<group>\((?:\?P?<(?P<name>[^=!>][^>]*)>|(?!\?)))",
    re.DOTALL,
)
_WILDCARD_PIECE = re.compile(r"\\[*?\\]|.", re.DOTALL)


@lru_cache(maxsize=256)
def checked(pattern: str) -> str:
    try:
        pc.match_substring_regex(pa.array([""]), pattern)
    except pa.ArrowInvalid as error:
        cause = str(error).removeprefix("Invalid regular expression: ")
        raise MistakeError(f"not an RE2 regular expression: {cause}") from None
    return pattern


def numbered_groups(pattern: str) -> tuple[str, dict[str, int]]:
    """The pattern without the names of its groups, and the number of each name."""
    names: list[str | None] = []

    def unnamed(piece: re.Match[str]) -> str:
        if piece["group"]:
            names.append(piece["name"])
        return "(" if piece["group"] else piece[0]

    plain = checked(_REGEX_PIECE.sub(unnamed, pattern))
    numbers = {name: number for number, name in enumerate(names, 1) if name}
    if len(numbers) < sum(map(bool, names)):
        raise MistakeError("two groups have the same name")
    return plain, numbers


def group_starts(pattern: str) -> list[int]:
    return [piece.start() for piece in _REGEX_PIECE.finditer(pattern) if piece["group"]]


def escape(text: str) -> str:
    return re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", text)


def escape_replacement(text: str) -> str:
    return re.sub(r"[\\$]", r"\\\g<0>", text)


def has_wildcard(text: str) -> bool:
    return any(piece in ("*", "?") for piece in _WILDCARD_PIECE.findall(text))


def without_escapes(text: str) -> str:
    return re.sub(r"\\([*?])", r"\1", text)


def escape_wildcards(text: str) -> str:
    return re.sub(r"[*?\\]", r"\\\g<0>", text)


def like_pattern(text: str) -> str:
    """Wildcards as LIKE has them, with a backslash to escape."""
    special = {"*": "%", "?": "_", "%": r"\%", "_": r"\_", "\\": "\\\\", r"\*": "*", r"\?": "?"}
    return "".join(special.get(piece, piece) for piece in _WILDCARD_PIECE.findall(text))


def match_name(pattern: str, name: str) -> list[str] | None:
    """What each `*` of the pattern stands for in the name, or None if it does not fit."""
    first, *middle, last = pattern.split("*")
    if not (name.startswith(first) and name[len(first) :].endswith(last)):
        return None
    rest, found = name[len(first) : len(name) - len(last)], []
    for part in middle:
        before, separator, rest = rest.partition(part) if part else ("", "", rest)
        if separator != part:
            return None
        found.append(before)
    return [*found, rest]
