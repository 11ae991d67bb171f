"""Tables that stand for a plan. They are bound like any other, and then replaced by that plan."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from opsql.schema import TIME, Field, Kind, TableName, TableSchema, find_time_field
from opsql.translators.sql import cast, prune
from opsql.translators.sql import plan as p
from opsql.translators.sql.walk import inputs_of, map_inputs


class Derived(NamedTuple):
    schema: TableSchema
    plan: Callable[[tuple[p.Column, ...]], p.Plan]
    """Makes a new plan that gives these columns, which are named after their fields."""


def expand(query: p.Query, tables: Mapping[TableName, Derived]) -> p.Query:
    def replace_scans(plan: p.Plan) -> p.Plan:
        if (
            isinstance(plan, p.Scan)
            and plan.table in tables
            and plan.schema is tables[plan.table].schema
        ):
            return tables[plan.table].plan(plan.columns)
        return map_inputs(plan, replace_scans)

    return prune(replace(query, plan=replace_scans(query.plan)))


def of_query(bind: Callable[[], p.Query]) -> Derived:
    """Each mention binds anew, since a column belongs to one operator."""
    query = bind()
    origins = dict(_scanned_fields(query.plan))
    fields = tuple(
        Field(
            column.name, column.type, origins[bound].kind if bound in origins else Kind.UNDECLARED
        )
        for column, bound in zip(query.schema, query.columns, strict=True)
    )

    def plan(columns: tuple[p.Column, ...]) -> p.Plan:
        fresh = bind()
        by_name = dict(zip(fresh.names, fresh.columns, strict=True))
        return p.Compute(fresh.plan, tuple((c, cast(by_name[c.name], c.type)) for c in columns))

    return Derived(
        TableSchema(fields, TIME if TIME in query.names else find_time_field(fields)), plan
    )


def _scanned_fields(plan: p.Plan) -> Iterator[tuple[p.Column, Field]]:
    if isinstance(plan, p.Scan):
        yield from ((column, plan.schema.by_name[column.name]) for column in plan.columns)
    for source in inputs_of(plan):
        yield from _scanned_fields(source)
