"""The token rule, on which every full-text search and index rests.

A token is a longest run of Unicode letters and digits, with its case folded. Chinese and Japanese
are written without spaces, so each of their characters is a token and a word is a phrase.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from enum import Enum
from functools import cache, cached_property
from itertools import groupby
from typing import NamedTuple

# Spelled out, because regex engines disagree on the edges of the Han and kana scripts.
UNSPACED_RANGES = (
    (0x3005, 0x3007),
    (0x3041, 0x3096),
    (0x309D, 0x309F),
    (0x30A1, 0x30FA),
    (0x30FC, 0x30FF),
    (0x3400, 0x4DBF),
    (0x4E00, 0x9FFF),
    (0xF900, 0xFAFF),
    (0xFF66, 0xFF9F),
    (0x20000, 0x323AF),
)

_UNSPACED = "".join(f"{chr(first)}-{chr(last)}" for first, last in UNSPACED_RANGES)
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_TOKEN = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_QUERY_CHARACTER = re.compile(r"\\[*?\\]|.", re.DOTALL)


class _Classes(NamedTuple):
    """Character classes that suit both RE2 and Rust's regex crate."""

    letter: str
    separator: str
    edge: str


_UNICODE = _Classes(
    letter=rf"(?:[^\PL{_UNSPACED}]|[^\PN{_UNSPACED}])",
    separator=rf"[^\pL\pN{_UNSPACED}]",
    edge=rf"[^\pL\pN]|[{_UNSPACED}]",
)
_ASCII = _Classes(letter="[[:alnum:]]", separator="[^[:alnum:]]", edge="[^[:alnum:]]")


def fold_character(char: str) -> str:
    """Simple case folding: one character for one, as a regex's `(?i)` has it."""
    return next(folded for folded in (char.casefold(), char.lower(), char) if len(folded) == 1)


def folding_to(char: str) -> str:
    """The other characters that fold to this one."""
    return _unfolded().get(char, "")


@cache
def _unfolded() -> dict[str, str]:
    spellings: dict[str, str] = defaultdict(str)
    for char in map(chr, range(0x1F000)):
        if (folded := fold_character(char)) != char:
            spellings[folded] += char
    return spellings


def fold(text: str) -> str:
    return text.lower() if text.isascii() else "".join(map(fold_character, text))


def tokenize(text: str) -> list[str]:
    return [fold(token) for token in _TOKEN.findall(text)]


def is_unspaced(token: str) -> bool:
    return _IS_UNSPACED.match(token) is not None


def has_wildcard(term: str) -> bool:
    return "*" in term or "?" in term


class _Role(Enum):
    TERM = 1
    UNSPACED = 2
    SEPARATOR = 3


def _role(piece: str) -> _Role:
    if is_unspaced(piece):
        return _Role.UNSPACED
    return _Role.TERM if piece.isalnum() or piece in ("*", "?") else _Role.SEPARATOR


def term_regex(term: str, letter: str = _UNICODE.letter) -> str:
    """An unanchored regex for the characters of one token that a term matches."""
    if not term.strip("*"):
        return f"{letter}+"
    wildcards = {"*": f"{letter}*", "?": letter}
    return "".join(wildcards.get(part, f"(?i:{part})") for part in re.findall(r"[*?]|[^*?]+", term))


@dataclass(frozen=True)
class Phrase:
    """Words to look for, adjacent and in order.

    `*` is any run of characters and `?` is one, within a spaced token; a backslash makes either
    literal. Text without any token is looked for as a substring.
    """

    text: str

    @cached_property
    def terms(self) -> tuple[str, ...]:
        """One folded term for each token to match, wildcards kept. Empty for a substring test."""
        if self.text.isascii() and self.text.isalnum():
            return (self.text.lower(),)
        pieces = _QUERY_CHARACTER.findall(self.text)
        if not any(_TOKEN.match(piece) for piece in pieces):
            return ()
        runs = [(role, "".join(run)) for role, run in groupby(pieces, _role)]
        terms: list[str] = []
        for index, (role, run) in enumerate(runs):
            touches_unspaced = any(
                r is _Role.UNSPACED for r, _ in runs[max(index - 1, 0) : index + 2]
            )
            if role is _Role.UNSPACED:
                terms.extend(run)
            # A star beside a character that is a whole token has nothing left to match.
            elif role is _Role.TERM and (run.strip("*") or not touches_unspaced):
                terms.append(fold(run))
        return tuple(terms)

    @cached_property
    def regex(self) -> str:
        """A regex that is found in exactly the values that hold the phrase."""
        return self._regex(_UNICODE)

    @cached_property
    def ascii_regex(self) -> str:
        """The same for values that are all ASCII, and far quicker to compile."""
        return self._regex(_ASCII)

    def _regex(self, classes: _Classes) -> str:
        letter, separator, edge = classes
        if not self.terms:
            wildcards = {"*": "(?s:.*)", "?": "(?s:.)"}
            pieces = _QUERY_CHARACTER.findall(self.text)
            return "".join(wildcards.get(piece, rf"\x{{{ord(piece[-1]):x}}}") for piece in pieces)
        parts = [] if is_unspaced(self.terms[0]) else [f"(?:^|{edge})"]
        for term, following in zip(self.terms, self.terms[1:], strict=False):
            may_touch = is_unspaced(term) or is_unspaced(following)
            parts += [term_regex(term, letter), separator + ("*" if may_touch else "+")]
        parts.append(term_regex(self.terms[-1], letter))
        if not is_unspaced(self.terms[-1]):
            parts.append(f"(?:$|{edge})")
        return "".join(parts)
