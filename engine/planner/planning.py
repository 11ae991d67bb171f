"""The planner's rules, in order, and the plan that they make."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa

from opsql.connectors.contract import Table
from opsql.engine.planner.filters import push_filters
from opsql.engine.planner.key_flows import KeyFlow, find_key_flows
from opsql.engine.planner.requests import Request, RequestMaker
from opsql.engine.planner.shortcut import Shortcut, find_shortcut
from opsql.schema import TableName
from opsql.translators.sql import plan as p
from opsql.translators.sql import prune, to_duckdb
from opsql.translators.sql.walk import expressions_of, inputs_of, map_inputs, parts


@dataclass(frozen=True)
class LocalPlan:
    """What is left to do with the sources' answers."""

    query: p.Query
    shortcut: Shortcut | None
    key_flows: Sequence[KeyFlow]

    @cached_property
    def schema(self) -> pa.Schema:
        return self.query.schema

    @cached_property
    def duckdb_sql(self) -> str:
        return to_duckdb(self.query)


@dataclass(frozen=True)
class Plan:
    requests: Mapping[str, Request]
    """By the name of the stream that each one feeds."""
    local: LocalPlan
    keeps_constants: bool
    """No condition was restated for a branch of a union, where its column may be a formula."""


def plan_query(query: p.Query, tables: Mapping[TableName, Table], *, pushdown: bool) -> Plan:
    keeps_constants = not _has_union(query.plan)
    if pushdown:
        query = prune(replace(query, plan=push_filters(query.plan)))
    maker = RequestMaker(tables, pushdown=pushdown)
    query = replace(query, plan=maker.rewrite(query.plan))
    query, requests = _choose_columns(query, maker.requests)
    shortcut = find_shortcut(query, requests) if pushdown else None
    key_flows = find_key_flows(query.plan, requests) if pushdown and len(requests) > 1 else ()
    return Plan(requests, LocalPlan(query, shortcut, key_flows), keeps_constants)


def _choose_columns(
    query: p.Query, requests: Mapping[str, Request]
) -> tuple[p.Query, dict[str, Request]]:
    """Ask only for the columns still in use, now that some filters run in the sources."""
    used = {*query.columns, *_columns_used(query.plan)}
    chosen = dict(requests)

    def narrow(plan: p.Plan) -> p.Plan:
        if not isinstance(plan, p.Stream) or requests[plan.name].scan.grouping:
            return map_inputs(plan, narrow)
        request = requests[plan.name]
        columns = tuple(filter(used.__contains__, plan.columns))
        scan = replace(request.scan, columns=tuple(column.name for column in columns))
        chosen[plan.name] = replace(request, scan=scan)
        return p.Stream(plan.name, columns)

    return replace(query, plan=narrow(query.plan)), chosen


def _has_union(plan: p.Plan) -> bool:
    subqueries = (s.plan for e in expressions_of(plan) for s in parts(e) if type(s) is p.Subquery)
    return isinstance(plan, p.SetOperation) or any(map(_has_union, (*inputs_of(plan), *subqueries)))


def _columns_used(plan: p.Plan) -> Iterator[p.Column]:
    for expression in expressions_of(plan):
        for part in parts(expression):
            if type(part) is p.Column:
                yield part
            elif type(part) is p.Subquery:
                yield from (*part.columns, *_columns_used(part.plan))
    for source in inputs_of(plan):
        yield from _columns_used(source)
