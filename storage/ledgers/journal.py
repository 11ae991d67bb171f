"""One ledger's file on one node. docs/store.md describes the bytes."""

import os
import struct
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from opsql.errors import CorruptionError
from opsql.storage.disk import Disk, File
from opsql.storage.ledgers.bookie import NO_ENTRY, Entry, FencedError, Progress

BLOCK_BYTES = 4096
_MAGIC = b"opsqlLG1"
_SALT_BYTES = 8
_MARK_OFFSET = 512
_FENCE_OFFSET = 1024
_FENCED = b"\xff" * 8
_MARK = struct.Struct("<Qqq")
_FRAME = struct.Struct("<qIIQQQ")
_CHECKSUM = struct.Struct("<Q")
_FRAME_BYTES = _FRAME.size + _CHECKSUM.size
# A read that overlaps the writer's update of the mark may see parts of both.
_MARK_READS = 100


class _Mark(NamedTuple):
    synced_bytes: int
    last_synced: int
    confirmed: int


class _Frame(NamedTuple):
    entry: int
    padding_bytes: int
    head_bytes: int
    body_bytes: int
    head_checksum: int
    body_checksum: int

    @property
    def record_bytes(self) -> int:
        return _FRAME_BYTES + self.head_bytes + self.body_bytes + self.padding_bytes


class Journal:
    """Several processes may have it open, but only one adds until it is fenced."""

    def __init__(self, file: File, ledger: str) -> None:
        self._file = file
        # Checksums depend on the salt and the name, so another file's bytes never pass for ours.
        self._seed = xxh3_64_intdigest(file.read(0, len(_MAGIC) + _SALT_BYTES) + ledger.encode())
        self._mutex = threading.Lock()
        self._frames: dict[int, tuple[int, _Frame]] = {}
        self._last_indexed = NO_ENTRY
        self._indexed_bytes = BLOCK_BYTES
        self._mark = _Mark(BLOCK_BYTES, NO_ENTRY, NO_ENTRY)

    @staticmethod
    def create(disk: Disk, path: Path, ledger: str) -> Journal:
        file = disk.open(path, create=True)
        file.write(0, (_MAGIC + os.urandom(_SALT_BYTES)).ljust(BLOCK_BYTES, b"\0"))
        journal = Journal(file, ledger)
        journal.confirm(NO_ENTRY)
        file.sync()
        disk.sync(path.parent)
        return journal

    @staticmethod
    def open(disk: Disk, path: Path, ledger: str) -> Journal:
        try:
            return Journal(disk.open(path), ledger)
        except FileNotFoundError:
            # Never a denial: the lost file may have held acknowledged entries, or a fence.
            raise CorruptionError(f"{path} is missing") from None

    def add(self, entries: Sequence[Entry]) -> None:
        self._refuse_if_fenced()
        end = self._write_group(self._mark.synced_bytes, entries)
        self._file.sync()
        # We write and then look for a fence; recovery fences and then looks for writes. At least
        # one sees the other, with no lock for a paused process to hold.
        self._refuse_if_fenced()
        if not self._file.is_in_place():
            raise CorruptionError(f"{self._file.path} is missing")
        self._write_mark(_Mark(end, entries[-1].number, self._mark.confirmed))

    def rewrite(self, entries: Sequence[Entry]) -> None:
        """Write entries again: after a failed fsync, the cache shows bytes that the disk lacks.

        The mark stays, since another recovery may still close the ledger before these entries.
        """
        for entry in entries:
            if found := self._find(entry.number):
                offset, frame = found
                self._write_record(offset, entry, frame.padding_bytes)
            else:
                self._write_group(self._indexed_bytes, [entry])
        self._file.sync()

    def confirm(self, entry: int) -> None:
        self._write_mark(self._mark._replace(confirmed=entry))

    def progress(self) -> Progress:
        mark, size = self._read_mark(), self._file.size()
        if size < mark.synced_bytes:
            raise self._damage(f"it ends at byte {size} of {mark.synced_bytes}")
        return Progress(mark.confirmed, mark.last_synced + (size > mark.synced_bytes))

    def last_entry(self) -> int:
        """Of a journal that nobody is adding to."""
        self._find(sys.maxsize)
        return self._last_indexed

    def fence(self) -> int:
        self._file.write(_FENCE_OFFSET, _FENCED)
        self._file.sync()
        return self._read_mark().confirmed

    def read(self, entry: int, *, body: bool) -> Entry | None:
        found = self._find(entry)
        if found is None:
            return None
        offset, frame = found
        length = frame.head_bytes + frame.body_bytes * body
        data = self._file.read_bulk(offset + _FRAME_BYTES, length)
        head, rest = bytes(data[: frame.head_bytes]), data[frame.head_bytes :]
        if self._checksum(head) == frame.head_checksum and (
            not body or self._checksum(rest) == frame.body_checksum
        ):
            return Entry(entry, head, rest)
        self._raise_unless_torn(offset)
        return None

    def _find(self, entry: int) -> tuple[int, _Frame] | None:
        with self._mutex:
            while self._last_indexed < entry:
                offset = self._indexed_bytes
                fields = self._read_checked(offset, _FRAME)
                if fields is None:
                    self._raise_unless_torn(offset)
                    break
                frame = _Frame(*fields)
                self._frames[frame.entry] = offset, frame
                self._last_indexed, self._indexed_bytes = frame.entry, offset + frame.record_bytes
            return self._frames.get(entry)

    def _raise_unless_torn(self, offset: int) -> None:
        # A fenced writer may have moved the mark since the failed read, but only over records
        # that were whole before the fence.
        if offset < self._read_mark().synced_bytes:
            raise self._damage(f"the record at byte {offset} fails its checksum")

    def _write_group(self, offset: int, entries: Sequence[Entry]) -> int:
        """Pad to a whole block, so that a later torn write cannot touch these records."""
        for entry in entries:
            end = offset + _FRAME_BYTES + len(entry.head) + len(entry.body)
            padding = -end % BLOCK_BYTES if entry is entries[-1] else 0
            self._write_record(offset, entry, padding)
            offset = end + padding
        return offset

    def _write_record(self, offset: int, entry: Entry, padding: int) -> None:
        number, head, body = entry
        frame = _Frame(
            number, padding, len(head), len(body), self._checksum(head), self._checksum(body)
        )
        for piece in (self._with_checksum(_FRAME.pack(*frame)) + head, body, bytes(padding)):
            self._file.write(offset, piece)
            offset += len(piece)

    def _refuse_if_fenced(self) -> None:
        if any(self._file.read(_FENCE_OFFSET, len(_FENCED))):
            raise FencedError(f"{self._file.path} was fenced")

    def _write_mark(self, mark: _Mark) -> None:
        self._file.write(_MARK_OFFSET, self._with_checksum(_MARK.pack(*mark)))
        self._mark = mark

    def _read_mark(self) -> _Mark:
        for _ in range(_MARK_READS):
            if fields := self._read_checked(_MARK_OFFSET, _MARK):
                return _Mark(*fields)
        raise self._damage("its header fails its checksum")

    def _read_checked(self, offset: int, layout: struct.Struct) -> tuple[int, ...] | None:
        data = self._file.read(offset, layout.size + _CHECKSUM.size)
        whole = data == self._with_checksum(data[: layout.size])
        return layout.unpack_from(data) if whole else None

    def _with_checksum(self, data: bytes) -> bytes:
        return data + _CHECKSUM.pack(self._checksum(data))

    def _checksum(self, data: bytes | memoryview) -> int:
        return xxh3_64_intdigest(data, self._seed)

    def _damage(self, cause: str) -> CorruptionError:
        return CorruptionError(f"{self._file.path} is damaged: {cause}")
