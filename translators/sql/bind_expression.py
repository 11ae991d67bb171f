"""Turns sqlglot's expressions into typed ones."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from sqlglot import exp

from opsql.errors import NotSupportedError, ProgrammingError
from opsql.translators.sql import bind_call, bind_subquery, literals
from opsql.translators.sql import plan as p
from opsql.translators.sql import types as t
from opsql.translators.sql.casts import limited_text, try_cast
from opsql.translators.sql.context import Binder, Definition, allow_only, refuse
from opsql.translators.sql.functions.rows import member
from opsql.translators.sql.moments import read_timestamp
from opsql.translators.sql.scope import Relation, Scope, descend
from opsql.translators.sql.signatures import OpenLambda


@dataclass
class Collected:
    """The aggregates and window functions of one SELECT. A column stands in for each."""

    source: Scope
    named_windows: dict[str, exp.Window]
    aggregates: dict[p.Aggregation, p.Column] = field(default_factory=dict)
    windows: dict[p.Over, p.Column] = field(default_factory=dict)
    mentions: dict[p.Expression, exp.Expr] = field(default_factory=dict)
    """Where each column is first named outside an aggregate."""


@dataclass(frozen=True)
class Place:
    """Where an expression stands, which decides what it may name and call."""

    binder: Binder
    scope: Scope
    ctes: dict[str, Definition]
    clause: str
    collected: Collected | None = None
    """None where aggregates and window functions are not allowed."""
    allows_windows: bool = False
    lambda_depth: int = 0

    def bind(self, node: exp.Expr) -> p.Expression:
        self.binder.count(1)
        try:
            return _HANDLERS.get(type(node), bind_call.bind_call)(self, node)
        except (ProgrammingError, NotSupportedError) as error:
            raise self.binder.locate(error, node) from None

    def condition(self, node: exp.Expr) -> p.Expression:
        bound = self.bind(node)
        if bound.type not in (t.BOOLEAN, t.UNKNOWN):
            self.binder.fail(f"a condition must be true or false, not {bound.type}", node)
        return self.binder.build.cast(bound, t.BOOLEAN)

    def call(self, name: str, *nodes: exp.Expr) -> p.Expression:
        arguments = (self._lambda(n) if isinstance(n, exp.Lambda) else self.bind(n) for n in nodes)
        return self.binder.build.call(name, *arguments)

    def _lambda(self, node: exp.Lambda) -> OpenLambda:
        def close(types: tuple[t.Type, ...]) -> p.Lambda:
            shared = self.binder.lambda_parameters
            columns = tuple(
                shared.setdefault((name.name, of, self.lambda_depth), p.Column(name.name, of))
                for name, of in zip(node.expressions, types, strict=True)
            )
            scope = Scope([Relation((), [(c.name, c) for c in columns])], self.scope)
            inside = Place(self.binder, scope, self.ctes, "a lambda")
            return p.Lambda(
                columns, replace(inside, lambda_depth=self.lambda_depth + 1).bind(node.this)
            )

        return OpenLambda(len(node.expressions), close)


def name_parts(node: exp.Expr) -> list[str] | None:
    """The parts of a dotted name, or None for any other expression."""
    if isinstance(node, exp.Identifier):
        return [node.name]
    if isinstance(node, exp.Column) and not node.is_star:
        return [part.name for part in node.parts]
    if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Identifier):
        head = name_parts(node.this)
        return head and [*head, node.expression.name]
    return None


def _name(place: Place, node: exp.Expr) -> p.Expression:
    if parts := name_parts(node):
        try:
            value = place.scope.resolve(parts)
        except ProgrammingError as error:
            is_quoted = isinstance(node.this, exp.Identifier) and node.this.quoted
            if is_quoted and str(error).endswith("'"):
                raise ProgrammingError(f"{error}; a string takes single quotes") from None
            raise
        if place.collected:
            place.collected.mentions.setdefault(value, node)
        return value
    if not isinstance(node.expression, exp.Identifier):
        refuse(node)
    row = place.bind(node.this)
    if found := descend(row, node.expression.name):
        return found
    raise ProgrammingError(f"{row.type} has no field '{node.expression.name}'")


def _literal(_: Place, node: exp.Literal) -> p.Expression:
    return p.Constant(node.this, t.VARCHAR) if node.is_string else literals.number(node.this)


def _bytes(_: Place, node: exp.HexString) -> p.Expression:
    if len(node.name) % 2:
        raise ProgrammingError("a binary literal needs an even number of digits")
    return p.Constant(bytes.fromhex(node.name), t.VARBINARY)


def _negation(place: Place, node: exp.Neg) -> p.Expression:
    if isinstance(node.this, exp.Literal) and node.this.name.isdigit() and not node.this.is_string:
        return literals.number("-" + node.this.name)
    return place.call("-", node.this)


def _parameter(place: Place, node: exp.Placeholder) -> p.Expression:
    values, position = place.binder.context.parameters, node.meta.get("position", -1)
    if not 0 <= position < len(values):
        raise ProgrammingError("no value was given for this parameter")
    return literals.parameter(values[position], place.binder.build)


def _connective(place: Place, node: exp.Connector) -> p.Expression:
    operands, pending = [], [node]
    while pending:
        part = pending.pop()
        if type(part) is type(node):
            pending += [part.expression, part.this]
        else:
            operands.append(place.condition(part))
    return place.binder.build.call(node.key, *operands)


def _negated(place: Place, node: exp.Expr, result: p.Expression) -> p.Expression:
    return place.binder.build.call("not", result) if node.args.get("negate") else result


def _is(place: Place, node: exp.Is) -> p.Expression:
    if isinstance(node.expression, exp.Null):
        return _negated(place, node, place.call("is_null", node.this))
    return _negated(place, node, place.call("is not distinct from", node.this, node.expression))


def _like(place: Place, node: exp.Expr) -> p.Expression:
    like, escape = (node.this, [node.expression]) if isinstance(node, exp.Escape) else (node, [])
    if not isinstance(like, exp.Like):
        refuse(node)
    return _negated(place, like, place.call("like", like.this, like.expression, *escape))


def _between(place: Place, node: exp.Between) -> p.Expression:
    allow_only(node, "this", "low", "high")
    return place.call("between", node.this, node.args["low"], node.args["high"])


def _in(place: Place, node: exp.In) -> p.Expression:
    allow_only(node, "this", "expressions", "query")
    if query := node.args.get("query"):
        return bind_subquery.membership(place, node.this, query)
    return place.call("in", node.this, *node.expressions)


def _binary(place: Place, node: exp.Binary) -> p.Expression:
    name = _OPERATORS[type(node)]
    if isinstance(node.expression, exp.All | exp.Any):
        return bind_subquery.quantified(place, name, node.this, node.expression)
    return place.call(name, node.this, node.expression)


def _case(place: Place, node: exp.Case) -> p.Expression:
    build = place.binder.build

    def choose(test: Callable[[exp.Expr], p.Expression]) -> p.Expression:
        branches = ((test(b.this), place.bind(b.args["true"])) for b in node.args["ifs"])
        arguments = [argument for branch in branches for argument in branch]
        return build.call("case", *arguments, place.bind(node.args.get("default") or exp.Null()))

    if not node.this:
        return choose(place.condition)
    return build.once(
        place.bind(node.this),
        lambda operand: choose(lambda value: build.call("=", operand, place.bind(value))),
    )


def _cast(place: Place, node: exp.Cast) -> p.Expression:
    allow_only(node, "this", "to", "safe")
    build = place.binder.build
    if node.meta.get("is_literal"):
        return literals.typed_literal(node.this.name, t.Type(node.to.this.name.lower()))
    value, to = place.bind(node.this), literals.sql_type(node.to, build.zone)
    if to == t.VARCHAR and node.to.expressions:
        limited = limited_text(value, literals.sizes_of(node.to)[0], build.zone)
        return build.call("try", limited) if isinstance(node, exp.TryCast) else limited
    if to.zone:
        # The value keeps a zone that it has, or that its text names.
        is_text = isinstance(value, p.Constant) and isinstance(value.value, str)
        named = is_text and isinstance(value, p.Constant) and read_timestamp(value.value)
        to = to._replace(zone=(named or value).type.zone or to.zone)
    return (
        try_cast(value, to, build.zone) if isinstance(node, exp.TryCast) else build.cast(value, to)
    )


def _subscript(place: Place, node: exp.Bracket) -> p.Expression:
    if len(node.expressions) != 1:
        refuse(node)
    value, index = place.bind(node.this), place.bind(node.expressions[0])
    if value.type.name != "row":
        return place.binder.build.call("[]", value, index)
    count = len(value.type.members)
    if not isinstance(index, p.Constant) or index.value not in range(1, count + 1):
        raise ProgrammingError(f"this row's subscript must be a constant from 1 to {count}")
    return member(value, int(index.value) - 1)


_OPERATORS: dict[type[exp.Expr], str] = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.NullSafeEQ: "is not distinct from",
    exp.NullSafeNEQ: "is distinct from",
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.Mod: "%",
    exp.DPipe: "concat",
}
_HANDLERS: dict[type[exp.Expr], Callable[[Place, Any], p.Expression]] = {
    **dict.fromkeys(_OPERATORS, _binary),
    **dict.fromkeys((exp.Column, exp.Dot, exp.Identifier), _name),
    **dict.fromkeys((exp.And, exp.Or), _connective),
    **dict.fromkeys((exp.Like, exp.Escape), _like),
    **dict.fromkeys((exp.Cast, exp.TryCast), _cast),
    **dict.fromkeys((exp.Subquery, exp.Select, exp.Union, exp.Values), bind_subquery.scalar),
    exp.Exists: bind_subquery.exists,
    exp.Literal: _literal,
    exp.Null: lambda _, __: p.Constant(None, t.UNKNOWN),
    exp.Boolean: lambda _, node: p.Constant(node.this, t.BOOLEAN),
    exp.HexString: _bytes,
    exp.UnicodeString: lambda _, node: literals.unicode_string(node),
    exp.Interval: lambda _, node: literals.interval(node),
    exp.Placeholder: _parameter,
    exp.Paren: lambda place, node: place.bind(node.this),
    exp.Not: lambda place, node: place.binder.build.call("not", place.condition(node.this)),
    exp.Neg: _negation,
    exp.Is: _is,
    exp.Between: _between,
    exp.In: _in,
    exp.Case: _case,
    exp.Bracket: _subscript,
}
