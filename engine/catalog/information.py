"""Each catalog's `information_schema`, with Trino's columns."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from opsql.connectors.contract import Scan, Support, Table
from opsql.connectors.predicates import In, Predicate
from opsql.engine.catalog.directory import is_local
from opsql.engine.execution.control import Batches
from opsql.errors import NotSupportedError, ProgrammingError
from opsql.schema import Field, TableName, TableSchema
from opsql.translators.sql.types import from_arrow

if TYPE_CHECKING:
    from opsql.engine.catalog.scope import Scope

_TABLE = "table_catalog table_schema table_name"
_COLUMNS = {
    "schemata": "catalog_name schema_name",
    "tables": f"{_TABLE} table_type",
    "views": f"{_TABLE} view_definition",
    "columns": f"{_TABLE} column_name ordinal_position column_default is_nullable data_type"
    " comment",
}
_SCHEMAS = {
    table: TableSchema(
        tuple(
            Field(n, pa.int64() if n == "ordinal_position" else pa.string()) for n in names.split()
        )
    )
    for table, names in _COLUMNS.items()
}


def type_name(field: Field) -> str:
    try:
        return str(from_arrow(field.type))
    except NotSupportedError:
        return "unknown"


def open_table(name: TableName, new_scope: Callable[[], "Scope"]) -> Table | None:
    return _InformationTable(name, new_scope) if name.table in _SCHEMAS else None


@dataclass(frozen=True)
class _InformationTable:
    name: TableName
    new_scope: Callable[[], "Scope"]

    @property
    def schema(self) -> TableSchema:
        return _SCHEMAS[self.name.table]

    def supports(self, predicate: Predicate) -> Support:
        # Describing every table of a large catalog takes a request for each.
        narrows = isinstance(predicate, In) and predicate.field in ("table_schema", "table_name")
        return Support.SUPERSET if narrows else Support.NONE

    def accepts(self, scan: Scan) -> bool:
        return False

    def explain(self, scan: Scan) -> str:
        return f"list the {self.name.table} of catalog {self.name.catalog}"

    def read(self, scan: Scan) -> Batches:
        schema = pa.schema((field.name, field.type) for field in self.schema.fields)
        rows = [dict(zip(schema.names, row, strict=True)) for row in self._rows(scan)]
        yield pa.RecordBatch.from_pylist(rows, schema).select(scan.columns)

    def close(self) -> None:
        pass

    def _rows(self, scan: Scan) -> Iterator[tuple[Any, ...]]:
        def wanted(column: str, names: Iterable[str]) -> list[str]:
            tests = [f.values for f in scan.filters if isinstance(f, In) and f.field == column]
            return [name for name in names if all(name in values for values in tests)]

        directory, catalog = self.new_scope().directory, self.name.catalog
        for schema in wanted("table_schema", directory.schemas(catalog)):
            if self.name.table == "schemata":
                yield catalog, schema
                continue
            for table in wanted("table_name", directory.tables(catalog, schema)):
                view = directory.views.get(table) if is_local(catalog, schema) else None
                if self.name.table == "tables":
                    yield catalog, schema, table, "VIEW" if view else "BASE TABLE"
                elif self.name.table == "columns":
                    for row in self._columns(TableName(catalog, schema, table)):
                        yield catalog, schema, table, *row
                elif view:
                    yield catalog, schema, table, view.sql

    def _columns(self, name: TableName) -> Iterator[tuple[Any, ...]]:
        scope = self.new_scope()
        with closing(scope.control):
            try:
                schema = scope.schema_of(name)
            except ProgrammingError:
                # As in Trino, a view whose table is gone does not hide the other tables' columns.
                schema = None
        shown = [field for field in schema.fields if not field.hidden] if schema else []
        for position, field in enumerate(shown, start=1):
            yield field.name, position, None, "YES", type_name(field), None
