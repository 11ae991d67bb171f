"""Small versioned values that change only by compare-and-swap, and their home in SQLite."""

import sqlite3
import threading
from collections.abc import Mapping
from pathlib import Path
from types import TracebackType
from typing import NamedTuple, Protocol

from xxhash import xxh3_64_digest

from opsql.errors import CorruptionError, InterfaceError, NotSupportedError, OperationalError

FORMAT_VERSION = 1
ABSENT = 0
"""The version of a key that does not exist."""
MOST_CHANGES = 1000
"""So many records of parts fit one request to etcd."""

_BUSY_SECONDS = 60
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_SET_UP = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS revision AS SELECT 0 AS last;
CREATE TABLE IF NOT EXISTS records (
    key TEXT PRIMARY KEY, version INTEGER NOT NULL, checksum BLOB NOT NULL, value BLOB NOT NULL
);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class Record(NamedTuple):
    version: int
    value: bytes


class Metadata(Protocol):
    """A linearizable store, with the operations of etcd. No version is ever used twice."""

    def version(self, key: str) -> int: ...

    def get(self, key: str) -> Record | None: ...

    def scan(self, prefix: str) -> dict[str, Record]: ...

    def swap(self, expected: Mapping[str, int], changes: Mapping[str, bytes | None]) -> bool:
        """Make all the changes if all the versions match. After an error they may have landed."""

    def close(self) -> None: ...


def after_all(prefix: str) -> str:
    return prefix[:-1] + chr(ord(prefix[-1]) + 1)


def in_steps(metadata: Metadata, changes: Mapping[str, bytes | None]) -> None:
    """For changes that need not land together, and may be too many for one swap."""
    pairs = list(changes.items())
    for start in range(0, len(pairs), MOST_CHANGES):
        metadata.swap({}, dict(pairs[start : start + MOST_CHANGES]))


class SqliteMetadata:
    def __init__(self, path: Path, *, may_create: bool) -> None:
        self._path = path
        self._mutex = threading.Lock()
        with self:
            self._database = sqlite3.connect(
                path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
        try:
            with self:
                self._set_up(may_create)
        except BaseException:
            self._database.close()
            raise

    def _set_up(self, may_create: bool) -> None:
        (found,) = self._database.execute("PRAGMA user_version").fetchone()
        if found > FORMAT_VERSION:
            raise NotSupportedError(
                f"{self._path.parent} has store format {found}, and this opsql reads up to"
                f" {FORMAT_VERSION}; upgrade opsql"
            )
        if not found and not may_create:
            raise self._damage("it is missing or empty, but the store holds data")
        # Unlike a write-ahead log, a journal that keeps its space still works on a full disk.
        self._database.executescript(
            "PRAGMA journal_mode = PERSIST; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON"
        )
        if not found:
            self._database.executescript(_SET_UP)

    def __enter__(self) -> None:
        self._mutex.acquire()

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._mutex.release()
        if isinstance(error, sqlite3.ProgrammingError):
            raise InterfaceError("the store is closed") from None
        if isinstance(error, sqlite3.Error):
            if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF in _DAMAGE_CODES:
                raise self._damage(str(error)) from None
            raise OperationalError(f"{self._path}: {error}") from None

    def version(self, key: str) -> int:
        with self:
            return self._version(key)

    def get(self, key: str) -> Record | None:
        return self._select("key = ?", key).get(key)

    def scan(self, prefix: str) -> dict[str, Record]:
        return self._select("key >= ? AND key < ?", prefix, after_all(prefix))

    def swap(self, expected: Mapping[str, int], changes: Mapping[str, bytes | None]) -> bool:
        execute = self._database.execute
        with self, self._database:
            execute("BEGIN IMMEDIATE")
            if any(self._version(key) != version for key, version in expected.items()):
                return False
            execute("UPDATE revision SET last = last + 1")
            for key, value in changes.items():
                if value is None:
                    execute("DELETE FROM records WHERE key = ?", (key,))
                else:
                    execute(
                        "REPLACE INTO records SELECT ?, last, ?, ? FROM revision",
                        (key, _checksum(key, value), value),
                    )
            return True

    def close(self) -> None:
        with self:
            self._database.close()

    def _version(self, key: str) -> int:
        rows = self._database.execute("SELECT version FROM records WHERE key = ?", (key,))
        return int(max(rows, default=(ABSENT,))[0])

    def _select(self, condition: str, *parameters: str) -> dict[str, Record]:
        query = f"SELECT key, version, checksum, CAST(value AS BLOB) FROM records WHERE {condition}"
        with self:
            rows = self._database.execute(query, parameters).fetchall()
        for key, _, checksum, value in rows:
            if checksum != _checksum(str(key), value or b""):
                raise self._damage(f"the record {key!r} fails its checksum")
        return {key: Record(version, value) for key, version, _, value in rows}

    def _damage(self, cause: str) -> CorruptionError:
        return CorruptionError(f"{self._path} is damaged: {cause}")


def _checksum(key: str, value: bytes) -> bytes:
    return xxh3_64_digest(key.encode() + value)
