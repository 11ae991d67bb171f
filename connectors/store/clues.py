"""Phrases that a value must hold to pass a test, by which the full-text index narrows it."""

import re
from functools import lru_cache

from opsql.connectors.evaluate import LIKE_PIECE
from opsql.connectors.predicates import In, Leaf, Like, Regex
from opsql.tokens import Phrase

Clues = list[list[Phrase]]
"""A passing value holds all the phrases of at least one list."""

_MOST_VALUES = 64
# A shorter piece of a word is in too many terms to be worth finding.
_SHORTEST_PIECE = 3

_REGEX_PIECE = re.compile(
    r"""(?P<repeat>(?:[*?+]|\{\d+(?:,\d*)?\})\??)
    | \[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]
    | \\(?P<escaped>[^A-Za-z0-9]) | \\[dDsSwWbBAzntr] | (?P<unknown>\\)
    | [()|.^$] | (?P<literal>.)""",
    re.VERBOSE | re.DOTALL,
)


@lru_cache(maxsize=64)
def clues_for(leaf: Leaf) -> Clues | None:
    """Of a test on a string field. None if the index cannot help."""
    match leaf:
        case In(_, values) if len(values) <= _MOST_VALUES:
            clues = [_phrases([_without_wildcards(str(value))]) for value in values]
        case Like(_, pattern):
            clues = [_inside(_like_literals(pattern))]
        case Regex(_, pattern):
            clues = [_inside(literals) for literals in _regex_literals(pattern)]
        case _:
            return None
    return clues if all(clues) else None


def _without_wildcards(text: str) -> str:
    return re.sub(r"[*?\\]", " ", text)


def _phrases(texts: list[str]) -> list[Phrase]:
    return [phrase for phrase in map(Phrase, texts) if phrase.terms]


def _inside(literals: list[str]) -> list[Phrase]:
    """A literal may begin and end in the middle of a token."""
    texts = []
    # Beyond ASCII, a regex's `(?i)` may match a letter to something that is not one.
    for literal in (part for whole in literals for part in re.split(r"[^\0-\x7f]", whole)):
        words = re.split(r"[^A-Za-z0-9]+", literal)
        first, last = (
            word if len(word) >= _SHORTEST_PIECE else "" for word in (words[0], words[-1])
        )
        if len(words) == 1:
            texts.append(first and f"*{first}*")
        else:
            texts.append(" ".join([first and f"*{first}", *words[1:-1], last and f"{last}*"]))
    return _phrases(texts)


def _like_literals(pattern: str) -> list[str]:
    literals = [""]
    for piece in LIKE_PIECE.findall(pattern):
        if piece in ("%", "_"):
            literals.append("")
        else:
            literals[-1] += piece[-1]
    return literals


def _regex_literals(pattern: str) -> list[list[str]]:
    """For each alternative, the text outside any group that every match of it holds."""
    alternatives = [[""]]
    depth = 0
    for piece in _REGEX_PIECE.finditer(pattern):
        literals = alternatives[-1]
        if piece["unknown"]:
            return [[]]
        depth += (piece[0] == "(") - (piece[0] == ")")
        if depth:
            continue
        if piece[0] == "|":
            alternatives.append([""])
        elif character := piece["literal"] or piece["escaped"]:
            literals[-1] += character
        else:
            # `(?i)` is no operand: a repeat after it applies to what stands before it.
            if piece["repeat"] and re.search(r"\(\?[a-zA-Z-]*\)$", pattern[: piece.start()]):
                return [[]]
            if piece["repeat"]:
                literals[-1] = literals[-1][:-1]
            literals.append("")
    return alternatives
