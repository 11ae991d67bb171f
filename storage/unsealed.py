"""Reading rows that are still in ledgers."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from opsql.schema import POSITION
from opsql.storage.entries import Head, decode_rows
from opsql.storage.fields import merge_schemas
from opsql.storage.ledgers.bookie import Entry
from opsql.storage.ledgers.quorum import Quorum
from opsql.types import conform

_PORTION_BYTES = 4 * 2**20
_MERGED_ROWS = 16_384
_MERGED_BYTES = 16 * 2**20
# Merging costs an array for each field of each schema, which sparse fields would make quadratic.
_MERGED_ARRAYS = 20_000


class LedgerReader:
    def __init__(self, quorum: Quorum) -> None:
        self.quorum = quorum
        self.entries_scanned = 0
        """By the queries of this process, each counted every time."""
        self._heads: list[Head] = []
        self._mutex = threading.Lock()

    def heads(self, start: int, stop: int) -> list[Head]:
        """Of acknowledged entries only, since they are remembered."""
        with self._mutex:
            self._heads += self.read_heads(len(self._heads), stop)
            return self._heads[start:stop]

    def read_heads(self, start: int, stop: int) -> list[Head]:
        entries = self.quorum.read(range(start, stop), body=False) if start < stop else ()
        return [Head.decode(entry.head) for entry in entries]

    def entries(self, start: int, stop: int) -> Iterator[tuple[Head, Entry]]:
        heads = self.heads(start, stop)
        for numbers in in_portions(range(start, stop), lambda n: heads[n - start].decoded_bytes):
            yield from ((heads[e.number - start], e) for e in self.quorum.read(numbers))

    def batches(self, start: int, stop: int) -> Iterator[pa.RecordBatch]:
        return merge_small(
            (decode_rows(entry.body), np.arange(head.position, head.position + head.rows))
            for head, entry in self.entries(start, stop)
            if head.rows
        )


def in_portions(numbers: Iterable[int], size_of: Callable[[int], int]) -> Iterator[list[int]]:
    """As many entries at a time as one call to a bookie should carry."""
    portion: list[int] = []
    size = 0
    for number in numbers:
        portion.append(number)
        size += size_of(number)
        if size >= _PORTION_BYTES:
            yield portion
            portion, size = [], 0
    if portion:
        yield portion


def merge_small(pieces: Iterable[tuple[pa.RecordBatch, np.ndarray]]) -> Iterator[pa.RecordBatch]:
    """Join each batch to its positions, and neighbours to each other, keeping their order."""
    shapes: dict[bytes, list[tuple[pa.RecordBatch, np.ndarray]]] = {}
    names: set[str] = set()
    rows = size = 0
    for batch, positions in pieces:
        rows, size = rows + batch.num_rows, size + batch.get_total_buffer_size()
        if shapes and (
            rows > _MERGED_ROWS or size > _MERGED_BYTES or len(shapes) * len(names) > _MERGED_ARRAYS
        ):
            yield _merge(shapes.values())
            shapes, names = {}, set()
            rows, size = batch.num_rows, batch.get_total_buffer_size()
        alike = shapes.setdefault(batch.schema.serialize().to_pybytes(), [])
        if not alike:
            names.update(batch.schema.names)
        alike.append((batch, positions))
    if shapes:
        yield _merge(shapes.values())


def split_positions(batch: pa.RecordBatch) -> tuple[pa.RecordBatch, np.ndarray]:
    return batch.drop_columns([POSITION]), batch[POSITION].to_numpy()


def _merge(shapes: Iterable[Sequence[tuple[pa.RecordBatch, np.ndarray]]]) -> pa.RecordBatch:
    batches, numbers = [], []
    for alike in shapes:
        batches.append(pa.concat_batches([b for b, _ in alike]) if alike[1:] else alike[0][0])
        numbers += [positions for _, positions in alike]
    merged, positions = batches[0], np.concatenate(numbers)
    if batches[1:]:
        schema = reduce(merge_schemas, (batch.schema for batch in batches), pa.schema([]))
        order = np.argsort(positions)
        merged = pa.concat_batches([conform(batch, schema) for batch in batches]).take(order)
        positions = positions[order]
    return merged.append_column(POSITION, pa.array(positions))


class _Decoded(NamedTuple):
    entries: int
    batches: list[pa.RecordBatch]
    size: int


class RowCache:
    """The decoded entries of the ledgers read most recently, within a limit in bytes."""

    def __init__(self, limit_bytes: int) -> None:
        self._limit_bytes = limit_bytes
        self._ledgers: OrderedDict[LedgerReader, _Decoded] = OrderedDict()
        self._mutex = threading.Lock()

    def batches(self, reader: LedgerReader, entries: int) -> Iterator[pa.RecordBatch]:
        """The rows of a ledger's first entries."""
        reader.entries_scanned += entries
        decoded = self._extended(reader, entries)
        if decoded.entries <= entries:
            yield from decoded.batches
            yield from reader.batches(decoded.entries, entries)
            return
        # A newer snapshot got here first.
        rows = sum(head.rows for head in reader.heads(0, entries))
        for batch in decoded.batches:
            if rows > 0:
                yield batch.slice(0, rows)
            rows -= batch.num_rows

    def forget(self, reader: LedgerReader) -> None:
        with self._mutex:
            self._ledgers.pop(reader, None)

    def _extended(self, reader: LedgerReader, entries: int) -> _Decoded:
        with self._mutex:
            count, batches, size = known = self._ledgers.get(reader) or _Decoded(0, [], 0)
            # Half each, so that one large ledger does not push out all the rest.
            for head in reader.heads(count, entries):
                if size + head.decoded_bytes > self._limit_bytes // 2:
                    break
                count, size = count + 1, size + head.decoded_bytes
            if count > known.entries:
                batches = _appended(batches, list(reader.batches(known.entries, count)))
                size = sum(batch.get_total_buffer_size() for batch in batches)
                self._ledgers[reader] = known = _Decoded(count, batches, size)
                self._ledgers.move_to_end(reader)
                while sum(kept.size for kept in self._ledgers.values()) > self._limit_bytes:
                    self._ledgers.popitem(last=False)
            return known


def _appended(old: list[pa.RecordBatch], new: list[pa.RecordBatch]) -> list[pa.RecordBatch]:
    """Merge like a binary counter: few batches, and each row is copied only a few times."""
    keep, rows = len(old), sum(batch.num_rows for batch in new)
    while keep and old[keep - 1].num_rows <= min(2 * rows, _MERGED_ROWS - rows):
        keep -= 1
        rows += old[keep].num_rows
    if keep == len(old):
        return old + new
    return old[:keep] + list(merge_small(map(split_positions, old[keep:] + new)))
