"""EXPLAIN [ANALYZE]: the SQL that a search becomes, and what each source is asked."""

import time
from textwrap import indent

from opsql.engine.execution.sources import rows_text, time_text
from opsql.engine.language import QUERY_KEYWORDS, Language, sql_keyword
from opsql.engine.planner.planning import Plan
from opsql.engine.result import Result
from opsql.engine.statements.statement import Statement
from opsql.translators.sql import plan as p
from opsql.translators.sql.walk import map_inputs

_STEPS = {
    p.Filter: "filter",
    p.Compute: "compute",
    p.Aggregate: "group",
    p.Window: "window",
    p.Sort: "sort",
    p.Limit: "limit",
    p.Join: "join",
    p.SetOperation: "combine",
    p.Unnest: "unnest",
}


def explain(statement: Statement) -> Result:
    analyzes = statement.accept("ANALYZE")
    return Result.of_text({"Query Plan": explanation(statement, analyzes=analyzes).split("\n")})


def explanation(statement: Statement, *, analyzes: bool, language: Language | None = None) -> str:
    scope, queries, keyword = statement.scope, statement.queries, sql_keyword(statement.rest)
    started, lines = time.perf_counter(), []
    if language == "search" or not (language or keyword):
        with statement.pointing(statement.rest):
            translation = scope.translate(statement.rest, statement.parameters, queries.fetch)
        lines += [
            "SQL:",
            indent(translation.sql, "  "),
            "",
        ]
        query = scope.bind(translation.query)
    elif keyword and keyword not in QUERY_KEYWORDS:
        raise statement.error("only a query or a search can be explained")
    else:
        query = statement.query()
    plan = queries.plan(query, scope)
    if analyzes:
        planned = time.perf_counter()
        batches, sources = queries.run(plan, scope)
        rows = sum(batch.num_rows for batch in batches)
        times = time_text(planned - started), time_text(time.perf_counter() - planned)
        summary = [f"Result: {rows_text(rows)}, planned in {times[0]} and run in {times[1]}"]
    else:
        sources, summary = queries.sources(plan, scope), []
    for name, request in plan.requests.items():
        lines += [f"{request.table}:", indent(sources[name].describe(), "  ")]
        lines += [f"  not pushed: {note}" for note in request.notes] + [""]
    trino = queries.trino_for(scope)
    work = f"On Trino:\n  {trino.explain(plan)}" if trino else _local_work(plan)
    return "\n".join([*lines, work, *summary])


def _local_work(plan: Plan) -> str:
    steps: dict[str, None] = {}

    def visit(step: p.Plan) -> p.Plan:
        map_inputs(step, visit)
        steps[_STEPS.get(type(step), "")] = None
        return step

    visit(plan.local.query.plan)
    work = ", ".join(filter(None, steps)) or "nothing more"
    sends = "; the keys of a small side are sent to the other" if plan.local.key_flows else ""
    return f"Here, {'without' if plan.local.shortcut else 'in'} DuckDB: {work}{sends}"
