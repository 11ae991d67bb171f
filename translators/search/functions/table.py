"""The shape of the function table, and how a call finds and fills its row."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

from opsql.translators.search import nodes
from opsql.translators.search.context import SearchContext
from opsql.translators.search.conversions import as_number, convert, local
from opsql.translators.search.nodes import MistakeError
from opsql.translators.search.operators import OPERATORS
from opsql.translators.search.scope import Scope
from opsql.translators.search.values import (
    DATE,
    INTERVAL,
    NULL,
    NUMBERS,
    TIME,
    TIMESTAMP,
    Binding,
    Type,
    Value,
    array_of,
    literal,
)

_PLACE = re.compile(r"(?P<before>(?:\(|, )?)\{(?P<index>\d+)\}(?=(?P<after>[,)]| AS )?)")
_STRUCTURE = re.compile(r"'[^']*'|[()\[\] ]")
_LONGEST_REPEATED = 120


class Accepts(Enum):
    """A parameter that is not of one type."""

    ANY = "any"
    NUMBER = "number"
    """An integer stays one; text is read as a double."""
    ARRAY = "array"
    """Any other value stands for an array of itself."""
    DAY = "date or timestamp"
    CLOCK = "time or timestamp"
    MAYBE_MISSING = "field"
    """A field that no table has is null here, not an error."""
    SYNTAX = "syntax"
    """Not evaluated: the builder reads it with `Call.word`, `Call.apply` or `Call.nodes`."""


_KEPT = {Accepts.NUMBER: NUMBERS, Accepts.DAY: (TIMESTAMP, DATE), Accepts.CLOCK: (TIME, TIMESTAMP)}
"""The types that each takes as they are. Others are converted to the first."""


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

    def mistake(self, index: int, reason: str) -> MistakeError:
        return MistakeError(reason, self.nodes[index].at)

    def word(self, index: int, choices: Collection[str]) -> str:
        """One of these words, bare or quoted, in lower case."""
        node = self.nodes[index]
        if not isinstance(node, nodes.Name | nodes.Text) or node.text.lower() not in choices:
            raise self.mistake(index, f"expected one of {', '.join(choices)}")
        return node.text.lower()

    def constant(self, index: int) -> Any:
        if self.values[index].constant is None:
            raise self.mistake(index, f"{self.name} needs a constant here")
        return self.values[index].constant

    def variable(self, stem: str, of: Type) -> Value:
        """A lambda's parameter, with a name that neither a field nor another call has."""
        return Value(f"_{stem}{self.nodes[0].at}", of)

    def arity(self, index: int) -> int:
        node = self.nodes[index]
        return len(node.parameters) if isinstance(node, nodes.Lambda) else 0

    def apply(self, index: int, *arguments: Value) -> Value:
        """The body of a lambda, with its parameters standing for the first of these values."""
        node = self.nodes[index]
        if not isinstance(node, nodes.Lambda) or len(node.parameters) > len(arguments):
            wanted = "x -> x > 0" if len(arguments) == 1 else "(a, b) -> a + b"
            raise self.mistake(index, f"expected a function such as {wanted}")
        bound = dict(zip(node.parameters, arguments, strict=False))
        return self.scope.binding(bound).value(node.body)


Builder = Callable[[Call], Value]


@dataclass(frozen=True)
class Function:
    """One form of a function. Of several rows with one name, the closest fit is used."""

    names: str
    """The name, then any aliases, with spaces between."""
    parameters: tuple[Type | Accepts, ...]
    returns: Type | None
    """None means the type of the first argument, or whatever the builder says."""
    sql: str | Builder
    """A Trino template with {0}, {1} for the arguments, or a builder."""
    doc: str
    example: str
    """`expression → result`, for the reference page and its test."""
    variadic: bool = False
    """The last parameter may repeat."""
    defaults: tuple[object, ...] = ()
    """For the last parameters, which may be left out."""

    def parameters_for(self, count: int) -> tuple[Type | Accepts, ...] | None:
        extra = count - len(self.parameters)
        if extra < -len(self.defaults) or (extra > 0 and not self.variadic):
            return None
        return self.parameters + self.parameters[-1:] * extra


def operator(symbol: str) -> Builder:
    return lambda call: OPERATORS[symbol](call.values, call.context)


def by_name(rows: Iterable[Function]) -> dict[str, list[Function]]:
    table: dict[str, list[Function]] = {}
    for row in rows:
        for name in row.names.split():
            table.setdefault(name, []).append(row)
    return table


def fill(template: str, returns: Type, *values: Value) -> Value:
    """The template with its arguments in place, parenthesised only where they need it.

    A long or random argument that the template repeats is computed once, so that nested calls do
    not multiply the size of the SQL.
    """
    for index, value in enumerate(values):
        costly = len(value.sql) > _LONGEST_REPEATED or "random()" in value.sql
        if costly and template.count(f"{{{index}}}") > 1:
            once = Value(f"_once{index}", value.type)
            body = fill(template, returns, *values[:index], once, *values[index + 1 :])
            # A lambda may not hold a subquery.
            if "(SELECT " not in body.sql and "(WITH " not in body.sql:
                return Value(f"transform(repeat({value.sql}, 1), {once} -> {body.sql})[1]", returns)

    def argument(place: re.Match[str]) -> str:
        value = values[int(place["index"])]
        return place["before"] + (value.sql if place["before"] and place["after"] else str(value))

    return Value(_PLACE.sub(argument, template), returns, _binding_of(template))


def _binding_of(template: str) -> Binding:
    """An operator shows as a space outside all brackets."""
    depth = 0
    for piece in _STRUCTURE.findall(template):
        depth += (piece in "([") - (piece in ")]")
        if piece == " " and not depth:
            return Binding.OR
    return Binding.ATOM


def listed(values: Iterable[Value]) -> str:
    return ", ".join(value.sql for value in values)


def apply(rows: Sequence[Function], node: nodes.Call, scope: Scope) -> Value:
    count = len(node.arguments)
    forms = [(row, wanted) for row in rows if (wanted := row.parameters_for(count)) is not None]
    if not forms:
        raise MistakeError(f"{node.name} takes {_counts(rows)}, not {count}")
    given = [_evaluate(*pair, scope) for pair in zip(node.arguments, forms[0][1], strict=False)]
    row, wanted = max(forms, key=lambda form: sum(map(_fits, given, form[1], strict=False)))
    values = []
    for argument, value, parameter in zip(node.arguments, given, wanted, strict=False):
        try:
            values.append(converted(value, parameter, scope.context))
        except MistakeError as mistake:
            raise mistake.located(argument.at) from None
    values += map(literal, row.defaults[len(row.defaults) - len(wanted) + count :])
    if isinstance(row.sql, str):
        return fill(row.sql, row.returns or values[0].type, *values)
    return row.sql(Call(node.name, values, node.arguments, scope))


def _counts(rows: Sequence[Function]) -> str:
    counts = {
        f"{len(row.parameters) - left_out}{' or more' * row.variadic}"
        for row in rows
        for left_out in range(len(row.defaults) + 1)
    }
    return f"{' or '.join(sorted(counts))} argument{'s' * (counts != {'1'})}"


def _evaluate(node: nodes.Node, parameter: Type | Accepts, scope: Scope) -> Value:
    if parameter is Accepts.SYNTAX:
        return Value("NULL", NULL)
    return scope.value_or_null(node) if parameter is Accepts.MAYBE_MISSING else scope.value(node)


def _fits(value: Value, parameter: Type | Accepts) -> bool:
    if isinstance(parameter, Type):
        return value.type == parameter
    return parameter not in _KEPT or value.type in _KEPT[parameter]


def converted(value: Value, parameter: Type | Accepts, context: SearchContext) -> Value:
    if value.type == INTERVAL and parameter != INTERVAL:
        raise MistakeError("an interval can only be added to a time")
    if isinstance(parameter, Type):
        return local(convert(value, parameter, context), context)
    if parameter is Accepts.NUMBER:
        return as_number(value, context)
    if parameter is Accepts.ARRAY:
        return as_array(value)
    if not _fits(value, parameter):
        value = convert(value, _KEPT[parameter][0], context)
    return local(value, context)


def as_array(value: Value) -> Value:
    """A source may give one value where another row has several."""
    if value.type.element:
        return value
    if value.constant is not None:
        return Value(f"ARRAY[{value.sql}]", array_of(value.type))
    return fill("IF({0} IS NOT NULL, ARRAY[{0}])", array_of(value.type), value)
