"""Events that have been read from files, offered as a table."""

import os
import tempfile
from collections.abc import Generator, Iterator
from typing import IO

import pyarrow as pa

from opsql.connectors.contract import Scan, Support
from opsql.connectors.evaluate import answer
from opsql.connectors.predicates import Predicate, fields_of
from opsql.schema import TableSchema
from opsql.storage.entries import decode_rows, encode_rows
from opsql.storage.fields import merge_schemas
from opsql.types import conform

MEMORY_BYTES = 2**27


class Spool:
    """Holds batches until the last one has settled the types, on disk if they are many."""

    def __init__(self, schema: pa.Schema | None = None) -> None:
        self.schema = schema or pa.schema([])
        self.rows = 0
        self._held: list[pa.RecordBatch] = []
        self._held_bytes = 0
        self._file: IO[bytes] | None = None
        self._sizes: list[int] = []

    @property
    def is_in_memory(self) -> bool:
        return self._file is None

    def add(self, batch: pa.RecordBatch) -> None:
        self.schema = merge_schemas(self.schema, batch.schema)
        self.rows += batch.num_rows
        self._held_bytes += batch.nbytes
        if self._held_bytes <= MEMORY_BYTES:
            self._held.append(batch)
            return
        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
        self._sizes.append(self._file.write(encode_rows(batch)))
        self._file.flush()

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        yield from self._held
        offset = 0
        for size in self._sizes:
            assert self._file is not None
            yield decode_rows(os.pread(self._file.fileno(), size, offset))
            offset += size

    def __del__(self) -> None:
        if self._file:
            self._file.close()


class SpooledTable:
    def __init__(self, spool: Spool, schema: TableSchema, description: str) -> None:
        self.schema = schema
        self._spool = spool
        self._description = description

    def supports(self, predicate: Predicate) -> Support:
        return Support.EXACT

    def accepts(self, scan: Scan) -> bool:
        return scan.grouping is None

    def explain(self, scan: Scan) -> str:
        return f"read {self._description} ({self._spool.rows:,} rows)"

    def read(self, scan: Scan) -> Generator[pa.RecordBatch]:
        names = {*scan.columns, *(key.field for key in scan.order)}
        names = names.union(*map(fields_of, scan.filters))
        wanted = pa.schema((name, self.schema.by_name[name].type) for name in names)
        return answer(scan, self.schema, (conform(batch, wanted) for batch in self._spool))

    def close(self) -> None:
        pass
