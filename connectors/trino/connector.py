"""A Trino catalog. Each of its schemas is named `catalog.schema` after the remote one."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import orjson

from opsql.connectors.settings import Settings
from opsql.connectors.trino.statements import Cluster, RefusalError, Statement
from opsql.connectors.trino.table import TrinoTable
from opsql.connectors.trino.types import ColumnType, columns_of
from opsql.schema import TableSchema
from opsql.translators.sql.trino.values import identifier

_ABSENT = ("CATALOG_NOT_FOUND", "SCHEMA_NOT_FOUND", "TABLE_NOT_FOUND")


class TrinoConnector:
    def __init__(self, catalog: str, settings: Mapping[str, Any]) -> None:
        self._settings = Settings(catalog, settings, token=str, schema=str)
        if _qualified(self.default_schema) is None:
            raise self._settings.mistake("'schema' must name a catalog too, as in \"hive.logs\"")
        self.cluster = Cluster(self._settings)
        self._describe = lru_cache(maxsize=256)(self._build_schema)

    @property
    def default_schema(self) -> str:
        return str(self._settings.get("schema", "system.runtime"))

    def list_schemas(self) -> list[str]:
        sql = "SELECT table_catalog || '.' || table_schem FROM system.jdbc.schemas ORDER BY 1"
        return self._names(sql)

    def list_tables(self, schema: str) -> list[str]:
        place = _qualified(schema)
        return self._names(f"SHOW TABLES FROM {place}") if place else []

    def open_table(self, schema: str, name: str) -> TrinoTable | None:
        if not (place := _qualified(schema)) or not name:
            return None
        source = f"{place}.{identifier(name)}"
        pages = self._ask(f"SELECT * FROM {source} LIMIT 0")
        if not pages:
            return None
        declared = next(page.columns for page in pages if page.columns)
        table_schema, columns = self._describe(f"{schema}.{name}", orjson.dumps(declared))
        return TrinoTable(self.cluster, table_schema, source, columns)

    def close(self) -> None:
        self.cluster.close()

    def _ask(self, sql: str) -> list[Any]:
        """No pages if what the statement names is not there."""
        try:
            return list(Statement(self.cluster, sql).pages())
        except RefusalError as refusal:
            if refusal.error_name in _ABSENT:
                return []
            raise

    def _names(self, sql: str) -> list[str]:
        return [name for page in self._ask(sql) for (name,) in page.rows]

    def _build_schema(
        self, table: str, declared: bytes
    ) -> tuple[TableSchema, dict[str, tuple[ColumnType, str]]]:
        columns = [
            leaf
            for column in orjson.loads(declared)
            for name in [column["name"]]
            for leaf in columns_of((name,), column["typeSignature"], identifier(name))
        ]
        fields = tuple(field for field, _, _ in columns)
        schema = TableSchema(fields, self._settings.time_field(table, fields))
        return schema, {field.name: (of, stored) for field, of, stored in columns}


def _qualified(schema: str) -> str | None:
    catalog, _, name = schema.partition(".")
    return f"{identifier(catalog)}.{identifier(name)}" if catalog and name else None
