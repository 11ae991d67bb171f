"""A folder of CSV, JSON and Parquet files as a catalog, for lookups such as a list of hosts."""

import threading
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from opsql.connectors.files.content import File
from opsql.connectors.files.formats import open_reader
from opsql.connectors.files.names import without_compression
from opsql.connectors.files.reading import Reading
from opsql.connectors.files.table import Spool, SpooledTable
from opsql.connectors.files.text import Lines
from opsql.connectors.settings import Settings
from opsql.errors import DataError, ProgrammingError
from opsql.schema import POSITION, TIME, TableSchema
from opsql.storage.declared import check_declared
from opsql.storage.events import prepare_events
from opsql.storage.fields import describe
from opsql.timestamps import check_zone

_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".avro")


class Connector:
    """Each file is a table, named without its suffix. It is read again when it has changed."""

    default_schema = "default"

    def __init__(self, catalog: str, values: Mapping[str, Any]) -> None:
        own = {"path": str, "encoding": str, "date_order": str, "zone": str, "types": dict}
        self._settings = settings = Settings(catalog, values, **own)
        if not settings.get("path"):
            raise settings.mistake("'path' must name a folder or a file")
        self._path = Path(settings.get("path"))
        self._zone = settings.get("zone", "UTC")
        try:
            self._reading = Reading(
                encoding=settings.get("encoding", "utf-8"), date_order=settings.get("date_order")
            )
            check_zone(self._zone)
            check_declared(settings.get("types", {}))
        except ProgrammingError as error:
            raise settings.mistake(str(error)) from None
        self._tables: dict[Path, tuple[object, SpooledTable]] = {}
        self._loading = threading.Lock()

    def list_schemas(self) -> list[str]:
        return [self.default_schema]

    def list_tables(self, schema: str) -> list[str]:
        return sorted(self._files()) if schema == self.default_schema else []

    def open_table(self, schema: str, name: str) -> SpooledTable | None:
        if schema != self.default_schema or (path := self._files().get(name)) is None:
            return None
        try:
            with self._loading, File(str(path), self._reading.encoding) as file:
                status = file.status
                version = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
                if path not in self._tables or self._tables[path][0] != version:
                    self._tables[path] = version, self._load(name, file)
                return self._tables[path][1]
        except (DataError, OSError) as error:
            why = getattr(error, "strerror", None) or error
            raise self._settings.failure(f"{path}: {why}") from None

    def close(self) -> None:
        self._tables.clear()

    def _files(self) -> dict[str, Path]:
        """Files that differ only in their suffixes go by their whole names."""
        try:
            paths = [self._path] if self._path.is_file() else list(self._path.iterdir())
        except OSError as error:
            raise self._settings.failure(f"{self._path}: {error.strerror}") from None
        by_stem: dict[str, list[Path]] = {}
        for path in paths:
            bare = Path(without_compression(path.name))
            if bare.suffix.lower() in _SUFFIXES and path.is_file() and bare.name[0] != ".":
                by_stem.setdefault(bare.stem, []).append(path)
        return {
            stem if len(alike) == 1 else path.name: path
            for stem, alike in by_stem.items()
            for path in alike
        }

    def _load(self, name: str, file: File) -> SpooledTable:
        types = self._settings.get("types", {}).items()
        declared = {k.removeprefix(f"{name}."): v for k, v in types if k.startswith(f"{name}.")}
        time_field = self._settings.get("time_fields", {}).get(name)
        declared |= {time_field: "date"} if time_field else {}
        reading = replace(self._reading, declared=declared)
        spool, has_own_time = Spool(), False
        for block in open_reader(file, reading, Lines).blocks():
            for piece in block.parse():
                has_own_time |= TIME in piece.events.schema.names
                spool.add(prepare_events(piece.events, declared=declared, zone=self._zone))
        left_out = (POSITION,) if has_own_time else (POSITION, TIME)
        fields = tuple(f for f in describe(spool.schema).fields if f.name not in left_out)
        time_field = TIME if has_own_time else self._settings.time_field(name, fields)
        return SpooledTable(spool, TableSchema(fields, time_field), file.name)
