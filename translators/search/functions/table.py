"""The shape of the function table, and how a call finds and fills its row."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum

from opsql.translators.search import nodes
from opsql.translators.search.context import SearchContext
from opsql.translators.search.conversions import as_number, convert, described
from opsql.translators.search.nodes import MistakeError
from opsql.translators.search.scope import Scope
from opsql.translators.search.values import NULL, NUMBERS, Binding, Type, Value

_PLACE = re.compile(r"(?P<before>(?:\(|, )?)\{(?P<index>\d+)\}(?=(?P<after>[,)]| AS )?)")
_ONE_CALL = re.compile(r"\w+\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)")


class Accepts(Enum):
    """A parameter that is not of one type."""

    ANY = "any"
    NUMBER = "number"
    """An integer stays one; text is read as a double."""
    ARRAY = "array"
    MAYBE_MISSING = "any or missing"
    """A field that no table has is null here, not an error."""
    SYNTAX = "syntax"
    """Not evaluated: the builder reads it with `Call.word`, `Call.apply` or `Call.nodes`."""


@dataclass(frozen=True)
class Call:
    """What a builder is given. It reports bad input by raising MistakeError."""

    name: str
    values: Sequence[Value]
    """Converted to the parameters' types. A SYNTAX argument is null here."""
    nodes: Sequence[nodes.Node]
    scope: Scope

    @property
    def context(self) -> SearchContext:
        return self.scope.context

    def word(self, index: int) -> str:
        """A bare word such as DAY, in upper case."""
        node = self.nodes[index]
        if not isinstance(node, nodes.Name | nodes.Text):
            raise MistakeError("expected a word", node.at)
        return node.text.upper()

    def constant(self, index: int) -> object:
        if self.values[index].constant is None:
            raise MistakeError(f"{self.name} needs a constant here", self.nodes[index].at)
        return self.values[index].constant

    def apply(self, index: int, *arguments: Value) -> Value:
        """The body of a lambda, with its parameters standing for the first of these values."""
        node = self.nodes[index]
        if not isinstance(node, nodes.Lambda) or len(node.parameters) > len(arguments):
            raise MistakeError("expected a function such as x -> x + 1", node.at)
        return self.scope.binding(dict(zip(node.parameters, arguments, strict=False))).value(
            node.body
        )


@dataclass(frozen=True)
class Function:
    """One form of a function. Of several rows with one name, the closest fit is used."""

    names: str
    """The name, then any aliases, with spaces between."""
    parameters: tuple[Type | Accepts, ...]
    returns: Type | None
    """None means the type of the first argument, or whatever the builder says."""
    sql: str | Callable[[Call], Value]
    """A Trino template with {0}, {1} for the arguments, or a builder."""
    doc: str
    variadic: bool = False
    """The last parameter may repeat."""

    def parameters_for(self, count: int) -> tuple[Type | Accepts, ...] | None:
        extra = count - len(self.parameters)
        if extra and not (extra > 0 and self.variadic):
            return None
        return self.parameters + self.parameters[-1:] * extra


def by_name(rows: Iterable[Function]) -> dict[str, list[Function]]:
    table: dict[str, list[Function]] = {}
    for row in rows:
        for name in row.names.split():
            table.setdefault(name, []).append(row)
    return table


def fill(template: str, values: Sequence[Value], returns: Type) -> Value:
    """The template with its arguments in place, parenthesised only where they need it."""

    def argument(place: re.Match[str]) -> str:
        value = values[int(place["index"])]
        return place["before"] + (value.sql if place["before"] and place["after"] else str(value))

    binding = Binding.ATOM if _ONE_CALL.fullmatch(template) else Binding.OR
    return Value(_PLACE.sub(argument, template), returns, binding)


def apply(rows: Sequence[Function], node: nodes.Call, scope: Scope) -> Value:
    count = len(node.arguments)
    forms = [(row, wanted) for row in rows if (wanted := row.parameters_for(count)) is not None]
    if not forms:
        counts = sorted({f"{len(row.parameters)}{' or more' * row.variadic}" for row in rows})
        raise MistakeError(f"{node.name} takes {' or '.join(counts)} arguments, not {count}")
    given = [_evaluate(*pair, scope) for pair in zip(node.arguments, forms[0][1], strict=True)]
    row, wanted = max(forms, key=lambda form: sum(map(_fits, given, form[1])))
    values = []
    for argument, value, parameter in zip(node.arguments, given, wanted, strict=True):
        try:
            values.append(_converted(value, parameter, scope.context))
        except MistakeError as mistake:
            raise mistake.located(argument.at) from None
    if isinstance(row.sql, str):
        return fill(row.sql, values, row.returns or values[0].type)
    return row.sql(Call(node.name, values, node.arguments, scope))


def _evaluate(node: nodes.Node, parameter: Type | Accepts, scope: Scope) -> Value:
    if parameter is Accepts.SYNTAX:
        return Value("NULL", NULL)
    return scope.value_or_null(node) if parameter is Accepts.MAYBE_MISSING else scope.value(node)


def _fits(value: Value, parameter: Type | Accepts) -> bool:
    if parameter is Accepts.NUMBER:
        return value.type in NUMBERS
    if parameter is Accepts.ARRAY:
        return value.type.element is not None
    return isinstance(parameter, Accepts) or value.type == parameter


def _converted(value: Value, parameter: Type | Accepts, context: SearchContext) -> Value:
    if isinstance(parameter, Type):
        return convert(value, parameter, context)
    if parameter is Accepts.NUMBER:
        return as_number(value, context)
    if not _fits(value, parameter):
        raise MistakeError(f"expected an array, not {described(value.type)}")
    return value
