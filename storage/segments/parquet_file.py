"""A segment's rows: ordinary Parquet, of which each piece is checked before it is decoded."""

import mmap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from opsql.errors import CorruptionError
from opsql.schema import TIME_TYPE
from opsql.storage.segments.files import SegmentFiles
from opsql.storage.segments.index_file import IndexFile, IndexWriter
from opsql.storage.segments.layout import ROW_GROUP_ROWS

_ZSTD_LEVEL = 1
_PARSED_FOOTER_GROWTH = 10
_CHUNK = np.dtype([("offset", "<u8"), ("size", "<u8"), ("checksum", "<u8")])


def _leaf_count(data_type: pa.DataType) -> int:
    inner = (data_type.field(index).type for index in range(data_type.num_fields))
    return sum(map(_leaf_count, inner)) or 1


def _leaves_by_field(schema: pa.Schema) -> dict[str, range]:
    """Parquet's columns by number, since a dotted name could also be a path into another field."""
    counts = [_leaf_count(field.type) for field in schema]
    ends = accumulate(counts)
    return {n: range(end - c, end) for n, c, end in zip(schema.names, counts, ends, strict=True)}


def _footer(data: memoryview | bytes) -> Any:
    return data[-8 - int.from_bytes(data[-8:-4], "little") :]


def _damaged(path: Path) -> CorruptionError:
    return CorruptionError(f"the segment {path} is missing or damaged; restore it from a backup")


def encode(rows: pa.Table, repetitive: Sequence[str]) -> pa.Buffer:
    encodings = {}
    for number, field in enumerate(rows.schema):
        if field.type == TIME_TYPE:
            coarse = _coarsest(rows.column(number))
            rows = rows.set_column(number, field.with_type(coarse.type), coarse)
        if field.name in repetitive or _shadows_a_path(field.name, rows.schema):
            continue
        if pa.types.is_integer(field.type) or field.type == TIME_TYPE:
            encodings[field.name] = "DELTA_BINARY_PACKED"
        elif pa.types.is_string(field.type):
            encodings[field.name] = "DELTA_LENGTH_BYTE_ARRAY"
    sink = pa.BufferOutputStream()
    pq.write_table(
        rows,
        sink,
        row_group_size=ROW_GROUP_ROWS,
        compression="zstd",
        compression_level=_ZSTD_LEVEL,
        use_dictionary=list(repetitive),
        column_encoding=encodings,
        # For other engines. The ends of free text would prune nothing.
        write_statistics=[f.name for f in rows.schema if pa.types.is_primitive(f.type)],
    )
    return sink.getvalue()


def _shadows_a_path(name: str, schema: pa.Schema) -> bool:
    """Options go by dotted path, so those for such a name could land on a nested column."""
    return "." in name and any(
        name.startswith(f"{field.name}.") for field in schema if pa.types.is_nested(field.type)
    )


def _coarsest(times: pa.ChunkedArray) -> pa.ChunkedArray:
    """Trailing zeros would cost 20 bits a row."""
    for unit in ("ms", "us"):
        try:
            return times.cast(pa.timestamp(unit, "UTC"))
        except pa.ArrowInvalid:
            continue
    return times


def add_checksums(index: IndexWriter, parquet: pa.Buffer) -> dict[str, Any]:
    """Parquet's own checksums leave out its page headers and its footer."""
    data = memoryview(parquet)
    metadata = pq.read_metadata(pa.BufferReader(parquet))
    chunks = np.empty((metadata.num_columns, metadata.num_row_groups), _CHUNK)
    for number in range(metadata.num_row_groups):
        group = metadata.row_group(number)
        for leaf in range(metadata.num_columns):
            chunk = group.column(leaf)
            start = chunk.dictionary_page_offset or chunk.data_page_offset
            size = chunk.total_compressed_size
            chunks[leaf, number] = start, size, xxh3_64_intdigest(data[start : start + size])
    index.add("chunks", chunks.ravel().view("<u8"))
    footer = _footer(data)
    return {
        "checksum": xxh3_64_hexdigest(data),
        "footer": (len(data) - len(footer), len(footer), xxh3_64_intdigest(footer)),
    }


def read_checked(files: SegmentFiles, checksum: str) -> pa.Buffer:
    """The whole file, which needs no index."""
    path = files.parquet
    try:
        data = files.read(path)
    except FileNotFoundError:
        raise _damaged(path) from None
    if xxh3_64_hexdigest(data) != checksum:
        raise _damaged(path)
    return pa.py_buffer(data)


def decode(parquet: pa.Buffer) -> pa.Table:
    rows = pq.ParquetFile(pa.BufferReader(parquet)).read()
    return rows.cast(pa.schema(f.with_type(_in_memory(f.type)) for f in rows.schema))


def _in_memory(data_type: pa.DataType) -> pa.DataType:
    return TIME_TYPE if pa.types.is_timestamp(data_type) else data_type


class ParquetReader:
    def __init__(self, files: SegmentFiles, index: IndexFile) -> None:
        self._files = files
        self._schema = index.table("schema").schema
        self._leaves = _leaves_by_field(self._schema)
        with self._present():
            self._file = files.open(files.parquet)
            footer = self._checked(self._file, *index.facts["footer"])
        self.size_bytes: int = sum(index.facts["footer"][:2])
        self._metadata = pq.read_metadata(pa.BufferReader(b"PAR1" + footer))
        self._chunks: NDArray[Any] = (
            index.array("chunks").view(_CHUNK).reshape(self._metadata.num_columns, -1)
        )
        # Arrow's readers keep state between calls, so each serves one thread at a time.
        self._idle: list[Any] = []
        self._lock = Lock()
        # The floor also bounds how many files the cache holds open.
        self.nbytes = max(_PARSED_FOOTER_GROWTH * len(footer), 2**21)

    @property
    def stored_schema(self) -> pa.Schema:
        """With times in the units that the file has them in."""
        return self._metadata.schema.to_arrow_schema()

    def read(self, names: Sequence[str], groups: Sequence[int]) -> list[pa.Array]:
        leaves = [leaf for name in names for leaf in self._leaves[name]]
        source = self._checked_source(leaves, groups)
        is_lasting = source is self._file
        with self._lock:
            reader = self._idle.pop() if is_lasting and self._idle else self._open(source)
        columns = _read(reader, leaves, groups)
        if is_lasting:
            self._idle.append(reader)
        types = (self._schema.field(name).type for name in names)
        return [c if c.type == t else c.cast(t) for c, t in zip(columns, types, strict=True)]

    def read_encoded(self, name: str) -> pa.Array:
        """A whole column, as a dictionary array if it holds strings."""
        leaves, groups = list(self._leaves[name]), range(self._chunks.shape[1])
        source = self._checked_source(leaves, groups)
        return _read(self._open(source, read_dictionary=leaves), leaves, groups)[0]

    def _open(self, source: Any, **options: Any) -> Any:
        return pq.ParquetFile(source, metadata=self._metadata, pre_buffer=False, **options).reader

    def _checked_source(self, leaves: list[int], groups: Sequence[int]) -> Any:
        """A file in which these chunks are sound."""
        chunks = [chunk for leaf in leaves for chunk in self._chunks[leaf, groups].tolist()]
        with self._present():
            if not isinstance(self._file, pa.OSFile):
                # A local copy may have come since.
                self._file = self._files.open(self._files.parquet)
            source = self._file
            if not isinstance(source, pa.OSFile):
                # As long as the file, but only the pages that are fetched take memory.
                sparse = mmap.mmap(-1, max(offset + size for offset, size, _ in chunks))
                for offset, data in source.read_ranges(chunk[:2] for chunk in chunks):
                    sparse[offset : offset + len(data)] = data
                source = pa.BufferReader(sparse)
        for chunk in chunks:
            self._checked(source, *chunk)
        return source

    def _checked(self, source: Any, offset: int, size: int, checksum: int) -> bytes:
        data: bytes = source.read_at(size, offset)
        if xxh3_64_intdigest(data) != checksum:
            raise _damaged(self._files.parquet)
        return data

    @contextmanager
    def _present(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise _damaged(self._files.parquet) from None


def _read(reader: Any, leaves: list[int], groups: Sequence[int]) -> list[pa.Array]:
    rows = reader.read_row_groups(list(groups), column_indices=leaves, use_threads=False)
    return [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in rows.columns]
