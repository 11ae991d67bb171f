"""Repeats a grouping or a limit in each branch of a UNION ALL, where its source can take it."""

from collections.abc import Mapping
from dataclasses import replace

from opsql.engine.planner.comparisons import without_widening
from opsql.engine.planner.groupings import (
    BLIND_TO_REPEATS,
    PARTS,
    WHOLE,
    Function,
    Partial,
    merge_partials,
)
from opsql.translators.sql import aggregate, call, cast
from opsql.translators.sql import plan as p
from opsql.translators.sql.types import BIGINT, DOUBLE
from opsql.translators.sql.walk import (
    expressions_of,
    is_repeatable,
    map_expressions,
    map_inputs,
    substitute,
)

_Branch = tuple[p.Plan, tuple[p.Expression, ...]]


def push_into_unions(plan: p.Plan) -> p.Plan:
    plan = map_inputs(plan, push_into_unions)
    match plan:
        case p.Aggregate(p.SetOperation("union", False) as union):
            return _group_branches(plan, union) or plan
        case p.Limit(source, int(count), offset):
            return replace(plan, input=_cut_branches(source, (), count + offset))
        case p.SetOperation("union", False):
            return _flattened(plan)
    return plan


def _flattened(union: p.SetOperation) -> p.SetOperation:
    branches: list[_Branch] = []
    for source, values in union.branches:
        match source:
            case p.SetOperation("union", False) if all(
                map(is_repeatable, [*values, *expressions_of(source)])
            ):
                for inner, given in source.branches:
                    own = dict(zip(source.columns, given, strict=True))
                    branches.append((inner, tuple(substitute(value, own) for value in values)))
            case _:
                branches.append((source, values))
    return replace(union, branches=tuple(branches))


def in_branch(union: p.SetOperation, branch: _Branch) -> dict[p.Column, p.Expression]:
    """Each of the union's columns in the branch's terms, with its constants in plain view."""
    source, values = branch
    formulas = dict(source.items) if isinstance(source, p.Compute) else {}

    def shown(value: p.Expression) -> p.Expression:
        match value:
            case p.Column() if isinstance(formula := formulas.get(value), p.Constant):
                return formula
            case p.Call("cast", (inner,), to) if isinstance(constant := shown(inner), p.Constant):
                return (
                    p.Constant(None, to)
                    if constant.value is None
                    else replace(value, arguments=(constant,))
                )
        return value

    return dict(zip(union.columns, map(shown, values), strict=True))


def _is_constant(value: p.Expression) -> bool:
    return isinstance(without_widening(value), p.Constant)


def _cut_branches(plan: p.Plan, order: tuple[p.Ordering, ...], count: int) -> p.Plan:
    """The first rows of the whole are among the first rows of each branch."""
    match plan:
        case p.Compute(source) if not order:
            return replace(plan, input=_cut_branches(source, (), count))
        case p.Sort(source, keys) if not order:
            return replace(plan, input=_cut_branches(source, keys, count))
        case p.SetOperation("union", False) if all(
            map(is_repeatable, [*expressions_of(plan), *(o.key for o in order)])
        ):
            branches = []
            for source, values in plan.branches:
                own = in_branch(plan, (source, values))
                restated = (replace(o, key=substitute(o.key, own)) for o in order)
                keys = tuple(o for o in restated if not _is_constant(o.key))
                branches.append((p.Limit(p.Sort(source, keys) if keys else source, count), values))
            return replace(plan, branches=tuple(branches))
    return plan


def _group_branches(plan: p.Aggregate, union: p.SetOperation) -> p.Plan | None:
    if not all(map(is_repeatable, [*expressions_of(plan), *expressions_of(union)])):
        return None
    keys = {key: p.Column("key", key.type) for _, key in plan.keys}
    parts: dict[p.Aggregation, p.Column] = {}
    functions: list[tuple[p.Column, Partial | p.Aggregation]] = []

    def as_key(value: p.Expression) -> p.Expression:
        is_fixed = isinstance(value, p.Constant)
        return value if is_fixed else keys.setdefault(value, p.Column("key", value.type))

    for column, of in plan.aggregates:
        name, arguments = of.call.name, of.call.arguments
        if of.order or len(arguments) > 1:
            return None
        if name in PARTS and not of.distinct and (own := _parts(of)):
            columns = {n: parts.setdefault(a, p.Column(n, a.call.type)) for n, a in own.items()}
            functions.append((column, Partial(columns, None)))
        elif of.distinct or name in BLIND_TO_REPEATS:
            restated = replace(of.call, arguments=tuple(map(as_key, arguments)))
            functions.append(
                (column, p.Aggregation(restated, of.distinct, of.filter and as_key(of.filter)))
            )
        else:
            return None
    if not (keys or parts):
        return None
    partial = p.Aggregate(
        union, tuple((c, key) for key, c in keys.items()), tuple((c, of) for of, c in parts.items())
    )
    branches = tuple(
        _grouped_branch(partial, branch[0], in_branch(union, branch)) for branch in union.branches
    )
    rows = p.SetOperation("union", False, (*keys.values(), *parts.values()), branches)
    return merge_partials(rows, tuple((c, keys[key]) for c, key in plan.keys), functions, plan.sets)


def _parts(of: p.Aggregation) -> dict[Function, p.Aggregation] | None:
    parts = {}
    for name in PARTS[of.call.name]:
        arguments = of.call.arguments
        if name == "sum":
            if not (arguments[0].type.is_integer or arguments[0].type.is_floating):
                return None
            # One branch's sum may overflow where the whole sum, or the mean, does not.
            arguments = (cast(arguments[0], WHOLE if arguments[0].type.is_integer else DOUBLE),)
        parts[name] = replace(aggregate(name, *arguments), filter=of.filter)
    return parts


def _grouped_branch(
    partial: p.Aggregate, source: p.Plan, own: Mapping[p.Column, p.Expression]
) -> _Branch:
    """A field that the branch's table lacks is a constant, which no source would group by."""
    restated = map_expressions(partial, lambda expression: substitute(expression, own))
    assert isinstance(restated, p.Aggregate)
    keys, aggregates = [], []
    values: list[p.Expression] = []
    for _, key in restated.keys:
        if _is_constant(key):
            values.append(key)
        else:
            values.append(column := p.Column("key", key.type))
            keys.append((column, key))
    for _, of in restated.aggregates:
        match [without_widening(argument) for argument in of.call.arguments]:
            case [p.Constant(None)]:
                values.append(p.Constant(0 if of.call.name == "count" else None, of.call.type))
            case _:
                values.append(column := p.Column(of.call.name, of.call.type))
                aggregates.append((column, of))
    if keys:
        return p.Aggregate(source, tuple(keys), tuple(aggregates)), tuple(values)
    # Without keys there is a row even for no input.
    rows = p.Column("rows", BIGINT)
    grouped = p.Aggregate(source, (), (*aggregates, (rows, aggregate("count"))))
    return p.Filter(grouped, call(">", rows, p.Constant(0, BIGINT))), tuple(values)
