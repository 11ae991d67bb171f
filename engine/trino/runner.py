"""Plans a query for Trino, and runs it there."""

import time
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from typing import Any, cast

import pyarrow as pa

from opsql.connectors.contract import Scan, Support, Table
from opsql.connectors.predicates import Predicate
from opsql.connectors.store.table import StoreTable
from opsql.connectors.trino import Connector
from opsql.connectors.trino.statements import RefusalError, Statement
from opsql.connectors.trino.types import from_json
from opsql.engine.catalog.scope import Scope
from opsql.engine.config import FILE_NAME, TrinoEngine
from opsql.engine.execution.control import Batches
from opsql.engine.execution.sources import Source
from opsql.engine.planner.planning import Plan
from opsql.engine.trino.publishing import Publisher
from opsql.errors import DataError, Error, NotSupportedError, ProgrammingError
from opsql.schema import TableName
from opsql.translators.sql.trino import restored, to_trino

_SET_UP_SECONDS = 3600
_DATA_ERRORS = (
    "DIVISION_BY_ZERO",
    "INVALID_CAST_ARGUMENT",
    "INVALID_FUNCTION_ARGUMENT",
    "NUMERIC_VALUE_OUT_OF_RANGE",
    "SUBQUERY_MULTIPLE_ROWS",
)


class _ReadByTrino:
    """A table that does no work for the planner. The store's filters only choose its segments."""

    def __init__(self, table: Table) -> None:
        self.schema = table.schema
        self._support = Support.SUPERSET if isinstance(table, StoreTable) else Support.NONE

    def supports(self, predicate: Predicate) -> Support:
        return self._support

    def accepts(self, scan: Scan) -> bool:
        return False


class TrinoRunner:
    def __init__(self, settings: TrinoEngine) -> None:
        self._settings = settings
        self._set_up_at = -float("inf")

    def tables_to_plan(self, scope: Scope) -> dict[TableName, Table]:
        """Other sources are asked as ever, since Trino's connectors would give other answers."""
        self._connector(scope)
        return {
            name: cast(Table, _ReadByTrino(table))
            if isinstance(table, StoreTable) or self._owns(name)
            else table
            for name, table in scope.tables.items()
        }

    def explain(self, plan: Plan) -> str:
        return to_trino(plan.local.query, {n: str(r.table) for n, r in plan.requests.items()})

    def run(self, plan: Plan, sources: Mapping[str, Source], scope: Scope) -> Batches:
        # A query that will be refused should not copy anything first.
        self.explain(plan)
        sql = to_trino(plan.local.query, self._publish(plan, sources, scope))
        statement = Statement(self._connector(scope).cluster, sql, scope.session.zone)
        answer = _answer(statement, plan.local.schema, scope)
        scope.control.resources.callback(answer.close)
        return answer

    def _owns(self, name: TableName) -> bool:
        return name.catalog == self._settings.catalog and "." in name.schema

    def _connector(self, scope: Scope) -> Connector:
        name = self._settings.catalog
        connector = scope.directory.catalogs[name] if name else None
        if not isinstance(connector, Connector):
            raise ProgrammingError(
                f'the Trino engine needs a catalog of type "trino" in {FILE_NAME};'
                " if there are several, name one as 'trino_catalog' under [query]"
            )
        return connector

    def _publish(self, plan: Plan, sources: Mapping[str, Source], scope: Scope) -> dict[str, str]:
        selects, zone, publisher = {}, scope.session.zone, None
        for stream, source in sources.items():
            table, scan = source.table, source.scan
            if self._owns(plan.requests[stream].table):
                fields = enumerate(scan.result_schema(table.schema))
                items = (restored(f"_opsql_{n}", f.type, zone, counts=False) for n, f in fields)
                selects[stream] = f"SELECT {', '.join(items) or 1} FROM ({table.explain(scan)})"
                continue
            publisher = publisher or self._publisher(scope)
            if isinstance(table, StoreTable):
                selects[stream] = publisher.store_rows(table, scan, scope.control.check)
            else:
                selects[stream] = publisher.source_rows(source, scope.control.check)
        return selects

    def _publisher(self, scope: Scope) -> Publisher:
        site = scope.directory.catalogs.store.store.site
        if site.settings.bucket is None:
            raise ProgrammingError(
                f"Trino reads tables from a bucket; set [store.objects] in {FILE_NAME}"
            )
        run = partial(_perform, self._connector(scope))
        publisher = Publisher(site.objects, self._settings.iceberg_catalog, run, scope.session.zone)
        scope.control.resources.callback(publisher.close)
        if time.monotonic() - self._set_up_at > _SET_UP_SECONDS:
            publisher.set_up()
            self._set_up_at = time.monotonic()
        return publisher


def _perform(connector: Connector, sql: str) -> None:
    try:
        for _ in Statement(connector.cluster, sql).pages():
            pass
    except RefusalError as refusal:
        if refusal.error_name == "CATALOG_NOT_FOUND":
            raise ProgrammingError(f"{refusal}; `opsql trino FOLDER` writes its file") from None
        raise


def _answer(statement: Statement, schema: pa.Schema, scope: Scope) -> Batches:
    control = scope.control
    try:
        with control.interrupting(statement.cancel), closing(statement.pages()) as pages:
            for page in pages:
                control.check()
                control.report(_progress(page.stats))
                if page.rows:
                    columns = zip(zip(*page.rows, strict=True), schema.types, strict=False)
                    arrays = [from_json(list(values), of) for values, of in columns]
                    yield pa.RecordBatch.from_arrays(arrays, schema=schema)
    except Error as error:
        # A cancelled query fails in Trino too, but that is not the cause.
        control.check()
        name = getattr(error, "error_name", None)
        if name in _DATA_ERRORS:
            raise DataError(str(error)) from None
        if name == "GENERIC_USER_ERROR" and "cannot run on Trino" in str(error):
            raise NotSupportedError(str(error)) from None
        if name in ("NOT_SUPPORTED", "FUNCTION_NOT_FOUND"):
            raise NotSupportedError(f"{error}; use --engine embedded") from None
        raise
    except (pa.ArrowInvalid, OverflowError) as error:
        raise DataError(f"cannot read Trino's answer: {error}") from None


def _progress(stats: Mapping[str, Any]) -> str:
    splits = f"{stats.get('completedSplits', 0):,} of {stats.get('totalSplits', 0):,} splits"
    state, rows = str(stats.get("state")).lower(), stats.get("processedRows", 0)
    return f"Trino: {state}, {splits}, {rows:,} rows"
