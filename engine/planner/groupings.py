"""Splits a GROUP BY into a grouping that a source computes, and the steps that finish it.

Keys that are fields or even time buckets are the source's keys. For any other key, for DISTINCT
and FILTER, and for the joins and filters that lie between, the source groups by the fields
underneath. Each of its groups then stands for that many equal rows, and they are merged here.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

from opsql.connectors.contract import Aggregate, Grouping, TimeBucket
from opsql.engine.planner.calendars import read_by_unit, steady_width_ns
from opsql.engine.planner.comparisons import fits_unit, fixed_bucket, without_widening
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

PARTS: dict[str, tuple[Function, ...]] = {
    "count": ("count",),
    "sum": ("sum",),
    "min": ("min",),
    "max": ("max",),
    "avg": ("sum", "count"),
}
BLIND_TO_REPEATS = frozenset({"min", "max", "approx_distinct", "bool_and", "bool_or"})
WHOLE = decimal(38, 0)


class SplitGrouping(NamedTuple):
    grouping: Grouping
    columns: tuple[p.Column, ...]
    """The source's keys, then its aggregates."""
    finish: Callable[[p.Plan], p.Plan]


class Partial(NamedTuple):
    """An aggregate that is put together from the source's."""

    parts: Mapping[Function, p.Expression]
    filter: p.Expression | None


class _NotSplittableError(Exception):
    pass


def split_grouping(
    plan: p.Aggregate,
    between: Sequence[p.Plan],
    table: p.Plan,
    fields: Fields,
    recent: Collection[str],
) -> SplitGrouping | None:
    """`between` are the joins, filters and formulas from the input of `plan` down to `table`."""
    if not all(is_repeatable(e) for step in (plan, *between) for e in expressions_of(step)):
        return None
    steps = list(zip(between, (*between[1:], table), strict=False))
    is_padded = any(_pads(step, below) for step, below in steps)
    source = _SourceGrouping(fields, recent, is_padded, {}, {}, [])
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
        and all(isinstance(of, Partial) and of.filter is None for _, of in functions)
    )
    # Without keys a source gives a row even for no input, which only the final answer may have.
    if not source.keys and not (is_final and source.aggregates):
        return None

    def finish(rows: p.Plan) -> p.Plan:
        for step, below in reversed(restated):
            rows = map_sources(step, partial(_swap, below, rows))
        rows = p.Window(rows, tuple(source.windows)) if source.windows else rows
        if not is_final:
            return merge_partials(rows, keys, functions, plan.sets)
        whole = ((c, _put_together(of.parts, c)) for c, of in functions if isinstance(of, Partial))
        return p.Compute(rows, (*keys, *whole))

    grouping = Grouping(tuple(source.keys), tuple(source.aggregates))
    return SplitGrouping(grouping, (*source.keys.values(), *source.aggregates.values()), finish)


def _swap(old: p.Plan, new: p.Plan, plan: p.Plan) -> p.Plan:
    return new if plan is old else plan


def _pads(step: p.Plan, side: p.Plan) -> bool:
    """Whether an outer join may make up a row of nulls for this side."""
    if not isinstance(step, p.Join):
        return False
    return step.kind in ("full", "right" if side is step.left else "left")


def merge_partials(
    rows: p.Plan,
    keys: tuple[tuple[p.Column, p.Expression], ...],
    functions: Sequence[tuple[p.Column, Partial | p.Aggregation]],
    sets: tuple[tuple[int, ...], ...] | None,
) -> p.Plan:
    merges, items = [], []
    for column, of in functions:
        if not isinstance(of, Partial):
            merges.append((column, of))
            continue
        merged: dict[Function, p.Expression] = {}
        for function, part in of.parts.items():
            merge = aggregate("sum" if function == "count" else function, part)
            merged[function] = total = p.Column(function, merge.call.type)
            merges.append((total, replace(merge, filter=of.filter)))
            if function == "count":
                merged[function] = call("coalesce", total, p.Constant(0, BIGINT))
        items.append((column, _put_together(merged, column)))
    grouped = p.Aggregate(rows, keys, tuple(merges), sets)
    return p.Compute(grouped, tuple(items)) if items else grouped


def _put_together(parts: Mapping[Function, p.Expression], result: p.Column) -> p.Expression:
    if len(parts) == 1:
        return cast(next(iter(parts.values())), result.type)
    return cast(call("/", cast(parts["sum"], DOUBLE), cast(parts["count"], DOUBLE)), result.type)


@dataclass
class _SourceGrouping:
    """Collects what the source must compute, each with the column that will carry it."""

    fields: Fields
    recent: Collection[str]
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
        if (bucket := fixed_bucket(part)) and bucket[0] in self.fields:
            time, width_ns, origin_ns = bucket
        elif (read := read_by_unit(part)) and read[0] in self.fields:
            time, is_recent = read[0], self.fields[read[0]].name in self.recent
            width_ns = steady_width_ns(read[1], time.type.zone, is_recent=is_recent) or 0
            origin_ns = 0
        else:
            return None
        steps = TimeBucket(self.fields[time].name, width_ns, origin_ns)
        if not width_ns or not fits_unit(self.fields[time], steps):
            raise _NotSplittableError
        key = self._key_column(steps, time.type)
        if bucket and part.type.is_timestamp:
            return cast(key, part.type)
        return transform(part, lambda inner: key if inner is time else None)

    def function(
        self, of: p.Aggregation, partition: list[p.Expression] | None
    ) -> Partial | p.Aggregation:
        """`partition` are the query's keys, unless it has several sets of them."""
        if of.call.name == "count_if" and not of.distinct and of.filter is None:
            of = replace(aggregate("count"), filter=of.call.arguments[0])
        condition = of.filter and self.over_keys(of.filter)
        if not of.distinct and (parts := self._parts(of.call)):
            return Partial(parts, condition)
        if (of.distinct or of.call.name in BLIND_TO_REPEATS) and not of.order and operands_of(of):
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

    def _weighted(self, function: p.Call, condition: p.Expression | None) -> Partial:
        """An aggregate of a value that is the same throughout each of the source's groups."""
        if function.name not in ("count", "sum", "avg") or len(function.arguments) != 1:
            raise _NotSplittableError
        value, rows = self.over_keys(function.arguments[0]), self._rows()
        parts: dict[Function, p.Expression] = {}
        if function.name != "count":
            is_whole = value.type.is_integer or (value.type == WHOLE and function.name == "sum")
            if not (is_whole or value.type.is_floating):
                raise _NotSplittableError
            wide = WHOLE if is_whole else DOUBLE
            parts["sum"] = call("*", cast(value, wide), cast(rows, wide))
        if function.name != "sum":
            parts["count"] = rows
        return Partial(parts, _has_value(value, condition))

    def _rows(self) -> p.Expression:
        count = self._aggregate_column(Aggregate("count"), BIGINT)
        return call("coalesce", count, p.Constant(1, BIGINT)) if self.is_padded else count

    def _parts(self, function: p.Call) -> dict[Function, p.Expression] | None:
        match function.name, [without_widening(value) for value in function.arguments]:
            case "count", [] | [p.Constant(int() | str())]:
                return {"count": self._rows()}
            case name, [column] if name in PARTS and column in self.fields:
                types = [_part_type(part, column.type) for part in PARTS[name]]
                if None not in types and (name != "avg" or function.type.name != "decimal"):
                    field = self.fields[column].name
                    return {
                        part: self._aggregate_column(Aggregate(part, field), of)
                        for part, of in zip(PARTS[name], filter(None, types), strict=True)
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
    return WHOLE if argument.is_integer else DOUBLE if argument.is_floating else None
