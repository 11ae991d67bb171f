"""Locks that end with their holder.

On one machine each is one byte of an empty file, so taking one needs no free space and leaves
nothing behind.
"""

import fcntl
import os
import threading
from collections import Counter
from pathlib import Path
from typing import Protocol

from xxhash import xxh3_64_intdigest

_GENERATION_BITS = 40
ALL_GENERATIONS = range(1 << _GENERATION_BITS)
_FIRST_NAMED_BYTE = 1 << 62


class Locks(Protocol):
    def take(self, name: str, *, firmly: bool = False) -> bool:
        """Take a lock if it is free. One taken `firmly` is never lost by a process that lives."""

    def release(self, name: str) -> None: ...

    def put_aside(self, name: str, door: str) -> None:
        """Release it, now or once it has lain idle or someone takes the lock `door`."""

    def resume(self, name: str) -> bool:
        """Take up a lock that was put aside, if it has not been released since."""

    def abandon(self, name: str) -> None:
        """Clear away a lock that no longer guards anything, whoever holds it."""

    def is_taken(self, name: str) -> bool: ...

    def pin(self, table_id: str, generation: int) -> bool:
        """Say that one generation of a table is being read. Fails only if it is out of date."""

    def unpin(self, table_id: str, generation: int) -> None: ...

    def is_pinned(self, table_id: str, generations: range) -> bool: ...

    def close(self) -> None: ...


def _named_byte(name: str) -> int:
    return _FIRST_NAMED_BYTE | xxh3_64_intdigest(name.encode(errors="surrogatepass")) >> 3


def _pin_byte(table_id: str, generation: int) -> int:
    # Two tables that share a range only delay each other's clean-up.
    return int(table_id[:5], 16) << _GENERATION_BITS | generation


class FileLocks:
    """One for each file and process, because POSIX locks do not tell a process's holders apart."""

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        self._mutex = threading.Lock()
        self._named: set[int] = set()
        self._pins: Counter[int] = Counter()
        self._users = 0

    @staticmethod
    def open(path: Path) -> FileLocks:
        with _open_files_mutex:
            locks = _open_files.get(_identity(path)) if path.exists() else None
            if locks is None:
                locks = FileLocks(path)
                _open_files[_identity(locks._descriptor)] = locks
            locks._users += 1
            return locks

    def close(self) -> None:
        with _open_files_mutex, self._mutex:
            self._users -= 1
            if not self._users:
                del _open_files[_identity(self._descriptor)]
                os.close(self._descriptor)
                self._descriptor = -1

    def exclude_others(self) -> bool:
        """Fails if another process has the store open."""
        with self._mutex:
            return self._set(fcntl.LOCK_EX, 0, length=0)

    def take(self, name: str, *, firmly: bool = False) -> bool:
        byte = _named_byte(name)
        with self._mutex:
            if byte in self._named or not self._set(fcntl.LOCK_EX, byte):
                return False
            self._named.add(byte)
            return True

    def release(self, name: str) -> None:
        byte = _named_byte(name)
        with self._mutex:
            self._named.discard(byte)
            self._set(fcntl.LOCK_UN, byte)

    def put_aside(self, name: str, door: str) -> None:
        self.release(name)

    def resume(self, name: str) -> bool:
        return False

    def abandon(self, name: str) -> None:
        return

    def is_taken(self, name: str) -> bool:
        byte = _named_byte(name)
        with self._mutex:
            # The probe is shared, or two probes would take each other for the holder.
            return byte in self._named or not self._probe(fcntl.LOCK_SH, byte)

    def pin(self, table_id: str, generation: int) -> bool:
        byte = _pin_byte(table_id, generation)
        with self._mutex:
            if byte not in self._pins and not self._set(fcntl.LOCK_SH, byte):
                return False
            self._pins[byte] += 1
            return True

    def unpin(self, table_id: str, generation: int) -> None:
        byte = _pin_byte(table_id, generation)
        with self._mutex:
            self._pins[byte] -= 1
            if not self._pins[byte]:
                del self._pins[byte]
                self._set(fcntl.LOCK_UN, byte)

    def is_pinned(self, table_id: str, generations: range) -> bool:
        first = _pin_byte(table_id, generations.start)
        with self._mutex:
            here = any(0 <= byte - first < len(generations) for byte in self._pins)
            return here or not self._probe(fcntl.LOCK_EX, first, len(generations))

    def _probe(self, mode: int, first: int, length: int = 1) -> bool:
        return self._set(mode, first, length) and self._set(fcntl.LOCK_UN, first, length)

    def _set(self, mode: int, first: int, length: int = 1) -> bool:
        if self._descriptor < 0:
            return True
        flags = mode if mode == fcntl.LOCK_UN else mode | fcntl.LOCK_NB
        try:
            fcntl.lockf(self._descriptor, flags, length, first)
        except BlockingIOError, PermissionError:
            return False
        return True


def _identity(file: Path | int) -> tuple[int, int, int]:
    status = os.stat(file)  # noqa: PTH116
    # A forked child holds none of its parent's locks.
    return os.getpid(), status.st_dev, status.st_ino


_open_files: dict[tuple[int, int, int], FileLocks] = {}
_open_files_mutex = threading.Lock()
