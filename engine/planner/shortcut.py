"""Finds the plans so simple that a few Arrow calls finish them, far sooner than DuckDB starts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import itemgetter

import pyarrow as pa
import pyarrow.compute as pc

from opsql.engine.planner.comparisons import without_widening
from opsql.engine.planner.requests import Request
from opsql.errors import DataError
from opsql.translators.sql import plan as p
from opsql.translators.sql.types import DOUBLE, Type, to_arrow

Formula = Callable[[Sequence[pa.Array]], pa.Array]
"""Computes a column from those of the source's batch."""

# The casts that finish a pushed sum or average, where Arrow and SQL agree.
_CASTS = {("decimal", "bigint"), ("decimal", "double"), ("bigint", "double"), ("double", "real")}


@dataclass(frozen=True)
class Shortcut:
    """One stream is sorted, then cut, and then gives the result's columns."""

    stream: str
    outputs: tuple[Formula, ...]
    keys: tuple[Formula, ...]
    order: tuple[tuple[str, str, str], ...]
    """Arrow's sort keys, which name `keys` by position."""
    offset: int
    count: int | None


def find_shortcut(query: p.Query, requests: Mapping[str, Request]) -> Shortcut | None:
    steps: list[p.Plan] = []
    plan = query.plan
    while isinstance(plan, p.Compute | p.Sort | p.Limit):
        steps.append(plan)
        plan = plan.input
    if not isinstance(plan, p.Stream):
        return None
    formulas: dict[p.Expression, Formula] = {c: itemgetter(i) for i, c in enumerate(plan.columns)}
    order: tuple[p.Ordering, ...] = ()
    limit: p.Limit | None = None
    for step in reversed(steps):
        match step:
            case p.Compute(items=items):
                for column, expression in items:
                    if (formula := _formula(expression, formulas)) is None:
                        return None
                    formulas[column] = formula
            case p.Sort() if limit is None:
                order = step.order
            case p.Limit() if limit is None:
                limit = step
            case _:
                return None
    if requests[plan.name].scan.limit is not None:
        order = ()
    if not all(o.key in formulas and not o.key.type.members for o in order):
        return None
    return Shortcut(
        stream=plan.name,
        outputs=tuple(formulas[column] for column in query.columns),
        keys=tuple(formulas[ordering.key] for ordering in order),
        order=tuple(
            (
                str(index),
                "descending" if ordering.descending else "ascending",
                "at_start" if ordering.nulls_first else "at_end",
            )
            for index, ordering in enumerate(order)
        ),
        offset=limit.offset if limit else 0,
        count=limit.count if limit else None,
    )


def _formula(expression: p.Expression, known: Mapping[p.Expression, Formula]) -> Formula | None:
    match expression:
        case p.Column():
            return known.get(expression)
        case p.Call("cast", (operand,)) if operand.type.is_timestamp:
            # Every result is cast to its column's type at the end.
            return known.get(without_widening(expression))
        case p.Call("object", values, of):
            members = [member for value in values if (member := _formula(value, known))]
            if len(members) == len(values):
                return lambda columns: _object([member(columns) for member in members], of)
        case p.Call("cast", (operand,), target) if (
            operand.type.name,
            target.name,
        ) in _CASTS and not operand.type.scale:
            inner = _formula(operand, known)
            return inner and (lambda columns: _cast(inner(columns), target))
        case p.Call("/", (left, right)) if left.type == right.type == DOUBLE:
            dividend, divisor = _formula(left, known), _formula(right, known)
            if dividend and divisor:
                return lambda columns: _divide(dividend(columns), divisor(columns))
    return None


def _object(members: list[pa.Array], of: Type) -> pa.Array:
    is_absent = reduce(pc.and_, (member.is_null() for member in members))
    return pa.StructArray.from_arrays(members, of.labels, mask=is_absent)


def _divide(dividend: pa.Array, divisor: pa.Array) -> pa.Array:
    return pc.divide(dividend.cast(pa.float64()), divisor.cast(pa.float64()))


def _cast(values: pa.Array, target: Type) -> pa.Array:
    try:
        return values.cast(to_arrow(target), safe=target.is_integer)
    except pa.ArrowInvalid:
        raise DataError(f"a value is out of range for {target}") from None
