"""From the text of a query or a search to its rows."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa
from sqlglot import exp

from opsql.engine.catalog.scope import Scope
from opsql.engine.config import TrinoEngine
from opsql.engine.execution.executor import Executor
from opsql.engine.execution.sources import Source
from opsql.engine.planner.cache import PlanCache, Text
from opsql.engine.planner.planning import Plan, plan_query
from opsql.engine.planner.sql_slots import find_slots
from opsql.errors import ProgrammingError
from opsql.translators.sql import parse
from opsql.translators.sql import plan as p
from opsql.translators.sql.parse import TOO_DEEP

if TYPE_CHECKING:
    from opsql.engine.trino.runner import TrinoRunner
    from opsql.translators.slots import Slot


class Running(NamedTuple):
    batches: Iterator[pa.RecordBatch]
    sources: dict[str, Source]


class Queries:
    def __init__(self, executor: Executor, trino: TrinoEngine) -> None:
        self._executor = executor
        self._trino_settings = trino
        self._cache = PlanCache()

    def trino_for(self, scope: Scope) -> TrinoRunner | None:
        chosen = scope.session.engine
        is_chosen = chosen == "trino" if chosen else self._trino_settings.is_default
        return self._trino if is_chosen else None

    @cached_property
    def _trino(self) -> TrinoRunner:
        from opsql.engine.trino.runner import TrinoRunner

        return TrinoRunner(self._trino_settings)

    def prepare(
        self, text: str, parameters: Sequence[Any], scope: Scope, *, is_sql: bool
    ) -> tuple[Plan, tuple[str, ...]]:
        """The plan, and any warnings about the text."""
        shape = Text.cut(text, parameters, (is_sql, scope.session), scope.now_ns)
        if shape and (plan := self._cache.find(shape, scope.describe, scope.tables)):
            return plan, ()
        slots: Sequence[Slot]
        warnings: tuple[str, ...]
        if is_sql:
            tree = parse(text)
            plan = self.plan(scope.bind(tree, text, parameters), scope)
            slots = find_slots(tree, text, parameters, scope.session.zone)
            warnings, is_reusable = (), True
        else:
            translation = scope.translate(text, parameters, self.fetch)
            plan = self.plan(scope.bind(translation.query), scope)
            slots, warnings = translation.slots, translation.warnings
            is_reusable = translation.reusable and not warnings
        is_reusable = is_reusable and not self.trino_for(scope)
        if shape and is_reusable and scope.is_reusable and not plan.subqueries:
            self._cache.add(shape, slots, plan, scope.described)
        return plan, warnings

    def plan(self, query: p.Query, scope: Scope) -> Plan:
        try:
            trino = self.trino_for(scope)
            tables = trino.tables_to_plan(scope) if trino else scope.tables
            plan = plan_query(query, tables, scope.combining, pushdown=scope.session.pushdown)
        except RecursionError:
            raise ProgrammingError(TOO_DEEP) from None
        for name, table in plan.subqueries.items():
            scope.adopt(name, table)
        return plan

    def sources(self, plan: Plan, scope: Scope) -> dict[str, Source]:
        return {
            name: Source(scope.tables[request.table], request.scan, scope.control)
            for name, request in plan.requests.items()
        }

    def run(self, plan: Plan, scope: Scope) -> Running:
        sources = self.sources(plan, scope)
        if trino := self.trino_for(scope):
            return Running(trino.run(plan, sources, scope), sources)
        return Running(self._executor.run(plan.local, sources, scope.control), sources)

    def fetch(self, tree: exp.Query, scope: Scope) -> pa.Table:
        plan = self.plan(scope.bind(tree), scope)
        return pa.Table.from_batches(self.run(plan, scope).batches, plan.local.schema)
