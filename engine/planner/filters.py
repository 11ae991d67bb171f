"""Moves each condition down to the table that it tests, where that cannot change the answer."""

from dataclasses import replace

from opsql.engine.planner.comparisons import without_widening
from opsql.engine.planner.unions import in_branch
from opsql.translators.sql import call
from opsql.translators.sql import plan as p
from opsql.translators.sql.types import BOOLEAN
from opsql.translators.sql.walk import (
    columns_in,
    columns_of,
    conjuncts,
    is_repeatable,
    map_inputs,
    substitute,
)

# A join's filter may move to a side whose rows are never padded with nulls. Its own condition
# may move to a side whose unmatched rows are dropped.
_SIDES_FOR_FILTER = {"inner": ("left", "right"), "left": ("left",), "right": ("right",), "full": ()}
_SIDES_FOR_ON = {"inner": ("left", "right"), "left": ("right",), "right": ("left",), "full": ()}


def all_of(conditions: list[p.Expression]) -> p.Expression:
    return conditions[0] if len(conditions) == 1 else call("and", *conditions)


def filtered(plan: p.Plan, conditions: list[p.Expression]) -> p.Plan:
    return p.Filter(plan, all_of(conditions)) if conditions else plan


def push_filters(plan: p.Plan) -> p.Plan:
    plan = map_inputs(plan, push_filters)
    match plan:
        case p.Filter(p.Scan()):
            return plan
        case p.Filter(source, condition):
            staying = []
            for conjunct in conjuncts(condition):
                if is_repeatable(conjunct) and (sunk := _sink(source, conjunct)):
                    source = sunk
                else:
                    staying.append(conjunct)
            return filtered(source, staying)
        case p.Join(kind, condition=condition) if condition:
            staying = []
            for conjunct in conjuncts(condition):
                sides = _SIDES_FOR_ON[kind] if is_repeatable(conjunct) else ()
                if join := _sink_into_join(plan, conjunct, sides):
                    plan = join
                else:
                    staying.append(conjunct)
            return replace(plan, condition=all_of(staying or [p.Constant(True, BOOLEAN)]))
    return plan


def _sink(plan: p.Plan, condition: p.Expression) -> p.Plan | None:
    """The plan with the condition applied at a table, or None if it cannot get that far."""
    used = columns_in([condition])
    is_linear = isinstance(plan, p.Scan | p.Filter | p.Compute)
    if not (used or is_linear) or not used.issubset(columns_of(plan)):
        return None
    match plan:
        case p.Scan():
            return p.Filter(plan, condition)
        case p.Filter(p.Scan() as scan, earlier):
            return p.Filter(scan, all_of([*conjuncts(earlier), condition]))
        case p.Filter() | p.Sort():
            pass
        case p.Compute(items=items):
            # Only other names for a column are looked through: a formula would be computed twice.
            condition = substitute(condition, {c: e for c, e in items if _is_alias(e)})
        case p.Aggregate(keys=keys, sets=None):
            # Whole groups go or stay.
            condition = substitute(condition, {c: e for c, e in keys if _is_plain_key(e)})
        case p.Window(items=items):
            # Whole partitions go or stay.
            shared = all(used.issubset(over.partition) for _, over in items)
            if not (shared and all(map(_is_plain_key, used))):
                return None
        case p.Join(kind):
            return _sink_into_join(plan, condition, _SIDES_FOR_FILTER[kind])
        case p.SetOperation(kind="union", distinct=False):
            return _sink_into_union(plan, condition)
        case _:
            # A limit, above all: it would keep other rows.
            return None
    sunk = _sink(plan.input, condition)
    return sunk and replace(plan, input=sunk)


def _is_alias(formula: p.Expression) -> bool:
    return type(without_widening(formula)) is p.Column


def _is_plain_key(key: p.Expression) -> bool:
    """0.0 and -0.0 share a group, though a condition can tell them apart."""
    return type(key) is p.Column and not key.type.is_floating and not key.type.members


def _sink_into_join(join: p.Join, condition: p.Expression, sides: tuple[str, ...]) -> p.Join | None:
    if "left" in sides and (left := _sink(join.left, condition)):
        return replace(join, left=left)
    if "right" in sides and (right := _sink(join.right, condition)):
        return replace(join, right=right)
    return None


def _sink_into_union(union: p.SetOperation, condition: p.Expression) -> p.Plan | None:
    branches = []
    for source, values in union.branches:
        own = substitute(condition, in_branch(union, (source, values)))
        if not is_repeatable(own):
            return None
        branches.append((_sink(source, own) or p.Filter(source, own), values))
    return replace(union, branches=tuple(branches))
