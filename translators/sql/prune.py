"""Drops what a query computes or reads but never uses."""

from collections.abc import Mapping
from dataclasses import replace

from opsql.translators.sql import plan as p
from opsql.translators.sql import walk


def prune(query: p.Query, offered: Mapping[p.Plan, tuple[p.Column, ...]] | None = None) -> p.Query:
    """`offered` has the columns of scans that do not list theirs yet."""
    # Each column has one name in the whole query, so one set serves every branch of the plan.
    needed = set(query.columns)

    def visit(plan: p.Plan) -> p.Plan:
        match plan:
            case p.Scan():
                columns = offered.get(plan, plan.columns) if offered else plan.columns
                return p.Scan(plan.table, plan.schema, tuple(c for c in columns if c in needed))
            case p.Compute() | p.Window():
                items = tuple(item for item in plan.items if item[0] in needed)
                if not items:
                    return visit(plan.input)
                plan = type(plan)(plan.input, items)  # type: ignore[arg-type]
            case p.Aggregate():
                kept = tuple(item for item in plan.aggregates if item[0] in needed)
                plan = p.Aggregate(plan.input, plan.keys, kept, plan.sets)
            case p.SetOperation(kind="union", distinct=False):
                keep = [index for index, column in enumerate(plan.columns) if column in needed]
                branches = tuple((s, tuple(v[i] for i in keep)) for s, v in plan.branches)
                plan = replace(
                    plan, columns=tuple(plan.columns[i] for i in keep), branches=branches
                )
        has_subqueries = False
        for expression in walk.expressions_of(plan):
            for part in walk.parts(expression):
                if type(part) is p.Column:
                    needed.add(part)
                elif type(part) is p.Subquery:
                    needed.update(part.columns)
                    has_subqueries = True
        if has_subqueries:
            plan = walk.map_subqueries(plan, lambda subquery: visit(subquery.plan))
        if isinstance(plan, p.Join):
            # The right goes first, as it may use columns of the left.
            right = visit(plan.right)
            return p.Join(plan.kind, visit(plan.left), right, plan.condition)
        return walk.map_sources(plan, visit)

    return p.Query(visit(query.plan), query.columns, query.names)
