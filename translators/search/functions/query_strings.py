"""Lucene's two query syntaxes, with Lucene's meaning rather than that of the search head."""

import re
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from enum import Enum

from opsql.translators.search import regexes
from opsql.translators.search.clauses import existence, uncertain
from opsql.translators.search.conversions import convert
from opsql.translators.search.functions.matching import NO_FUZZINESS, Matcher
from opsql.translators.search.nodes import MistakeError
from opsql.translators.search.operators import regex_test
from opsql.translators.search.values import STRING, Value, all_of, any_of, literal

_PHRASE = r'"(?P<phrase>(?:\\.|[^"\\])*)"(?:~(?P<slop>\d{1,4}))?'
_FULL = re.compile(
    rf"(?P<sign>&&|\|\||(?:AND|OR|NOT)(?![^\s(])|[()+!-])|\^[\d.]+|{_PHRASE}"
    r"|(?P<open>[\[{])\s*(?P<low>\S+)\s+TO\s+(?P<high>[^\s\]}]+)\s*(?P<close>[\]}])"
    r"|/(?P<regex>(?:\\.|[^/\\])+)/|(?P<field>[\w@*][\w.@*-]*):"
    r'|(?P<order>[<>]=?)?(?P<word>(?:\\.|[^\s()"^\\])+)|(?P<stray>\S)'
)
_SIMPLE = re.compile(rf'(?P<sign>[()+|-])|{_PHRASE}|(?P<word>(?:\\.|[^\s()+|"\\])+)')
_CONJUNCTIONS = {"AND": True, "&&": True, "OR": False, "||": False}


class _Need(Enum):
    MUST = 1
    SHOULD = 2
    MUST_NOT = 3


_PREFIXES = {"+": _Need.MUST, **dict.fromkeys(("-", "!", "NOT"), _Need.MUST_NOT)}


def _unescaped(text: str) -> str:
    return re.sub(r"\\([^*?])", r"\1", text)


def _text(token: re.Match[str], matcher: Matcher, fields: list[Value]) -> Value:
    if token["word"] is None:
        phrase = regexes.escape_wildcards(_unescaped(token["phrase"]))
        return matcher.phrase(fields, phrase, int(token["slop"] or matcher.slop))
    if re.search(r"[^\\]~[\d.]*$", token["word"]):
        raise MistakeError(NO_FUZZINESS)
    if token["word"] == "*":
        return any_of(existence(field).holds for field in fields)
    return matcher.phrase(fields, _unescaped(token["word"]))


def _without_unclosed(tokens: list[re.Match[str]]) -> list[re.Match[str]]:
    unclosed: list[int] = []
    for place, token in enumerate(tokens):
        if token["sign"] == "(":
            unclosed.append(place)
        elif token["sign"] == ")":
            del unclosed[-1:]
    dropped = set(unclosed)
    return [token for place, token in enumerate(tokens) if place not in dropped]


def simple(text: str, matcher: Matcher, fields: list[Value]) -> Value:
    """Operators apply from left to right, and nothing is a syntax error."""
    tokens = deque(_without_unclosed(list(_SIMPLE.finditer(text))))

    def group(matcher: Matcher, *, nested: bool) -> Value:
        tests: list[Value] = []
        joined_all, joins_all, negated = matcher.needs_all, matcher.needs_all, False
        while tokens and not ((token := tokens.popleft())["sign"] == ")" and nested):
            if (sign := token["sign"]) in ("+", "|"):
                joins_all = sign == "+"
            elif sign == "-":
                negated = not negated
            elif sign != ")":
                inner = replace(matcher, minimum="1")
                test = group(inner, nested=True) if sign else _text(token, matcher, fields)
                if joins_all != joined_all and len(tests) > 1:
                    tests = [all_of(tests) if joined_all else any_of(tests)]
                tests.append(uncertain(test).fails if negated else test)
                joined_all, joins_all, negated = joins_all, matcher.needs_all, False
        return replace(matcher, needs_all=joined_all).together(tests)

    return group(matcher, nested=False)


class Full:
    """AND and OR have no precedence: they make their neighbours required or optional."""

    def __init__(self, text: str, resolve: Callable[[str], list[Value]]) -> None:
        self._tokens = deque(token for token in _FULL.finditer(text) if token.lastgroup)
        self._resolve = resolve

    def _next(self) -> re.Match[str]:
        if not self._tokens:
            raise MistakeError("the query string ends too soon")
        return self._tokens.popleft()

    def group(self, matcher: Matcher, fields: list[Value], *, nested: bool = False) -> Value:
        needs: list[_Need] = []
        tests: list[Value] = []
        while (self._tokens or nested) and not ((token := self._next())["sign"] == ")" and nested):
            required = _CONJUNCTIONS.get(token["sign"], matcher.needs_all)
            need = _Need.MUST if required else _Need.SHOULD
            if token["sign"] in _CONJUNCTIONS:
                if needs and needs[-1] is not _Need.MUST_NOT and required != matcher.needs_all:
                    needs[-1] = need
                token = self._next()
            if token["sign"] in _PREFIXES:
                need, token = _PREFIXES[token["sign"]], self._next()
            needs.append(need)
            tests.append(self._clause(token, replace(matcher, minimum="1"), fields))
        must, should, must_not = (
            [test for test, its in zip(tests, needs, strict=True) if its is need] for need in _Need
        )
        if should and (not must or matcher.minimum != "1"):
            must.append(matcher.enough(should))
        return (
            all_of([*must, *(uncertain(test).fails for test in must_not)])
            if tests
            else literal(False)
        )

    def _clause(self, token: re.Match[str], matcher: Matcher, fields: list[Value]) -> Value:
        if token["field"] == "_exists_":
            return any_of(existence(field).holds for field in self._resolve(self._next()[0]))
        if token["field"]:
            return self._clause(self._next(), matcher, self._resolve(token["field"]))
        if token["sign"] == "(":
            return self.group(matcher, fields, nested=True)
        if token["sign"] or token["stray"]:
            raise MistakeError(f"unexpected '{token[0]}' in the query string")
        if token["regex"]:
            pattern = literal(token["regex"].replace(r"\/", "/"))
            texts = (convert(field, STRING, matcher.relation.context) for field in fields)
            return any_of(regex_test(text, pattern) for text in texts)
        if not (token["open"] or token["order"]):
            return _text(token, matcher, fields)
        bounds = (
            [(token["order"], token["word"])]
            if token["order"]
            else [
                (">=" if token["open"] == "[" else ">", token["low"]),
                ("<=" if token["close"] == "]" else "<", token["high"]),
            ]
        )
        return any_of(
            all_of(
                matcher.compared(field, order, end.strip('"'))
                for order, end in bounds
                if end != "*"
            )
            for field in fields
        )
