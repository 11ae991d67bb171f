"""Reads Parquet and Avro, in which a position is a count of rows."""

import os
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import IO, NamedTuple

import pyarrow as pa

from opsql.connectors.files.blocks import BLOCK_BYTES, Block, Piece
from opsql.connectors.files.content import Content, File
from opsql.connectors.files.fingerprint import END_BYTES, Fingerprint
from opsql.errors import DataError
from opsql.records import MAX_CELLS, to_batches
from opsql.types import check_sound

_BATCH_ROWS = 2**16


class _Rows(NamedTuple):
    piece: Piece

    @property
    def last(self) -> bool:
        return self.piece.last

    def parse(self) -> Iterator[Piece]:
        yield self.piece

    def divide(self, piece: Piece, edges: Sequence[int]) -> list[Piece]:
        return [
            piece._replace(events=piece.events[a:b], start=piece.start + a, end=piece.start + b)
            for a, b in pairwise(edges)
        ]


@dataclass(frozen=True)
class BinaryReader:
    content: Content
    read: Callable[[IO[bytes]], Iterator[pa.RecordBatch]]

    def has_grown(self, start: int, end: int) -> bool:
        return False

    def blocks(self, start: int = 0, stops: Collection[int] = ()) -> Iterator[Block]:
        with _seekable(self.content) as file:
            size, row = file.seek(0, os.SEEK_END), 0
            file.seek(max(size - END_BYTES, 0))
            fingerprint = Fingerprint.of(size, self.content.head, file.read(min(size, END_BYTES)))
            file.seek(0)
            for batch in self.read(file):
                first, row = row, row + batch.num_rows
                edges = sorted({at for at in (first, start, *stops, row) if first <= at <= row})
                for begin, end in pairwise(edges):
                    if begin >= start:
                        rows = batch.slice(begin - first, end - begin)
                        yield _Rows(Piece(rows, begin, end, 0, fingerprint))
        yield _Rows(Piece(pa.record_batch({}), row, row, size, fingerprint, last=True))


@contextmanager
def _seekable(content: Content) -> Iterator[IO[bytes]]:
    if isinstance(content, File) and content.is_plain:
        with content.stored() as file:
            yield file
        return
    with tempfile.TemporaryFile() as spool:
        while spool.write(content.read(spool.tell(), BLOCK_BYTES)) or not content.ended:
            pass
        yield spool


def read_parquet(file: IO[bytes]) -> Iterator[pa.RecordBatch]:
    from pyarrow.parquet import ParquetFile

    try:
        parquet = ParquetFile(file, buffer_size=2**20, pre_buffer=False)
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        row_bytes = max((g.total_byte_size // max(g.num_rows, 1) for g in groups), default=0)
        by_width = MAX_CELLS // max(parquet.metadata.num_columns, 1)
        rows = max(min(_BATCH_ROWS, by_width, BLOCK_BYTES // max(row_bytes, 1)), 1)
        for batch in parquet.iter_batches(rows, use_threads=False):
            check_sound(batch)
            yield batch
    except (pa.ArrowException, OSError, ValueError) as error:
        raise DataError(f"it is damaged or unfinished Parquet: {error}") from None


def read_avro(file: IO[bytes]) -> Iterator[pa.RecordBatch]:
    import fastavro

    rows: list[dict[str, object]] = []
    try:
        size = 0
        for block in fastavro.block_reader(file):
            size += block.bytes_.getbuffer().nbytes  # type: ignore[attr-defined]
            records = iter(block)
            while some := list(islice(records, _BATCH_ROWS)):
                rows += (r if isinstance(r, dict) else {"value": r} for r in some)
                if size >= BLOCK_BYTES or len(rows) >= _BATCH_ROWS:
                    yield from to_batches(rows)
                    rows, size = [], 0
    except Exception as error:
        # The decoder lets through whatever its codec or its own code raises on bad bytes.
        raise DataError(f"it is damaged or unfinished Avro: {error or repr(error)}") from None
    yield from to_batches(rows)
