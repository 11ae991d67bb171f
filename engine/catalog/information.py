"""The tables that list other tables: each catalog's `information_schema`, and `system`."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from opsql.connectors.contract import Scan, Support, Table
from opsql.connectors.evaluate import selects
from opsql.connectors.predicates import Predicate, fields_of
from opsql.engine.catalog.directory import Directory, is_local
from opsql.engine.catalog.listings import INFORMATION_SCHEMA, Listing, jdbc_type, listings_in
from opsql.engine.execution.control import Batches
from opsql.errors import NotSupportedError, ProgrammingError
from opsql.schema import Field, TableName, TableSchema
from opsql.translators.sql.types import from_arrow

if TYPE_CHECKING:
    from opsql.engine.catalog.scope import Scope

Facts = dict[str, Any]

_LEVELS = ("catalog", "schema", "table")


def type_name(field: Field) -> str:
    try:
        return str(from_arrow(field.type))
    except NotSupportedError:
        return "unknown"


def open_table(name: TableName, new_scope: Callable[[], Scope]) -> Table | None:
    listing = listings_in(name.catalog, name.schema).get(name.table)
    return _ListingTable(name, listing, new_scope) if listing else None


@dataclass(frozen=True)
class _ListingTable:
    name: TableName
    listing: Listing
    new_scope: Callable[[], Scope]

    @property
    def schema(self) -> TableSchema:
        return self.listing.schema

    def supports(self, predicate: Predicate) -> Support:
        # Describing every table of a large catalog takes a request for each.
        return Support.SUPERSET if self._level_of(predicate) else Support.NONE

    def accepts(self, scan: Scan) -> bool:
        return False

    def explain(self, scan: Scan) -> str:
        return f"list {self.name}"

    def read(self, scan: Scan) -> Batches:
        schema = pa.schema((field.name, field.type) for field in self.schema.fields)
        columns = self.listing.facts_by_column
        rows = [{c: facts.get(fact) for c, fact in columns.items()} for facts in self._rows(scan)]
        yield pa.RecordBatch.from_pylist(rows, schema).select(scan.columns)

    def close(self) -> None:
        pass

    def _level_of(self, predicate: Predicate) -> str | None:
        column, *others = fields_of(predicate) or [""]
        fact = self.listing.facts_by_column.get(column)
        return fact if fact in _LEVELS and not others else None

    def _wanted(self, scan: Scan, level: str, names: list[str]) -> list[str]:
        listed = pa.array(names, pa.string())
        for test in scan.filters:
            if self._level_of(test) == level:
                batch = pa.record_batch(dict.fromkeys(fields_of(test), listed))
                listed = listed.filter(selects(test, batch))
        return list(listed.to_pylist())

    def _rows(self, scan: Scan) -> Iterator[Facts]:
        directory, each = self.new_scope().directory, self.listing.each
        if not isinstance(each, str):
            yield from map(dict, each)
            return
        of_all = self.name.schema != INFORMATION_SCHEMA
        catalogs = directory.catalogs.names() if of_all else [self.name.catalog]
        for catalog in self._wanted(scan, "catalog", catalogs):
            if each == "catalog":
                yield {"catalog": catalog}
                continue
            for schema in self._wanted(scan, "schema", directory.schemas(catalog)):
                if each == "schema":
                    yield {"catalog": catalog, "schema": schema}
                    continue
                for table in self._wanted(scan, "table", directory.tables(catalog, schema)):
                    yield from self._of_table(TableName(catalog, schema, table), directory)

    def _of_table(self, name: TableName, directory: Directory) -> Iterator[Facts]:
        view = directory.views.get(name.table) if is_local(name.catalog, name.schema) else None
        facts = {"catalog": name.catalog, "schema": name.schema, "table": name.table}
        if self.listing.each == "column":
            yield from (facts | column for column in self._columns(name))
        elif view:
            yield facts | {"kind": "VIEW", "jdbc_kind": "VIEW", "sql": view.sql}
        elif self.listing.each == "table":
            yield facts | {"kind": "BASE TABLE", "jdbc_kind": "TABLE"}

    def _columns(self, name: TableName) -> Iterator[Facts]:
        scope = self.new_scope()
        with closing(scope.control):
            try:
                schema = scope.schema_of(name)
            except ProgrammingError:
                # As in Trino, a view whose table is gone does not hide the other tables' columns.
                schema = None
        shown = [field for field in schema.fields if not field.hidden] if schema else []
        for position, field in enumerate(shown, start=1):
            yield {"column": field.name, "position": position, **jdbc_type(type_name(field))}
