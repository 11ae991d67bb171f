"""Regular expressions and wildcards."""

import re

from opsql.errors import ProgrammingError
from opsql.translators.search.nodes import MistakeError
from opsql.translators.sql.patterns import read_pattern

_WILDCARD_PIECE = re.compile(r"\\[*?\\]|.", re.DOTALL)


def checked(pattern: str) -> str:
    _read(pattern)
    return pattern


def _read(pattern: str) -> tuple[str, tuple[str | None, ...]]:
    try:
        return read_pattern(pattern)
    except ProgrammingError as error:
        raise MistakeError(str(error)) from None


def numbered_groups(pattern: str) -> tuple[str, dict[str, int]]:
    """The pattern without the names of its groups, and the number of each name."""
    plain, names = _read(pattern)
    numbers = {name: number for number, name in enumerate(names, 1) if name}
    if len(numbers) < sum(map(bool, names)):
        raise MistakeError("two groups have the same name")
    return plain, numbers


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
