"""The planner's rules, in order, and the plan that they make."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa

from opsql.connectors.contract import Table
from opsql.engine.planner.filters import push_filters
from opsql.engine.planner.key_flows import KeyFlow, find_key_flows
from opsql.engine.planner.requests import Request, RequestMaker
from opsql.engine.planner.shortcut import Shortcut, find_shortcut
from opsql.engine.planner.subqueries import SubqueryMaker, columns_used, steps_of
from opsql.engine.planner.unions import push_into_unions
from opsql.schema import TableName
from opsql.translators.sql import plan as p
from opsql.translators.sql import prune, to_duckdb
from opsql.translators.sql.walk import map_inputs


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
    """Other values in its filters would change nothing else. In a branch of a union they might,
    since a column there may be a formula."""
    subqueries: Mapping[TableName, Table]
    """The tables that were made for this plan, each from a piece of it."""


def plan_query(
    query: p.Query,
    tables: Mapping[TableName, Table],
    combining: Mapping[TableName, Table],
    *,
    pushdown: bool,
) -> Plan:
    """`combining` are the tables whose sources can run whole subqueries."""
    has_union = any(type(step) is p.SetOperation for step in steps_of(query.plan))
    if pushdown:
        plan = push_filters(query.plan)
        query = prune(replace(query, plan=push_into_unions(plan) if has_union else plan))
    maker = RequestMaker(tables, pushdown=pushdown)
    query = replace(query, plan=maker.rewrite(query.plan))
    query, requests = _choose_columns(query, maker.requests)
    subqueries: dict[TableName, Table] = {}
    if pushdown and combining:
        combiner = SubqueryMaker(query, requests, combining)
        query, subqueries = replace(query, plan=combiner.rewrite(query.plan)), combiner.made
    shortcut = find_shortcut(query, requests) if pushdown else None
    key_flows = find_key_flows(query.plan, requests) if pushdown and len(requests) > 1 else ()
    keeps_constants = not (has_union or maker.relies_on_bounds)
    return Plan(requests, LocalPlan(query, shortcut, key_flows), keeps_constants, subqueries)


def _choose_columns(
    query: p.Query, requests: Mapping[str, Request]
) -> tuple[p.Query, dict[str, Request]]:
    """Ask only for the columns still in use, now that some filters run in the sources."""
    used = {*query.columns, *columns_used(query.plan)}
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
