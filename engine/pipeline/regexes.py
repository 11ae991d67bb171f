"""Python's regexes, run in linear time wherever the pattern allows."""

import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any

import polars as pl
import regex

from opsql.errors import ProgrammingError
from opsql.translators.grok import Capture, expand

TIME_LIMIT_SECONDS = 0.5
"""For one value, when the pattern needs the backtracking engine."""

# An address may touch a letter but not a digit. The linear engine can only ask for a word
# boundary, so the few values in which an address does touch a letter are left to the other.
_EXACT_EDGES = {
    "EDGE": r"(?a:\b)",
    "ADDRESS_START": r"(?<![0-9])(?#address)",
    "ADDRESS_END": r"(?![0-9])(?#address)",
}
_QUAD = r"[0-9]{1,3}(?:\.[0-9]{1,3}){3}"
_ADDRESS_TOUCHING_LETTER = rf"[A-Za-z_]{_QUAD}|{_QUAD}[A-Za-z_]"

_ESCAPE = r"\\(?:[pP]\{[^}]*\}|.)"
_TOKEN = re.compile(
    "|".join(map(re.escape, _EXACT_EDGES.values()))
    + rf"|{_ESCAPE}|\[\^?\]?(?:\\.|[^\]\\])*\]"
    + r"|\(\?P?<\w+>|\(\?[ims-]*[:)]|\(\??|(?:[*+?]|\{(?:\d+|\d*,\d*)\})[?+]?|[{}$]",
    re.DOTALL,
)
_CLASS_TOKEN = re.compile(rf"(?<=\\[dDsSwW])-|-(?=\\[dDsSwW])|--|\[:|{_ESCAPE}|[\[\]&~]", re.DOTALL)
_RESPELLED = {
    **dict.fromkeys(_EXACT_EDGES.values(), r"(?-u:\b)"),
    r"\Z": r"\z",
    "{": r"\{",
    "}": r"\}",
}
_TEMPLATE_TOKEN = re.compile(r"\\g<(\w+)>|\\([1-9]\d?)|\\.?|[^\\]+", re.DOTALL)


class _NeedsBacktrackingError(Exception):
    pass


class GrokRegex(str):
    """A regex that also knows the field and the type of each of its groups."""

    captures: tuple[Capture, ...]


def expand_grok(pattern: str, extend: dict[str, str] | None, escape: bool) -> GrokRegex:
    expanded = expand(pattern, _EXACT_EDGES | (extend or {}), escape)
    text = GrokRegex(expanded.regex)
    text.captures = expanded.captures
    return text


def _literal(character: str) -> str:
    return f"\\x{{{ord(character):x}}}"


def _respell_escape(token: str, letters: str) -> str:
    if not (token[1].isascii() and token[1].isalnum()):
        return _literal(token[1])
    if token[1] not in letters:
        raise _NeedsBacktrackingError
    return token


def _respell_in_class(match: re.Match[str]) -> str:
    token = match[0]
    if token in ("--", "[:"):
        raise _NeedsBacktrackingError
    return _respell_escape(token, "dDsSwWpPafnrtvxuU") if token[0] == "\\" else _literal(token)


def _respell(match: re.Match[str]) -> str:
    """One token of Python's syntax in that of Rust's regex crate, with groups left unnamed."""
    token = match[0]
    if token in _RESPELLED:
        return _RESPELLED[token]
    if token[0] == "\\":
        return _respell_escape(token, "dDsSwWpPafnrtvxuUAbB")
    if token[0] == "[":
        return f"[{_CLASS_TOKEN.sub(_respell_in_class, token[1:-1])}]"
    is_possessive = len(token) > 1 and token.endswith("+")
    if token == "(?" or is_possessive:
        raise _NeedsBacktrackingError
    return "(" if token.endswith(">") else token.replace("{,", "{0,")


class Regex:
    def __init__(self, text: str) -> None:
        try:
            self._backtracking = regex.compile(str(text))
        except (regex.error, RecursionError, OverflowError) as error:
            raise ProgrammingError(f"bad regex: {error}") from None
        self.text = text
        self.groups: int = self._backtracking.groups
        numbers = self._backtracking.groupindex
        named = getattr(text, "captures", [Capture(name, name, "text") for name in numbers])
        self.captures: dict[int, Capture] = {numbers[c.group]: c for c in named}
        """The named groups, by number."""

    @cached_property
    def linear(self) -> str | None:
        """The pattern for polars, or None if only backtracking can match it."""
        try:
            pattern = f"(?:{_TOKEN.sub(_respell, self.text)})"
            groups = pl.Series([""]).str.extract_groups(f"({pattern})").struct.fields
        except _NeedsBacktrackingError, pl.exceptions.PolarsError:
            return None
        return pattern if len(groups) == self.groups + 1 else None

    @cached_property
    def matches_nothing(self) -> bool:
        """Whether a match can be empty. The engines then step through a text differently."""
        probes = ("", "a 0\n-A")
        return any(not match[0] for probe in probes for match in self.finditer(probe))

    @cached_property
    def _traps(self) -> tuple[bool, bool]:
        tokens = set(_TOKEN.findall(self.text))
        return "$" in tokens, _EXACT_EDGES["ADDRESS_START"] in tokens

    def unsure(self, text: pl.Series) -> pl.Series | None:
        """The values on which `linear` may answer otherwise than Python."""
        has_dollar, has_address = self._traps
        # Python's $ also matches before a final newline.
        doubts = text.str.ends_with("\n") if has_dollar else None
        if has_address:
            touching = text.str.contains(_ADDRESS_TOUCHING_LETTER)
            doubts = touching if doubts is None else doubts | touching
        return doubts

    def template(self, text: str) -> list[str | int]:
        """A replacement as literal pieces and group numbers."""
        pieces: list[str | int] = []
        for token in _TEMPLATE_TOKEN.finditer(text):
            if group := token[1] or token[2]:
                number = int(group) if group.isdigit() else self._backtracking.groupindex.get(group)
                if number is None or number > self.groups:
                    raise ProgrammingError(f"the regex has no group {group}")
                pieces.append(number)
                continue
            try:
                pieces.append(re.sub("", token[0], ""))
            except re.error as error:
                raise ProgrammingError(f"bad replacement: {error.msg}") from None
        return pieces

    def search(self, text: str) -> Any:
        return self._backtracking.search(text, timeout=TIME_LIMIT_SECONDS)

    def fullmatch(self, text: str) -> Any:
        return self._backtracking.fullmatch(text, timeout=TIME_LIMIT_SECONDS)

    def finditer(self, text: str) -> Iterator[Any]:
        yield from self._backtracking.finditer(text, timeout=TIME_LIMIT_SECONDS)

    def sub(self, replacement: Any, text: str, count: int = 0) -> str:
        return str(self._backtracking.sub(replacement, text, count, timeout=TIME_LIMIT_SECONDS))

    def split(self, text: str, count: int) -> list[str]:
        return list(self._backtracking.split(text, count, timeout=TIME_LIMIT_SECONDS))


_compile_plain = lru_cache(512)(Regex)


def compile_regex(text: str) -> Regex:
    # Two grok patterns can be the same text and differ in their types.
    return Regex(text) if isinstance(text, GrokRegex) else _compile_plain(text)
