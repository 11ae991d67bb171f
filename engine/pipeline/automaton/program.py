"""Turns a regex, as `Regex.linear` spells it, into a graph of simple instructions."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import polars as pl

_MAX_INSTRUCTIONS = 20_000
_ASCII = pl.Series([chr(code) for code in range(128)])
_TOKEN = re.compile(
    r"\(\?-u:\\b\)|\(\?[a-z-]*[:)]|\\[xpP]\{[^}]*\}|\\x..|\\u....|\\U.{8}|\\[pP]?."
    r"|\[(?:\\.|[^\]\\])*\]|(?:[*+?]|\{[0-9,]+\})\??|.",
    re.DOTALL,
)
_ASSERTIONS = {
    "^": "start",
    r"\A": "start",
    "$": "end",
    r"\z": "end",
    r"\b": "edge",
    r"(?-u:\b)": "edge",
    r"\B": "inside",
}
_REPEATS = {"*": "0,", "+": "1,", "?": "0,1"}


class UnsuitableError(Exception):
    """The pattern is too large, or has a part on whose meaning regex engines differ."""


@dataclass(frozen=True)
class Read:
    characters: frozenset[int]
    then: int


@dataclass(frozen=True)
class Mark:
    slot: int
    """Twice a group's number for its start, and one more for its end."""
    then: int


@dataclass(frozen=True)
class Check:
    assertion: str
    then: int


@dataclass(frozen=True)
class Fork:
    ways: list[int]
    """The most preferred first."""


Instruction = Read | Mark | Check | Fork | None
"""None, at place 0, accepts."""


class _Part(NamedTuple):
    emit: Callable[[int], int]
    """Given the place of what follows, adds the part's instructions and gives their first."""
    can_be_empty: bool


@lru_cache(4096)
def characters(atom: str) -> frozenset[int]:
    """polars is asked, so that the two engines cannot differ on what a class holds."""
    return frozenset(_ASCII.str.contains(atom).arg_true().to_list())


class Program:
    def __init__(self, pattern: str) -> None:
        self.instructions: list[Instruction] = [None]
        self.groups = 0
        """How many there are, counting the whole match."""
        self._tokens: list[str] = _TOKEN.findall(f"{pattern})")[::-1]
        try:
            self.start = self._group("(", "").emit(0)
        except RecursionError:
            raise UnsuitableError from None

    def _add(self, instruction: Instruction) -> int:
        if len(self.instructions) >= _MAX_INSTRUCTIONS:
            raise UnsuitableError
        self.instructions.append(instruction)
        return len(self.instructions) - 1

    def _group(self, opening: str, flags: str) -> _Part:
        """`flags` is each change of flags so far, as a regex."""
        slot = 2 * self.groups
        self.groups += opening == "("
        ways: list[list[_Part]] = [[]]
        while (token := self._tokens.pop()) != ")":
            change = f"({token[1:-1]})" if re.fullmatch(r"\(\?[a-z-]+.", token) else ""
            if "m" in change:
                raise UnsuitableError
            if token == "|":
                ways.append([])
            elif token in _ASSERTIONS:
                ways[-1].append(self._single(Check, _ASSERTIONS[token]))
            elif token[0] == "(" and token[-1] == ")":
                flags += change
            elif token[0] == "(":
                ways[-1].append(self._group(token, flags + change))
            elif token[0] in "*+?{":
                ways[-1].append(self._repeat(ways[-1].pop(), token))
            else:
                ways[-1].append(self._single(Read, characters(flags + token)))

        def emit(then: int) -> int:
            then = self._add(Mark(slot + 1, then)) if opening == "(" else then
            starts = [reduce(lambda at, part: part.emit(at), way[::-1], then) for way in ways]
            start = self._add(Fork(starts))
            return self._add(Mark(slot, start)) if opening == "(" else start

        return _Part(emit, any(all(part.can_be_empty for part in way) for way in ways))

    def _single(self, kind: type[Read] | type[Check], detail: Any) -> _Part:
        return _Part(lambda then: self._add(kind(detail, then)), kind is Check)

    def _repeat(self, part: _Part, token: str) -> _Part:
        order = -1 if len(token) > 1 and token.endswith("?") else 1
        least, comma, most = _REPEATS.get(token[0], token.strip("{}?")).partition(",")
        most = most if comma else least
        if part.can_be_empty and most != "1":
            raise UnsuitableError

        def emit(then: int) -> int:
            start = then
            if not most:
                start = self._add(loop := Fork([]))
                loop.ways.extend([part.emit(start), then][::order])
            for _ in range(int(most or least) - int(least)):
                start = self._add(Fork([part.emit(start), then][::order]))
            for _ in range(int(least)):
                start = part.emit(start)
            return start

        return _Part(emit, part.can_be_empty or not int(least))
