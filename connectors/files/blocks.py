"""Cuts content into blocks of whole events, which can be parsed in any order and on any thread."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from opsql.connectors.files.content import Content
from opsql.connectors.files.fingerprint import END_BYTES, Fingerprint, ending_at
from opsql.errors import DataError

BLOCK_BYTES = 2**23
MAX_EVENT_BYTES = 2**26

_FIRST_READ_BYTES = 2**16

Data = bytes | bytearray
Offsets = NDArray[np.int64]


class Piece(NamedTuple):
    """Events that are stored together. Positions count bytes, or rows in a binary file."""

    events: pa.RecordBatch
    start: int
    end: int
    size: int
    """How many bytes to count as read."""
    fingerprint: Fingerprint
    """Of the content that has been read with these events."""
    open_ended: bool = False
    """The file ends here, and more bytes could still belong to this event."""
    last: bool = False
    """Nothing comes after it for now."""


class Block(Protocol):
    @property
    def last(self) -> bool: ...

    def parse(self) -> Iterator[Piece]:
        """At least one piece. Events with many different fields make many, and large ones."""

    def divide(self, piece: Piece, edges: Sequence[int]) -> list[Piece]:
        """One of its pieces as several, each with the rows from an edge to the next."""


class Syntax(Protocol):
    """How events are written in a stream of bytes. The data always begins with an event."""

    @property
    def first(self) -> int:
        """The offset of the first event, after any byte-order mark or header."""

    def cut(self, data: Data, *, idle: bool = False) -> int:
        """Where the events end that no later byte can change. If `idle`, no later line will."""

    def starts(self, data: Data) -> Offsets:
        """Where each event begins."""

    def parse(self, data: Data) -> Iterator[pa.RecordBatch]:
        """One row for each of `starts`."""


@dataclass(frozen=True)
class TextBlock:
    syntax: Syntax
    data: Data
    start: int
    head: bytes
    before: bytes
    """The bytes that lead up to `start`."""
    open_ended: bool = False
    last: bool = False

    def parse(self) -> Iterator[Piece]:
        batches = filter(len, self.syntax.parse(self._text()))
        if (first := next(batches, None)) is None:
            return iter([self.extent()])
        return self._pieces(chain([first], batches), 0, len(self.data))

    def extent(self) -> Piece:
        """The whole block as one piece, without its events."""
        # What ends a file and is no event, such as an array's bracket, may yet be replaced.
        if self.open_ended and not len(self.syntax.starts(self._text())):
            return self._piece(pa.record_batch({}), 0, 0)._replace(last=self.last)
        return next(self._pieces(iter([pa.record_batch({})]), 0, len(self.data)))

    def divide(self, piece: Piece, edges: Sequence[int]) -> list[Piece]:
        batches = (piece.events[first:end] for first, end in pairwise(edges))
        return list(self._pieces(batches, piece.start - self.start, piece.end - self.start))

    def _text(self) -> Data:
        hole = _hole(self.data)
        return b"\n" * hole + self.data[hole:] if hole else self.data

    def _pieces(self, batches: Iterator[pa.RecordBatch], start: int, end: int) -> Iterator[Piece]:
        batch, starts = next(batches), None
        for following in batches:
            if starts is None:
                starts = start + self.syntax.starts(self._text()[start:end])
            starts = starts[batch.num_rows :]
            yield self._piece(batch, start, int(starts[0]))
            batch, start = following, int(starts[0])
        piece, is_final = self._piece(batch, start, end), end == len(self.data)
        yield piece._replace(open_ended=self.open_ended, last=self.last) if is_final else piece

    def ending(self, end: int) -> bytes:
        return (self.before + self.data[max(end - END_BYTES, 0) : end])[-END_BYTES:]

    def _piece(self, events: pa.RecordBatch, start: int, end: int) -> Piece:
        fingerprint = Fingerprint.of(self.start + end, self.head, self.ending(end))
        return Piece(events, self.start + start, self.start + end, end - start, fingerprint)


def _hole(data: Data) -> int:
    """A program that writes on after its log was truncated leaves zeros before its next line."""
    return len(data) - len(data.lstrip(b"\0")) if data.startswith(b"\0") else 0


def read_blocks(
    content: Content, syntax: Syntax, start: int = 0, stops: Collection[int] = ()
) -> Iterator[TextBlock]:
    """The blocks from an event's start on. Each of `stops` is known to end an event, and a block.

    Reading ends early if the file is overwritten meanwhile.
    """
    start = max(start, syntax.first)
    before, data = ending_at(content, start), bytearray()
    wanted = min(max(content.least_size - start + 1, _FIRST_READ_BYTES), BLOCK_BYTES)
    while True:
        held = len(data)
        data, carried = bytearray(held + wanted), data
        data[:held] = carried
        count = content.read_into(start + held, memoryview(data)[held:])
        del data[held + count :]
        if not content.still_holds(start + held, (before + carried[-END_BYTES:])[-END_BYTES:]):
            return
        ended, idle = count < wanted and content.ended, not count and not content.ended
        for stop in (*sorted({at for at in stops if start < at < start + len(data)}), None):
            size = stop - start if stop else max(_hole(data), syntax.cut(data, idle=idle))
            whole, data = data, data[size:]
            del whole[size:]
            last = not stop and count < wanted and not (ended and data)
            block = TextBlock(syntax, whole, start, content.head, before, last=last)
            if whole or last:
                yield block
            start, before = start + size, block.ending(size)
        if ended:
            if data:
                yield TextBlock(syntax, data, start, content.head, before, True, last=True)
            return
        if len(data) > MAX_EVENT_BYTES:
            raise DataError(f"the event at byte {start:,} is over {MAX_EVENT_BYTES >> 20} MB long")
        # Doubling keeps the cost of a long event linear.
        wanted = max(BLOCK_BYTES if count == wanted else wanted, len(data))


def has_grown(content: Content, syntax: Syntax, start: int, end: int) -> bool:
    """Whether the event that once ended the file has gained more than a line ending since."""
    data = content.read(start, end - start + END_BYTES)
    following = next((at for at in syntax.starts(data).tolist() if start + at >= end), len(data))
    return bool(data[end - start : following].strip(b"\r\n"))
