"""A function as a row of a table, and the matching of arguments against its signature.

A signature reads `name(type, type...) -> type`. A capital letter stands for any one type, the
words of `_FAMILIES` for any one type of a family, and `any` for whatever is passed.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from opsql.errors import NotSupportedError
from opsql.translators.sql import types as t
from opsql.translators.sql.coercion import as_decimal, can_coerce, common_type
from opsql.translators.sql.plan import Call, Constant, Expression, Lambda

if TYPE_CHECKING:
    from opsql.translators.sql.calls import Builder

_FAMILIES: dict[str, tuple[Callable[[t.Type], bool], t.Type]] = {
    "number": (lambda of: of.is_number, t.INTEGER),
    "whole": (lambda of: of.is_integer, t.BIGINT),
    "floating": (lambda of: of.is_floating, t.DOUBLE),
    "decimal": (lambda of: of.name == "decimal", as_decimal(t.BIGINT)),
    "moment": (lambda of: of.is_moment, t.timestamp(3)),
    "timestamp": (lambda of: of.is_timestamp, t.timestamp(3)),
    "time": (lambda of: of.name == "time", t.time(3)),
}
"""The test for each family, and the member that a bare NULL is taken for."""
_SYNONYMS = {"interval": t.DAY_INTERVAL, "months": t.MONTH_INTERVAL}

_MOST_ARGUMENTS_TO_REMEMBER = 16

Bindings = dict[str, t.Type]
Match = tuple[list[Expression], list[t.Type], t.Type]
"""The arguments, the type that each must take, and the result's type."""


@dataclass(frozen=True)
class OpenLambda:
    """A lambda whose parameters get their types from the call's other arguments."""

    arity: int
    bind: Callable[[tuple[t.Type, ...]], Lambda]


Argument = Expression | OpenLambda


class Site(NamedTuple):
    """One call, with its arguments converted to the types of the signature."""

    name: str
    arguments: tuple[Expression, ...]
    type: t.Type
    build: Builder
    given: Sequence[Expression]
    """The arguments before they were converted."""

    @property
    def types(self) -> list[t.Type]:
        return [argument.type for argument in self.arguments]

    def returning(self, result: t.Type, sql: str) -> Call:
        """For a result whose type the signature gives only in outline."""
        return Call(self.name, self.arguments, result, sql)

    def known(self, index: int) -> Any:
        """An argument's value if it is a constant, else None."""
        argument = self.arguments[index]
        return argument.value if isinstance(argument, Constant) else None

    def constant(self, index: int, role: str) -> Constant:
        argument = self.arguments[index]
        if not isinstance(argument, Constant):
            raise NotSupportedError(f"{self.name} needs a constant as its {role}")
        return argument

    def text(self, index: int, role: str) -> str:
        value = self.constant(index, role).value
        if value is None:
            raise NullArgumentError
        return str(value)


class NullArgumentError(Exception):
    """A constant that shapes the translation is null, and so the result is."""


Translation = str | Callable[[Site], str | Expression]


@dataclass(frozen=True, eq=False)
class Function:
    signature: str
    sql: Translation
    """A template, or what makes one. `$*` is all the arguments, and `$T` the result's type."""
    doc: str = ""
    """Empty for an operator, and for a further form of the function in the row above."""

    @cached_property
    def names(self) -> list[str]:
        """The name, then its synonyms, which a signature lists as `name|synonym`."""
        return self.signature.partition("(")[0].split("|")

    @cached_property
    def _patterns(self) -> tuple[tuple[t.Type, ...], t.Type]:
        call, _, result = self.signature.partition(" -> ")
        call = "call" + call[call.index("(") :].replace("...", "")
        return _read_pattern(_words(call)).members, _read_pattern(_words(result))

    def match(self, arguments: Sequence[Argument]) -> Match | None:
        bound = [argument for argument in arguments if not isinstance(argument, OpenLambda)]
        if len(bound) < len(arguments) or len(bound) > _MOST_ARGUMENTS_TO_REMEMBER:
            return self._match(arguments)
        match = _match_types(self, tuple([argument.type for argument in bound]))
        return match and (bound, match[1], match[2])

    def _match(self, arguments: Sequence[Argument]) -> Match | None:
        patterns, result = self._patterns
        if "..." in self.signature:
            patterns += patterns[-1:] * (len(arguments) - len(patterns))
        if len(patterns) != len(arguments):
            return None
        pairs = list(zip(patterns, arguments, strict=True))
        bindings: Bindings = {}
        for pattern, argument in pairs:
            if isinstance(argument, OpenLambda):
                if pattern.name != "function" or len(pattern.members) != argument.arity + 1:
                    return None
            elif not _unify(pattern, argument.type, bindings):
                return None
        bound: list[Expression] = []
        for pattern, argument in pairs:
            closed = (
                _close(argument, pattern, bindings)
                if isinstance(argument, OpenLambda)
                else argument
            )
            if closed is None:
                return None
            bound.append(closed)
        wanted = (p.members[-1] if p.name == "function" else p for p in patterns)
        types = [_resolve(p, bindings, e.type) for p, e in zip(wanted, bound, strict=True)]
        return bound, types, _resolve(result, bindings, t.UNKNOWN)


@lru_cache(maxsize=4096)
def _match_types(function: Function, types: tuple[t.Type, ...]) -> Match | None:
    return function._match([Constant(None, of) for of in types])


def _words(text: str) -> Iterator[str]:
    return iter(re.findall(r"\w+\(?|\)", text))


def _read_pattern(words: Iterator[str], first: str = "") -> t.Type:
    word = first or next(words)
    if not word.endswith("("):
        return _SYNONYMS.get(word, t.Type(word))
    members = tuple(_read_pattern(words, member) for member in iter(words.__next__, ")"))
    return t.Type(word[:-1], members=members)


def _is_variable(pattern: t.Type) -> bool:
    return len(pattern.name) == 1 or pattern.name in _FAMILIES


def _unify(pattern: t.Type, actual: t.Type, bindings: Bindings) -> bool:
    if pattern.name == "function":
        return False
    if pattern.name == "any" or actual == t.UNKNOWN:
        return True
    if _is_variable(pattern):
        if pattern.name in _FAMILIES and not _FAMILIES[pattern.name][0](actual):
            return False
        if common := common_type(bindings.get(pattern.name, t.UNKNOWN), actual):
            bindings[pattern.name] = common
        return common is not None
    if not pattern.members:
        return can_coerce(actual, pattern)
    if (pattern.name, len(pattern.members)) != (actual.name, len(actual.members)):
        return False
    return all(_unify(p, a, bindings) for p, a in zip(pattern.members, actual.members, strict=True))


def _resolve(pattern: t.Type, bindings: Bindings, actual: t.Type) -> t.Type:
    if pattern.name == "any":
        return actual
    if _is_variable(pattern):
        default = _FAMILIES[pattern.name][1] if pattern.name in _FAMILIES else t.UNKNOWN
        return bindings.get(pattern.name, default)
    if not pattern.members:
        return pattern
    actuals = actual.members or (t.UNKNOWN,) * len(pattern.members)
    members = (_resolve(p, bindings, a) for p, a in zip(pattern.members, actuals, strict=True))
    return pattern._replace(members=tuple(members), labels=actual.labels)


def _close(function: OpenLambda, pattern: t.Type, bindings: Bindings) -> Lambda | None:
    # The body may widen a type that a parameter has too, as that of `reduce` does its state.
    for _ in range(2):
        types = tuple(_resolve(p, bindings, t.UNKNOWN) for p in pattern.members[:-1])
        closed = function.bind(types)
        if not _unify(pattern.members[-1], closed.type, bindings):
            return None
        if types == tuple(_resolve(p, bindings, t.UNKNOWN) for p in pattern.members[:-1]):
            return closed
    return None
