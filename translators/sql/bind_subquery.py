"""Subqueries that stand in expressions."""

from typing import TYPE_CHECKING

from sqlglot import exp

from opsql.errors import ProgrammingError
from opsql.translators.sql import plan as p
from opsql.translators.sql import types as t
from opsql.translators.sql.coercion import unify
from opsql.translators.sql.context import Surroundings
from opsql.translators.sql.functions.rows import member

if TYPE_CHECKING:
    from opsql.translators.sql.bind_expression import Place


def as_columns(plan: p.Plan, values: list[p.Expression]) -> tuple[p.Plan, tuple[p.Column, ...]]:
    """The plan with a column for each value."""
    columns = tuple(v if isinstance(v, p.Column) else p.Column("", v.type) for v in values)
    items = tuple((c, v) for c, v in zip(columns, values, strict=True) if c is not v)
    return p.Compute(plan, items) if items else plan, columns


def _rows(place: Place, node: exp.Expr) -> tuple[p.Plan, p.Expression]:
    """The subquery with one value for each row: several columns make a row."""
    if place.lambda_depth:
        raise ProgrammingError("a lambda cannot hold a subquery")
    bound = place.binder.query(node, Surroundings(place.scope, place.ctes))
    values = [value for _, value in bound.outputs]
    return bound.plan, values[0] if len(values) == 1 else place.binder.build.call("row", *values)


def scalar(place: Place, node: exp.Expr) -> p.Expression:
    plan, value = _rows(place, node)
    return p.Subquery("scalar", *as_columns(plan, [value]), value.type)


def exists(place: Place, node: exp.Exists) -> p.Expression:
    return p.Subquery("exists", _rows(place, node.this)[0], (), t.BOOLEAN)


def membership(place: Place, operand: exp.Expr, query: exp.Expr) -> p.Expression:
    build, wanted = place.binder.build, place.bind(operand)
    plan, value = _rows(place, query)
    common = unify((wanted.type, value.type), "a value and the subquery of its IN")
    sides = [[build.cast(side, common)] for side in (wanted, value)]
    if common.name == "row":
        sides = [[member(row, index) for index in range(len(common.members))] for [row] in sides]
    return p.Subquery("in", *as_columns(plan, sides[1]), t.BOOLEAN, tuple(sides[0]))


def quantified(place: Place, operator: str, operand: exp.Expr, node: exp.Expr) -> p.Expression:
    """`x > ALL (...)` and its kin, from the least and greatest value and whether one is null."""
    build, every = place.binder.build, isinstance(node, exp.All)
    if operator == ("<>" if every else "="):
        found = membership(place, operand, node.this)
        return build.call("not", found) if every else found
    plan, value = _rows(place, node.this)
    aggregates = [build.aggregate(name, value) for name in ("min", "max", "count")]
    aggregates.append(build.aggregate("count"))
    columns = [p.Column("", aggregate.call.type) for aggregate in aggregates]
    least, greatest, known, rows = columns
    join = "and" if every else "or"
    neutral = p.Constant(every, t.BOOLEAN)
    no_nulls = build.call("if", build.call("=", known, rows), neutral)
    verdict = build.once(
        place.bind(operand),
        lambda left: build.call(
            join, build.call(operator, left, least), build.call(operator, left, greatest), no_nulls
        ),
    )
    verdict = build.call("if", build.call("=", rows, p.Constant(0, t.BIGINT)), neutral, verdict)
    summary = p.Aggregate(plan, (), tuple(zip(columns, aggregates, strict=True)))
    return p.Subquery("scalar", *as_columns(summary, [verdict]), t.BOOLEAN)
