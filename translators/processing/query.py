"""Parses the queries of `e_search` into a small tree of tests."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any

from lark import Lark, Token, Tree, UnexpectedInput

from opsql.errors import ProgrammingError
from opsql.translators.processing.syntax import MAX_NESTING


@dataclass(frozen=True)
class Matches:
    """The regex is found in the field, or in any field if none is named."""

    field: str | None
    regex: str


@dataclass(frozen=True)
class Compares:
    field: str
    operator: str
    number: float


@dataclass(frozen=True)
class Combined:
    operator: str
    """One of "any", "all" and "negate"."""
    parts: tuple[Query, ...]


Query = Matches | Compares | Combined

_WILDCARDS = {"*": ".*", "?": "."}
_ESCAPED = {r"\n": "\n", r"\t": "\t", r"\r": "\r"}
_CHARACTER = re.compile(r"\\[\W_ntr]|.", re.DOTALL)


@cache
def _parser() -> Lark:
    return Lark.open_from_package(__name__, "query.lark", parser="lalr")


def parse_query(text: str) -> Query:
    try:
        return _convert(_parser().parse(text), None, ":", 0)
    except UnexpectedInput as error:
        ended = getattr(getattr(error, "token", None), "type", "") == "$END"
        where = "its end" if ended else repr(text[error.pos_in_stream :][:20])
        raise ProgrammingError(f"the query cannot be read at {where}") from None


def _convert(tree: Tree[Token], field: str | None, operator: str, depth: int) -> Query:
    if depth > MAX_NESTING:
        raise ProgrammingError(f"the query nests more than {MAX_NESTING} deep")
    children: list[Any] = tree.children
    if tree.data == "term":
        return _test(field, operator, children[0])
    if tree.data == "scoped":
        name = "".join(map(_plain, _CHARACTER.findall(_unquoted(children[0]))))
        return _convert(children[2], name, str(children[1]), depth + 1)
    if tree.data == "between":
        low, high = children
        ends = ((">=", "-inf" if low == "*" else low), ("<=", "inf" if high == "*" else high))
        return Combined("all", tuple(_test(field, *end) for end in ends))
    parts = (_convert(child, field, operator, depth + 1) for child in children)
    return Combined(str(tree.data), tuple(parts))


def _unquoted(term: str) -> str:
    return term[1:-1] if term.startswith('"') else term


def _plain(character: str) -> str:
    return _ESCAPED.get(character, character[-1])


def _test(field: str | None, operator: str, term: str) -> Query:
    text = _unquoted(term)
    if operator == "~=":
        return Matches(field, text)
    if operator == "!=":
        return Combined("negate", (_test(field, "==", term),))
    if field is None or operator in (":", "=="):
        pieces = (_WILDCARDS.get(c) or re.escape(_plain(c)) for c in _CHARACTER.findall(text))
        regex = "".join(pieces)
        return Matches(field, rf"(?s)\A{regex}\Z" if operator == "==" else f"(?s){regex}")
    try:
        return Compares(field, operator, int(text) if text.isdecimal() else float(text))
    except ValueError:
        hint = "; text is compared with ==" if operator == "=" else ""
        raise ProgrammingError(f"'{operator}' needs a number, not {text!r}{hint}") from None
