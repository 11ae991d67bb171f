"""The store's tables, to read and to write."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from opsql.connectors.store.table import StoreTable
from opsql.connectors.store.workers import Workers
from opsql.schema import POSITION, TableSchema
from opsql.storage.events import prepare_events
from opsql.storage.fields import declared_types, describe
from opsql.storage.settings import Settings
from opsql.storage.store import Store


class StoreConnector:
    default_schema = "default"

    def __init__(self, folder: Path, settings: Settings | None = None) -> None:
        self.store = Store(folder, settings)
        self._workers = Workers()
        self._described: dict[str, tuple[pa.Schema, TableSchema]] = {}

    def list_schemas(self) -> list[str]:
        return [self.default_schema]

    def list_tables(self, schema: str) -> list[str]:
        return self.store.tables() if schema == self.default_schema else []

    def open_table(self, schema: str, name: str) -> StoreTable | None:
        snapshot = self.store.snapshot(name) if schema == self.default_schema else None
        if snapshot is None:
            return None
        known = self._described.get(name)
        if known is None or known[0] is not snapshot.schema:
            known = self._described[name] = snapshot.schema, describe(snapshot.schema)
        return StoreTable(snapshot, known[1], self._workers)

    def prepare(
        self,
        table: str,
        batch: pa.RecordBatch,
        *,
        declared: Mapping[str, str] | None = None,
        time_field: str | None = None,
        zone: str = "UTC",
    ) -> pa.RecordBatch:
        """The batch as `Store.append` takes it. Types that earlier writes declared still apply."""
        if (stored := self.store.schema(table)) is not None:
            declared = declared_types(stored) | dict(declared or {})
        return prepare_events(batch, declared=declared, time_field=time_field, zone=zone)

    def append(
        self,
        table: str,
        batch: pa.RecordBatch,
        *,
        declared: Mapping[str, str] | None = None,
        time_field: str | None = None,
        zone: str = "UTC",
        **options: Any,
    ) -> range | None:
        """`options` are those of `Store.append`."""
        events = self.prepare(table, batch, declared=declared, time_field=time_field, zone=zone)
        return self.store.append(table, events, **options)

    def delete(self, table: str, positions: pa.Array | range) -> int:
        if isinstance(positions, range):
            positions = pa.arange(positions.start, positions.stop)
        if not len(positions):
            return 0
        ends = pc.min_max(positions).as_py()
        within = range(ends["min"], ends["max"] + 1)
        return self.store.delete(table, lambda rows: pc.is_in(rows[POSITION], positions), within)

    def close(self) -> None:
        self._workers.close()
        self.store.close()
