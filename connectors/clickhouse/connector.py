"""A ClickHouse catalog, whose schemas are its databases."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from threading import Lock
from typing import Any
from uuid import uuid4

from cachetools import LRUCache

from opsql.connectors.clickhouse.sessions import (
    EMBEDDED_SCHEME,
    EmbeddedSession,
    HttpSession,
    RefusalError,
    Session,
)
from opsql.connectors.clickhouse.table import ClickHouseTable
from opsql.connectors.clickhouse.types import (
    Column,
    columns_of,
    identifier,
    keyed_column,
    keys_of,
    quote,
)
from opsql.connectors.settings import Settings
from opsql.schema import TableSchema

# Without FINAL, these engines answer differently before and after a merge.
_MERGING_ENGINES = ("Replacing", "Collapsing", "Summing", "Aggregating", "Coalescing")

_DESCRIBE = """
SELECT name, type, (SELECT any(engine) FROM system.tables WHERE database = {0} AND name = {1})
FROM system.columns WHERE database = {0} AND table = {1} AND default_kind != 'EPHEMERAL'
ORDER BY position"""

_SAMPLED_ROWS = 10_000
_MOST_KEYS = 1000
_SAMPLE_SECONDS = 60


@dataclass(frozen=True)
class _Known:
    definition: bytes | None
    expiry: float
    schema: TableSchema
    source: str
    columns: dict[str, Column]


class ClickHouseConnector:
    def __init__(self, catalog: str, settings: Mapping[str, Any]) -> None:
        self.settings = Settings(
            catalog,
            settings,
            database=str,
            with_final=list,
            without_final=list,
            use_index_analyzers=bool,
        )
        embedded = self.settings.get("url", "").startswith(EMBEDDED_SCHEME)
        self.session: Session = (EmbeddedSession if embedded else HttpSession)(self.settings)
        self._known: LRUCache[str, _Known] = LRUCache(256)
        self._lock = Lock()

    @property
    def default_schema(self) -> str:
        return str(self.settings.get("database", "default"))

    def list_schemas(self) -> list[str]:
        return [name for (name,) in self.ask("SELECT name FROM system.databases ORDER BY name")]

    def list_tables(self, schema: str) -> list[str]:
        sql = f"SELECT name FROM system.tables WHERE database = {quote(schema)} ORDER BY name"
        return [name for (name,) in self.ask(sql)]

    def open_table(self, schema: str, name: str) -> ClickHouseTable | None:
        source = f"{identifier(schema)}.{identifier(name)}"
        try:
            # The cheapest request that tells whether a table has changed.
            definition = self.session.text(f"SHOW CREATE TABLE {source}")
        except RefusalError:
            # The table is absent, or this user may see only some of its columns.
            definition = None
        with self._lock:
            known = self._known.get(source)
        is_current = known and definition and known.definition == definition
        if not (known and is_current and time.monotonic() < known.expiry):
            if (known := self._describe(schema, name, definition, known)) is None:
                return None
            with self._lock:
                self._known[source] = known
        return self._table(known)

    def recall_table(self, schema: str, name: str) -> ClickHouseTable | None:
        with self._lock:
            known = self._known.get(f"{identifier(schema)}.{identifier(name)}")
        is_recent = known and known.definition and time.monotonic() < known.expiry
        return self._table(known) if known and is_recent else None

    def _table(self, known: _Known) -> ClickHouseTable:
        by_tokens = self.settings.get("use_index_analyzers", False)
        return ClickHouseTable(
            self.session, known.schema, known.source, known.columns, by_tokens=by_tokens
        )

    def close(self) -> None:
        self.session.close()

    def ask(self, sql: str) -> tuple[tuple[str, ...], ...]:
        return tuple(
            row
            for batch in self.session.stream(sql, f"opsql-{uuid4()}")
            for row in zip(*(column.cast("string").to_pylist() for column in batch), strict=True)
        )

    def _describe(
        self, schema: str, name: str, definition: bytes | None, earlier: _Known | None
    ) -> _Known | None:
        declared = self.ask(_DESCRIBE.format(quote(schema), quote(name)))
        if not declared:
            return None
        full_name, engine = f"{schema}.{name}", declared[0][2] or ""
        source = f"{identifier(schema)}.{identifier(name)}"
        columns = {
            column.field.name: column
            for column_name, type_name, _ in declared
            for column in columns_of((column_name,), type_name, identifier(column_name))
        }
        # Reading even a little of a view may take as long as all of it.
        if engine.endswith(("MergeTree", "Distributed")):
            columns = self._keyed_columns(source, declared) | columns

        def is_listed(setting: str) -> bool:
            return any(fnmatchcase(full_name, p) for p in self.settings.get(setting, ()))

        merges = any(kind in engine for kind in _MERGING_ENGINES) or is_listed("with_final")
        source += " FINAL" if merges and not is_listed("without_final") else ""
        fields = tuple(sorted((c.field for c in columns.values()), key=lambda field: field.hidden))
        described = TableSchema(fields, self.settings.time_field(full_name, fields))
        if earlier and earlier.schema == described:
            described = earlier.schema
        return _Known(definition, time.monotonic() + _SAMPLE_SECONDS, described, source, columns)

    def _keyed_columns(
        self, source: str, declared: tuple[tuple[str, ...], ...]
    ) -> dict[str, Column]:
        """A hidden column, such as `attributes.region`, for each key in a sample of rows."""
        columns = []
        for name, type_name, _ in declared:
            if keys := keys_of(type_name, identifier(name)):
                sample = f"SELECT {keys} AS _opsql_keys FROM {source} LIMIT {_SAMPLED_ROWS}"
                found = self.ask(
                    f"SELECT DISTINCT toValidUTF8(arrayJoin(_opsql_keys)) AS key FROM ({sample})"
                    f" ORDER BY key LIMIT {_MOST_KEYS}"
                )
                columns += [keyed_column(name, type_name, key) for (key,) in found]
        return {column.field.name: column for column in columns}
