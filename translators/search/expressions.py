"""Expressions, translated among the fields of a relation."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from opsql.errors import unknown_name
from opsql.translators.search import nodes
from opsql.translators.search.context import SearchContext
from opsql.translators.search.conversions import convert
from opsql.translators.search.functions import call_function
from opsql.translators.search.nodes import MistakeError, Node, Pipeline
from opsql.translators.search.operators import OPERATORS, comparable, truth
from opsql.translators.search.relation import Relation
from opsql.translators.search.select import MAX_SQL_CHARACTERS
from opsql.translators.search.values import (
    INTEGER,
    INTERVAL,
    Binding,
    Value,
    array_of,
    condition,
    identifier,
    literal,
)


def member(of: Value, name: str) -> Value | None:
    """A member of an object, or that member of each object in an array."""
    if of.type.element:
        each = member(Value("_each", of.type.element), name)
        return each and Value(f"transform({of.sql}, _each -> {each.sql})", array_of(each.type))
    for key, inner in of.type.members:
        value = Value(f"{of}.{identifier(key)}", inner)
        if name == key:
            return value
        if name.startswith(f"{key}.") and (found := member(value, name[len(key) + 1 :])):
            return found
    return None


def find_field(relation: Relation, name: str) -> Value | None:
    if name in relation.values:
        return relation.values[name]
    for dot in (place for place, char in enumerate(name) if char == "."):
        prefix, rest = name[:dot], name[dot + 1 :]
        if prefix in relation.values and (found := member(relation.values[prefix], rest)):
            return found
        if prefix in relation.aliases and (found := find_field(relation, rest)):
            return found
    return None


def _find_outwards(relation: Relation, name: str) -> Value | None:
    """Only expressions see the fields of the searches around: `fields x` must be the inner x."""
    outer = relation.surroundings.outer
    return find_field(relation, name) or (_find_outwards(outer, name) if outer else None)


def missing_field(relation: Relation, name: nodes.Name) -> Value:
    """Null where that is allowed, and otherwise a mistake."""
    known = (field for field in relation.values if not field.startswith("_value"))
    reason = unknown_name("field", name.text, known)
    if relation.open_ended:
        relation.job.warnings.append(f"{reason.partition(';')[0]} is null: no row has it")
    elif not relation.context.missing_fields_are_null:
        raise MistakeError(reason, name.at)
    return literal(None)


def field_value(relation: Relation, name: nodes.Name) -> Value:
    return find_field(relation, name.text) or missing_field(relation, name)


def uncorrelated(relation: Relation) -> Fields:
    """A scope without the fields of the searches around."""
    return Fields(replace(relation, surroundings=replace(relation.surroundings, outer=None)))


def prepared(relation: Relation, *expressions: Node) -> Relation:
    """The relation in a form in which these expressions, and their subsearches, can name fields."""
    if "[" in relation.job.text:
        found = (node for expression in expressions for node in nodes.walk(expression))
        if any(isinstance(node, Pipeline) for node in found):
            return relation.qualified()
    return relation.reusable()


def subsearch(relation: Relation, pipeline: Pipeline, columns: int | None = None) -> Relation:
    inner = relation.job.run(pipeline, replace(relation.surroundings, outer=relation))
    if columns is not None and len(inner.shown) != columns:
        wanted = "one field" if columns == 1 else f"{columns} fields"
        raise MistakeError(f"the subsearch must give {wanted}, not {len(inner.shown)}", pipeline.at)
    return inner


def exists(inner: Relation) -> Value:
    return condition(f"EXISTS ({inner.sql(ordered=False)})", Binding.ATOM)


def scalar(inner: Relation) -> Value:
    return Value(f"({inner.sql(ordered=False)})", inner.values[inner.shown[0]].type)


def within(tested: list[Value], inner: Relation) -> Value:
    inner = inner.reusable()
    pairs = [
        comparable([value, inner.values[name]], inner.context)
        for value, name in zip(tested, inner.shown, strict=True)
    ]
    inner = inner.assign({name: pair[1] for name, pair in zip(inner.shown, pairs, strict=True)})
    left = ", ".join(str(pair[0]) for pair in pairs)
    return condition(f"{left if len(pairs) == 1 else f'({left})'} IN ({inner.sql(ordered=False)})")


@dataclass(frozen=True)
class Fields:
    """The scope of an expression: a relation's fields, under any names that lambdas have bound."""

    relation: Relation
    bound: Mapping[str, Value] = field(default_factory=dict)

    @property
    def context(self) -> SearchContext:
        return self.relation.context

    def binding(self, names: Mapping[str, Value]) -> Fields:
        return Fields(self.relation, {**self.bound, **names})

    def value(self, node: Node) -> Value:
        try:
            value = self._translate(node)
        except MistakeError as mistake:
            raise mistake.located(node.at) from None
        if len(value.sql) > MAX_SQL_CHARACTERS // 4:
            raise MistakeError("this expression is too large", node.at)
        return value

    def value_or_null(self, node: Node) -> Value:
        if isinstance(node, nodes.Name):
            return self._find(node.text) or literal(None)
        return self.value(node)

    def condition(self, node: Node) -> Value:
        try:
            return truth(self.value(node))
        except MistakeError as mistake:
            raise mistake.located(node.at) from None

    def _find(self, name: str) -> Value | None:
        first, _, rest = name.partition(".")
        if first in self.bound:
            return member(self.bound[first], rest) if rest else self.bound[first]
        return self.bound.get(name) or _find_outwards(self.relation, name)

    def _translate(self, node: Node) -> Value:
        match node:
            case nodes.Name():
                return self._find(node.text) or missing_field(self.relation, node)
            case nodes.Text(text=constant) | nodes.Constant(value=constant):
                return literal(constant)
            case nodes.Operation():
                return self._operation(node)
            case nodes.Call():
                return call_function(node, self)
            case nodes.Parameter() if node.at in self.relation.job.parameters:
                return self.relation.job.parameter(node.at)
            case nodes.Parameter():
                raise MistakeError("no value was given for this parameter")
            case nodes.Duration(written=written) if written[:-1].isdigit():
                if number := {"d": float, "f": float, "l": int}.get(written[-1].lower()):
                    return literal(number(written[:-1]))
            case nodes.Interval():
                return self._interval(node)
            case Pipeline():
                return scalar(subsearch(self.relation, node, columns=1))
        raise MistakeError("expected a value")

    def _interval(self, node: nodes.Interval) -> Value:
        amount = convert(self.value(node.amount), INTEGER, self.context)
        unit = node.unit.text.lower().removesuffix("s")
        return Value("NULL", INTERVAL, constant=(amount, unit))

    def _operation(self, node: nodes.Operation) -> Value:
        first, last = node.operands[0], node.operands[-1]
        if isinstance(last, Pipeline) and node.operator == "exists":
            return exists(subsearch(self.relation, last))
        if isinstance(last, Pipeline) and node.operator == "in":
            tested = first.items if isinstance(first, nodes.Group) else [first]
            inner = subsearch(self.relation, last, columns=len(tested))
            return within([self.value(item) for item in tested], inner)
        evaluate = self.value_or_null if node.operator == "is null" else self.value
        return OPERATORS[node.operator](list(map(evaluate, node.operands)), self.context)
