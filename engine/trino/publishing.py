"""Shows Trino the rows of one query's sources, as tables that last as long as the query."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import chain

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from opsql.connectors.contract import Scan
from opsql.connectors.store.export import Readable
from opsql.connectors.store.table import StoreTable
from opsql.engine.execution.sources import Source
from opsql.engine.trino.iceberg import METADATA_FILE, DataFile, write_table
from opsql.errors import Error
from opsql.storage.objects import Objects
from opsql.storage.site import random_id
from opsql.translators.sql import conform
from opsql.translators.sql.trino import restored
from opsql.translators.sql.trino.values import identifier, quote, spelled
from opsql.translators.sql.types import from_arrow, to_arrow

_SCHEMA = "queries"
_ABANDONED_SECONDS = 24 * 3600
_GROUP_BYTES = 32 * 2**20


class Publisher:
    """Each table is one snapshot's files, so a merge that comes later cannot show a row twice."""

    def __init__(self, objects: Objects, catalog: str, run: Callable[[str], object], zone: str):
        self._objects, self._catalog, self._run, self._zone = (
            objects,
            identifier(catalog),
            run,
            zone,
        )
        self._root = f"{objects.bucket.path}/trino/{_SCHEMA}"
        self._tables: list[str] = []

    def set_up(self) -> None:
        """Also clears away what killed processes have left."""
        self._run(f"CREATE SCHEMA IF NOT EXISTS {self._catalog}.{_SCHEMA}")
        with self._objects.reporting(f"list {self._root}"):
            found = self._objects.system.get_file_info(fs.FileSelector(self._root, True))
        for name in (folder.base_name for folder in found):
            made = name.removeprefix("q").partition("_")[0]
            if made.isdecimal() and time.time() - int(made) > _ABANDONED_SECONDS:
                self._withdraw(name)

    def store_rows(self, table: StoreTable, scan: Scan, check: Callable[[], None]) -> str:
        """Unsealed rows are copied, with the segments whose fields need converting."""
        segments, rest = table.export(scan)
        layouts: dict[tuple[pa.DataType | None, ...], list[Readable]] = defaultdict(list)
        for segment in segments:
            layouts[segment.types].append(segment)
        schema = scan.result_schema(table.schema)
        selects = [self._in_place(schema, alike) for alike in layouts.values()]
        return " UNION ALL ".join([*selects, self._copied(schema, rest, check)])

    def source_rows(self, source: Source, check: Callable[[], None]) -> str:
        return self._copied(source.scan.result_schema(source.table.schema), source.read(), check)

    def close(self) -> None:
        while self._tables:
            self._withdraw(self._tables.pop())

    def _withdraw(self, name: str) -> None:
        # Never DROP TABLE, which is free to delete a table's files.
        with suppress(Error):
            self._run(f"CALL {self._catalog}.system.unregister_table('{_SCHEMA}', {quote(name)})")
        with suppress(Error):
            self._objects.delete_all(f"{self._root}/{name}")

    def _in_place(self, schema: pa.Schema, segments: Sequence[Readable]) -> str:
        types = segments[0].types
        held = {name: of for name, of in zip(schema.names, types, strict=True) if of is not None}
        files = [
            DataFile(self._objects.key_of(s.files.parquet), s.rows, s.size_bytes) for s in segments
        ]
        return self._select(schema, held, self._register(self._new_name(), held, list(held), files))

    def _copied(
        self, schema: pa.Schema, batches: Iterable[pa.RecordBatch], check: Callable[[], None]
    ) -> str:
        batches = filter(len, batches)
        if (first := next(batches, None)) is None:
            return f"{self._select(schema, {}, '(VALUES 1)')} WHERE false"
        name, held = self._new_name(), dict(zip(schema.names, schema.types, strict=True))
        stored, key, rows = _stored_schema(held), f"{self._root}/{name}/rows.parquet", 0
        with (
            self._objects.reporting(f"write {key}"),
            self._objects.system.open_output_stream(key) as stream,
        ):
            with pq.ParquetWriter(stream, stored, compression="zstd") as writer:
                group: list[pa.RecordBatch] = []
                for batch in chain([first], batches, [None]):
                    check()
                    if batch is not None:
                        filled = batch if held else pa.record_batch([pa.nulls(len(batch))], ["c0"])
                        group.append(conform(filled, stored))
                        rows += len(batch)
                    if group and (batch is None or sum(b.nbytes for b in group) >= _GROUP_BYTES):
                        writer.write_table(pa.Table.from_batches(group))
                        group = []
            file = DataFile(key, rows, stream.tell())
        return self._select(schema, held, self._register(name, held, stored.names, [file]))

    def _new_name(self) -> str:
        self._tables.append(f"q{time.time():.0f}_{random_id()}")
        return self._tables[-1]

    def _register(
        self, name: str, held: dict[str, pa.DataType], names: list[str], files: list[DataFile]
    ) -> str:
        folder = f"{self._root}/{name}"
        write_table(self._objects, folder, _stored_schema(held), names or [name], files)
        place = ", ".join(map(quote, (_SCHEMA, name, f"s3://{folder}", METADATA_FILE)))
        self._run(f"CALL {self._catalog}.system.register_table({place})")
        return f"{self._catalog}.{_SCHEMA}.{name}"

    def _select(self, schema: pa.Schema, held: dict[str, pa.DataType], source: str) -> str:
        values = {
            name: restored(f"c{place}", of, self._zone, counts=True)
            for place, (name, of) in enumerate(held.items())
        }
        items = (
            f"CAST({values.get(f.name, 'NULL')} AS {spelled(from_arrow(f.type, self._zone))})"
            for f in schema
        )
        return f"SELECT {', '.join(items) or 1} FROM {source}"


def _stored_schema(held: dict[str, pa.DataType]) -> pa.Schema:
    types = map(_stored_type, held.values() or [pa.bool_()])
    return pa.schema((f"c{place}", of) for place, of in enumerate(types))


def _stored_type(of: pa.DataType) -> pa.DataType:
    """Iceberg's times stop at microseconds, so they go as numbers. Its names must be plain."""
    if pa.types.is_map(of):
        return pa.map_(_stored_type(of.key_type), _stored_type(of.item_type))
    if pa.types.is_list(of):
        return pa.list_(_stored_type(of.value_type))
    if pa.types.is_struct(of):
        return pa.struct((f"f{n}", _stored_type(member.type)) for n, member in enumerate(of))
    if pa.types.is_timestamp(of):
        return pa.int64()
    sql_type = to_arrow(from_arrow(of))
    return {pa.int8(): pa.int32(), pa.int16(): pa.int32(), pa.null(): pa.bool_()}.get(
        sql_type, sql_type
    )
