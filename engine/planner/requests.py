"""Replaces each table of a plan with a request to its source, which does as much as it can."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from opsql.connectors.contract import Scan, SortKey, Support, Table
from opsql.engine.planner.calendars import recent_fields
from opsql.engine.planner.comparisons import without_widening
from opsql.engine.planner.conditions import Fields, selection
from opsql.engine.planner.filters import filtered
from opsql.engine.planner.groupings import split_grouping
from opsql.schema import TableName
from opsql.translators.sql import plan as p
from opsql.translators.sql.walk import (
    columns_in,
    columns_of,
    conjuncts,
    inputs_of,
    is_repeatable,
    map_expressions,
    map_inputs,
    outer_columns,
    substitute,
)

# Looking through computed columns copies their formulas, and each level could double them.
_MOST_LEVELS = 8
_LARGEST_LIMIT = 2**31 - 1


@dataclass(frozen=True)
class Request:
    table: TableName
    scan: Scan
    ratings: tuple[Support, ...] = ()
    """The source's rating of each of the scan's filters, on which the plan relies."""
    notes: tuple[str, ...] = ()
    """What was not sent to the source, and why."""


class _Filtered(NamedTuple):
    """A table with its conditions divided between the source and the engine."""

    scan: p.Scan
    fields: Fields
    request: Request
    local: list[p.Expression]


class _Pipeline(NamedTuple):
    """A filtered table under steps that neither add nor remove rows."""

    table: _Filtered
    order: tuple[p.Ordering, ...]
    inline: Callable[[p.Expression], p.Expression]
    """Restates an expression in the table's own columns."""
    rebuild: Callable[[p.Plan], p.Plan]
    """Puts the steps back over another input."""


class RequestMaker:
    def __init__(self, tables: Mapping[TableName, Table], *, pushdown: bool) -> None:
        self.requests: dict[str, Request] = {}
        """By stream name. Until its columns are chosen, a plain scan asks for none."""
        self.relies_on_bounds = False
        """Whether a grouping might be wrong with an earlier start of its time range."""
        self._tables = tables
        self._pushdown = pushdown

    def rewrite(self, plan: p.Plan) -> p.Plan:
        match plan:
            case p.Scan() | p.Filter(p.Scan()):
                return self._read(self._filter(plan))
            case p.Aggregate(source) if pipeline := self._pipeline(source):
                return self._group(plan, pipeline)
            case p.Aggregate() if self._pushdown and (early := self._group_before_joins(plan)):
                return self.rewrite(early)
            case p.Limit(source, int(count), offset) if count + offset <= _LARGEST_LIMIT:
                return replace(plan, input=self._first_rows(source, count + offset))
        return map_inputs(plan, self.rewrite)

    def _filter(self, plan: p.Plan) -> _Filtered:
        conditions = conjuncts(plan.condition) if isinstance(plan, p.Filter) else ()
        scan = plan.input if isinstance(plan, p.Filter) else plan
        assert isinstance(scan, p.Scan)
        fields: Fields = {column: scan.schema.by_name[column.name] for column in scan.columns}
        filters, ratings, local, notes = [], [], [], []
        for condition in conditions:
            offer = selection(condition, fields) if self._pushdown else None
            rating = self._tables[scan.table].supports(offer.predicate) if offer else Support.NONE
            if offer and rating is not Support.NONE:
                filters.append(offer.predicate)
                ratings.append(rating)
            if not (offer and offer.exact and rating is Support.EXACT):
                local.append(condition)
                notes.append(_why_local(condition, fields, offered=bool(offer), rating=rating))
        request = Request(scan.table, Scan(filters=tuple(filters)), tuple(ratings), tuple(notes))
        return _Filtered(scan, fields, request, local)

    def _stream(self, request: Request, columns: tuple[p.Column, ...]) -> p.Stream:
        stream = p.Stream(f"source_{len(self.requests) + 1}", columns)
        self.requests[stream.name] = request
        return stream

    def _read(self, table: _Filtered, note: str | None = None) -> p.Plan:
        request = table.request
        if note:
            request = replace(request, notes=(*request.notes, note))
        stream = self._stream(request, table.scan.columns)
        plan = filtered(stream, table.local)
        return map_inputs(plan, self.rewrite)

    def _pipeline(self, plan: p.Plan) -> _Pipeline | None:
        steps: list[p.Compute | p.Sort] = []
        while isinstance(plan, p.Compute | p.Sort):
            steps.append(plan)
            plan = plan.input
        is_table = isinstance(plan.input if isinstance(plan, p.Filter) else plan, p.Scan)
        if not (self._pushdown and is_table) or len(steps) > _MOST_LEVELS:
            return None
        formulas: dict[p.Column, p.Expression] = {}
        order: tuple[p.Ordering, ...] = ()
        for step in reversed(steps):
            if isinstance(step, p.Sort):
                order = step.order
            else:
                formulas |= {column: substitute(e, formulas) for column, e in step.items}
        if not all(map(is_repeatable, [*formulas.values(), *(o.key for o in order)])):
            return None

        def rebuild(source: p.Plan) -> p.Plan:
            for step in reversed(steps):
                source = replace(step, input=source)
            return source

        return _Pipeline(self._filter(plan), order, lambda e: substitute(e, formulas), rebuild)

    def _group(self, plan: p.Aggregate, pipeline: _Pipeline) -> p.Plan:
        table = pipeline.table
        inlined = map_expressions(plan, pipeline.inline)
        assert isinstance(inlined, p.Aggregate)
        rows = filtered(table.scan, table.local)
        grouped = self._grouped(inlined, [rows] if table.local else [], table.scan, table)
        if not isinstance(grouped, str):
            return grouped
        source = pipeline.rebuild(self._read(table, f"the grouping runs here: {grouped}"))
        return map_inputs(plan, lambda i: source if i is plan.input else self.rewrite(i))

    def _grouped(
        self, plan: p.Aggregate, between: list[p.Plan], below: p.Plan, table: _Filtered
    ) -> p.Plan | str:
        """The plan over the source's own groups, or else the reason why it cannot be."""
        if Support.SUPERSET in table.request.ratings:
            return "a filter is checked again first"
        recent = recent_fields(table.request.scan.filters)
        if not (split := split_grouping(plan, between, below, table.fields, recent)):
            return "a filter runs here first" if table.local else "it needs the rows themselves"
        if not self._accepts(table, scan := replace(table.request.scan, grouping=split.grouping)):
            return "the source cannot compute it exactly"
        zones = {column.type.zone for column in split.columns[: len(split.grouping.keys)]}
        self.relies_on_bounds |= bool(recent and zones - {"", "UTC"})
        return split.finish(self._stream(replace(table.request, scan=scan), split.columns))

    def _group_before_joins(self, plan: p.Aggregate) -> p.Plan | None:
        """Have one of the joined tables grouped by its source. The caller tries the others."""
        measured = columns_in(e for _, of in plan.aggregates for e in of.call.arguments)
        # A measured field of a table that is grouped later would have to be one of its keys.
        paths = _paths_to_tables(plan.input)
        for path in sorted(paths, key=lambda path: measured.isdisjoint(columns_of(path[-1]))):
            table = self._filter(path[-1])
            if not table.local:
                grouped = self._grouped(plan, path[:-1], path[-1], table)
                if not isinstance(grouped, str):
                    return grouped
        return None

    def _first_rows(self, plan: p.Plan, count: int) -> p.Plan:
        """Rewrite a plan of which only the first rows are wanted. The caller still cuts it."""
        if not (pipeline := self._pipeline(plan)):
            return self.rewrite(plan)
        table = pipeline.table
        keys = [(without_widening(pipeline.inline(o.key)), o) for o in pipeline.order]
        if table.local:
            reason = "a filter runs here first"
        elif not all(key in table.fields and not key.type.members for key, _ in keys):
            reason = "the order is not by plain fields"
        else:
            order = [SortKey(table.fields[k].name, o.descending, o.nulls_first) for k, o in keys]
            columns = tuple(column.name for column in table.scan.columns)
            scan = replace(table.request.scan, columns=columns, order=tuple(order), limit=count)
            if self._accepts(table, scan):
                request = replace(table.request, scan=scan)
                return pipeline.rebuild(self._stream(request, table.scan.columns))
            reason = "the source cannot apply it exactly"
        return pipeline.rebuild(self._read(table, f"the limit runs here: {reason}"))

    def _accepts(self, table: _Filtered, scan: Scan) -> bool:
        return self._tables[table.scan.table].accepts(scan)


def _paths_to_tables(plan: p.Plan) -> Iterator[list[p.Plan]]:
    """Through the steps that treat equal rows alike."""
    match plan:
        case p.Scan() | p.Filter(p.Scan()):
            yield [plan]
        case p.Filter() | p.Compute() | p.Join() if not _is_lateral(plan):
            for source in inputs_of(plan):
                yield from ([plan, *path] for path in _paths_to_tables(source))


def _is_lateral(plan: p.Plan) -> bool:
    return isinstance(plan, p.Join) and bool(outer_columns(plan.right))


def _why_local(condition: p.Expression, fields: Fields, *, offered: bool, rating: Support) -> str:
    names = sorted(fields[column].name for column in columns_in([condition]) if column in fields)
    if rating is not Support.NONE:
        reason = "is checked again here: the source may give more rows"
    elif offered:
        reason = "runs here: the source cannot test it"
    else:
        reason = "runs here: it has no form that sources take"
    return f"a filter on {', '.join(names) or 'no field'} {reason}"
