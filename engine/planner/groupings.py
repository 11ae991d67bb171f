"""Splits a GROUP BY into a grouping that a source computes, and the steps that finish it.

Keys that are fields or even time buckets are the source's keys. For any other key, for DISTINCT
and FILTER, and for the joins and filters that lie between, the source groups by the fields
underneath. Each of its groups then stands for that many equal rows, and they are merged here.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

from opsql.connectors.contract import Aggregate, Grouping, TimeBucket
from opsql.engine.planner.comparisons import DAY_NS, fits_unit, fixed_bucket, without_widening
from opsql.engine.planner.conditions import Fields
from opsql.engine.planner.percentiles import Windows, share_above, weighted_percentile
from opsql.translators.sql import aggregate, call, cast
from opsql.translators.sql import plan as p
from opsql.translators.sql.types import BIGINT, DOUBLE, Type, decimal
from opsql.translators.sql.walk import (
    expressions_of,
    is_repeatable,
    map_expressions,
    map_sources,
    operands_of,
    transform,
)

Function = Literal["count", "sum", "min", "max"]

_PARTS: dict[str, tuple[Function, ...]] = {
    "count": ("count",),
    "sum": ("sum",),
    "min": ("min",),
    "max": ("max",),
    "avg": ("sum", "count"),
}
_BLIND_TO_REPEATS = frozenset({"min", "max", "approx_distinct", "bool_and", "bool_or"})
_WHOLE = decimal(38, 0)
_WHOLE_DAYS = frozenset({"month", "quarter", "year"})


class SplitGrouping(NamedTuple):
    grouping: Grouping
    columns: tuple[p.Column, ...]
    """The source's keys, then its aggregates."""
    finish: Callable[[p.Plan], p.Plan]


class _Partial(NamedTuple):
    """An aggregate that is put together from the source's."""

    parts: dict[Function, p.Expression]
    filter: p.Expression | None


class _NotSplittableError(Exception):
    pass


def split_grouping(
    plan: p.Aggregate, between: Sequence[p.Plan], table: p.Plan, fields: Fields
) -> SplitGrouping | None:
    """`between` are the joins, filters and formulas from the input of `plan` down to `table`."""
    if not all(is_repeatable(e) for step in (plan, *between) for e in expressions_of(step)):
        return None
    steps = list(zip(between, (*between[1:], table), strict=False))
    source = _SourceGrouping(fields, any(_pads(step, below) for step, below in steps), {}, {}, [])
    try:
        keys = tuple((column, source.key(key)) for column, key in plan.keys)
        partition = None if plan.sets else [key for _, key in keys]
        functions = [(column, source.function(of, partition)) for column, of in plan.aggregates]
        restated = [(map_expressions(step, source.over_keys), below) for step, below in steps]
    except _NotSplittableError:
        return None
    is_final = (
        plan.sets is None
        and not between
        and {key for _, key in keys} == set(source.keys.values())
        and all(isinstance(of, _Partial) and of.filter is None for _, of in functions)
    )
    # Without keys a source gives a row even for no input, which only the final answer may have.
    if not source.keys and not (is_final and source.aggregates):
        return None

    def finish(rows: p.Plan) -> p.Plan:
        for step, below in reversed(restated):
            rows = map_sources(step, partial(_swap, below, rows))
        rows = p.Window(rows, tuple(source.windows)) if source.windows else rows
        merges: list[tuple[p.Column, p.Aggregation]] = []
        items = list(keys) if is_final else []
        for column, of in functions:
            if isinstance(of, _Partial):
                parts = of.parts if is_final else _merge(of, merges)
                items.append((column, cast(_put_together(parts, is_final), column.type)))
            else:
                merges.append((column, of))
        merged = rows if is_final else p.Aggregate(rows, keys, tuple(merges), plan.sets)
        return p.Compute(merged, tuple(items)) if items else merged

    grouping = Grouping(tuple(source.keys), tuple(source.aggregates))
    return SplitGrouping(grouping, (*source.keys.values(), *source.aggregates.values()), finish)


def _swap(old: p.Plan, new: p.Plan, plan: p.Plan) -> p.Plan:
    return new if plan is old else plan


def _pads(step: p.Plan, side: p.Plan) -> bool:
    """Whether an outer join may make up a row of nulls for this side."""
    if not isinstance(step, p.Join):
        return False
    return step.kind in ("full", "right" if side is step.left else "left")


def _merge(
    of: _Partial, merges: list[tuple[p.Column, p.Aggregation]]
) -> dict[Function, p.Expression]:
    merged: dict[Function, p.Expression] = {}
    for function, part in of.parts.items():
        merge = aggregate("sum" if function == "count" else function, part)
        merged[function] = column = p.Column(function, merge.call.type)
        merges.append((column, replace(merge, filter=of.filter)))
    return merged


def _put_together(parts: dict[Function, p.Expression], is_final: bool) -> p.Expression:
    if len(parts) == 2:
        return call("/", cast(parts["sum"], DOUBLE), cast(parts["count"], DOUBLE))
    if "count" in parts and not is_final:
        return call("coalesce", parts["count"], p.Constant(0, BIGINT))
    return next(iter(parts.values()))


@dataclass
class _SourceGrouping:
    """Collects what the source must compute, each with the column that will carry it."""

    fields: Fields
    is_padded: bool
    keys: dict[str | TimeBucket, p.Column]
    aggregates: dict[Aggregate, p.Column]
    windows: Windows

    def key(self, key: p.Expression) -> p.Expression:
        if key in self.fields and not key.type.members:
            return self._key_column(self.fields[key].name, key.type)
        return self.over_keys(key)

    def _key_column(self, key: str | TimeBucket, of: Type) -> p.Column:
        return self.keys.setdefault(key, p.Column("key", of))

    def over_keys(self, expression: p.Expression) -> p.Expression:
        return transform(expression, self._as_key)

    def _as_key(self, part: p.Expression) -> p.Expression | None:
        if isinstance(part, p.Column):
            if (field := self.fields.get(part)) is None:
                return part
            # These are nearly unique, so the groups would be as many as the rows, and cost more.
            is_fine_grained = part.type.is_timestamp or part.type.is_floating or part.type.members
            if field.is_text or is_fine_grained:
                raise _NotSplittableError
            return self._key_column(field.name, part.type)
        bucket = fixed_bucket(part)
        match part:
            case p.Call("date_trunc", (p.Constant(str(unit)), time)) if (
                unit.lower() in _WHOLE_DAYS and time.type.zone == "UTC"
            ):
                rounded, bucket = False, (without_widening(time), DAY_NS, 0)
            case _:
                rounded = part.type.is_timestamp
        if bucket is None or bucket[0] not in self.fields:
            return None
        time, width_ns, origin_ns = bucket
        steps = TimeBucket(self.fields[time].name, width_ns, origin_ns)
        if not fits_unit(self.fields[time], steps):
            raise _NotSplittableError
        key = self._key_column(steps, time.type)
        if rounded:
            return cast(key, part.type)
        return transform(part, lambda inner: key if inner is time else None)

    def function(
        self, of: p.Aggregation, partition: list[p.Expression] | None
    ) -> _Partial | p.Aggregation:
        """`partition` are the query's keys, unless it has several sets of them."""
        if of.call.name == "count_if" and not of.distinct and of.filter is None:
            of = replace(aggregate("count"), filter=of.call.arguments[0])
        condition = of.filter and self.over_keys(of.filter)
        if not of.distinct and (parts := self._parts(of.call)):
            return _Partial(parts, condition)
        if (of.distinct or of.call.name in _BLIND_TO_REPEATS) and not of.order and operands_of(of):
            arguments = tuple(map(self.over_keys, of.call.arguments))
            return replace(of, call=replace(of.call, arguments=arguments), filter=condition)
        if of.distinct:
            raise _NotSplittableError
        match of.call:
            case p.Call("approx_percentile", (value, fraction)) if (
                partition is not None and (share := share_above(fraction)) is not None
            ):
                value = self.over_keys(value)
                counted = _has_value(value, condition)
                windows, greatest = weighted_percentile(
                    value, share, self._rows(), counted, partition
                )
                self.windows += windows
                return greatest
        return self._weighted(of.call, condition)

    def _weighted(self, function: p.Call, condition: p.Expression | None) -> _Partial:
        """An aggregate of a value that is the same throughout each of the source's groups."""
        if function.name not in ("count", "sum", "avg") or len(function.arguments) != 1:
            raise _NotSplittableError
        value, rows = self.over_keys(function.arguments[0]), self._rows()
        parts: dict[Function, p.Expression] = {}
        if function.name != "count":
            is_whole = value.type.is_integer or (value.type == _WHOLE and function.name == "sum")
            if not (is_whole or value.type.is_floating):
                raise _NotSplittableError
            wide = _WHOLE if is_whole else DOUBLE
            parts["sum"] = call("*", cast(value, wide), cast(rows, wide))
        if function.name != "sum":
            parts["count"] = rows
        return _Partial(parts, _has_value(value, condition))

    def _rows(self) -> p.Expression:
        count = self._aggregate_column(Aggregate("count"), BIGINT)
        return call("coalesce", count, p.Constant(1, BIGINT)) if self.is_padded else count

    def _parts(self, function: p.Call) -> dict[Function, p.Expression] | None:
        match function.name, [without_widening(value) for value in function.arguments]:
            case "count", [] | [p.Constant(int() | str())]:
                return {"count": self._rows()}
            case name, [column] if name in _PARTS and column in self.fields:
                types = [_part_type(part, column.type) for part in _PARTS[name]]
                # A source sums decimals as doubles, which would round them.
                if None not in types and function.type.name != "decimal":
                    field = self.fields[column].name
                    return {
                        part: self._aggregate_column(Aggregate(part, field), of)
                        for part, of in zip(_PARTS[name], filter(None, types), strict=True)
                    }
        return None

    def _aggregate_column(self, function: Aggregate, of: Type) -> p.Column:
        return self.aggregates.setdefault(function, p.Column(function.function, of))


def _has_value(value: p.Expression, condition: p.Expression | None) -> p.Expression:
    is_known = call("not", call("is_null", value))
    return call("and", condition, is_known) if condition else is_known


def _part_type(function: Function, argument: Type) -> Type | None:
    if argument.members:
        return None
    if function != "sum":
        return BIGINT if function == "count" else argument
    return _WHOLE if argument.is_integer else DOUBLE if argument.is_floating else None
