"""A ClickHouse catalog, whose schemas are its databases."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any
from uuid import uuid4

from opsql.connectors.clickhouse.sessions import (
    EMBEDDED_SCHEME,
    EmbeddedSession,
    HttpSession,
    Session,
)
from opsql.connectors.clickhouse.table import ClickHouseTable
from opsql.connectors.clickhouse.types import Column, columns_of, identifier, quote
from opsql.connectors.settings import Settings
from opsql.schema import TableSchema

# Without FINAL, these engines answer differently before and after a merge.
_MERGING_ENGINES = ("Replacing", "Collapsing", "Summing", "Aggregating", "Coalescing")

_DESCRIBE = """
SELECT name, type, (SELECT any(engine) FROM system.tables WHERE database = {0} AND name = {1})
FROM system.columns WHERE database = {0} AND table = {1} AND default_kind != 'EPHEMERAL'
ORDER BY position"""


class ClickHouseConnector:
    def __init__(self, catalog: str, settings: Mapping[str, Any]) -> None:
        self.settings = Settings(catalog, settings, database=str, without_final=list)
        embedded = self.settings.get("url", "").startswith(EMBEDDED_SCHEME)
        self.session: Session = (EmbeddedSession if embedded else HttpSession)(self.settings)
        self._describe = lru_cache(maxsize=256)(self._build_schema)

    @property
    def default_schema(self) -> str:
        return str(self.settings.get("database", "default"))

    def list_schemas(self) -> list[str]:
        return [name for (name,) in self.ask("SELECT name FROM system.databases ORDER BY name")]

    def list_tables(self, schema: str) -> list[str]:
        sql = f"SELECT name FROM system.tables WHERE database = {quote(schema)} ORDER BY name"
        return [name for (name,) in self.ask(sql)]

    def open_table(self, schema: str, name: str) -> ClickHouseTable | None:
        declared = self.ask(_DESCRIBE.format(quote(schema), quote(name)))
        if not declared:
            return None
        full_name = f"{schema}.{name}"
        table_schema, columns = self._describe(full_name, declared)
        source = f"{identifier(schema)}.{identifier(name)}"
        merges = any(engine in (declared[0][2] or "") for engine in _MERGING_ENGINES)
        exempt = any(fnmatchcase(full_name, p) for p in self.settings.get("without_final", ()))
        source += " FINAL" if merges and not exempt else ""
        return ClickHouseTable(self.session, table_schema, source, columns)

    def close(self) -> None:
        self.session.close()

    def ask(self, sql: str) -> tuple[tuple[str, ...], ...]:
        return tuple(
            row
            for batch in self.session.stream(sql, f"opsql-{uuid4()}")
            for row in zip(*(column.cast("string").to_pylist() for column in batch), strict=True)
        )

    def _build_schema(
        self, table: str, declared: tuple[tuple[str, ...], ...]
    ) -> tuple[TableSchema, dict[str, Column]]:
        columns = {
            column.field.name: column
            for name, type_name, _ in declared
            for column in columns_of((name,), type_name, identifier(name))
        }
        fields = tuple(column.field for column in columns.values())
        return TableSchema(fields, self.settings.time_field(table, fields)), columns
