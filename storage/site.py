"""Everything outside a table's own logic, as one open store sees it."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, cast

from opsql.errors import OperationalError, ProgrammingError
from opsql.storage.disk import Clock, Disk
from opsql.storage.ledgers.bookies import Bookies
from opsql.storage.ledgers.local import OneBookie
from opsql.storage.ledgers.placement import Placement
from opsql.storage.ledgers.quorum import Quorum
from opsql.storage.locks import FileLocks, Locks
from opsql.storage.manifest import Part
from opsql.storage.metadata import Metadata, SqliteMetadata
from opsql.storage.segments import Segment, SegmentSummary
from opsql.storage.segments.files import SegmentFiles
from opsql.storage.settings import Settings

if TYPE_CHECKING:
    from opsql.storage.objects import Objects

METADATA_FILE = "metadata.sqlite"
LOCKS_FILE = "locks"
TABLES_FOLDER = "tables"
_COPIES_FOLDER = "copies"
_POLL_SECONDS = (0.0002, 0.02)


def random_id() -> str:
    return os.urandom(8).hex()


@dataclass
class Site:
    folder: Path
    settings: Settings
    disk: Disk
    clock: Clock
    metadata: Metadata
    locks: Locks
    bookies: Bookies
    is_shared: bool = False
    """With other machines, which find segments only in the bucket."""
    owner: str = field(default_factory=random_id)

    def __post_init__(self) -> None:
        self.locks.take(self.owner)

    @staticmethod
    def local(folder: Path, settings: Settings, disk: Disk, clock: Clock) -> Site:
        """One machine: one bookie and quorums of one."""
        if not folder.is_dir():
            disk.make_folder(folder)
        tables = folder / TABLES_FOLDER
        metadata = SqliteMetadata(folder / METADATA_FILE, may_create=not tables.exists())
        locks = FileLocks.open(folder / LOCKS_FILE)
        return Site(folder, settings, disk, clock, metadata, locks, OneBookie(tables, disk))

    def close(self) -> None:
        self.locks.release(self.owner)
        self.locks.close()
        self.bookies.close()
        self.metadata.close()

    @cached_property
    def objects(self) -> Objects:
        if self.settings.bucket is None:
            raise ProgrammingError(
                "some segments are in object storage, but opsql.toml has no [store.objects]"
            )
        from opsql.storage.objects import Objects

        return Objects(self.settings.bucket)

    @property
    def tables_folder(self) -> Path:
        return self.folder / (_COPIES_FOLDER if self.is_shared else TABLES_FOLDER)

    def table_folder(self, table_id: str) -> Path:
        return self.tables_folder / table_id

    def stem(self, table_id: str, part: Part) -> Path:
        return self.table_folder(table_id) / str(part.number)

    def quorum(self, table_id: str, ledger: Part) -> Quorum:
        return Quorum(
            f"{table_id}/{ledger.number}", cast(Placement, ledger.placement), self.bookies
        )

    def segment(self, table_id: str, part: Part) -> Segment:
        objects = self.objects if part.is_remote or self.settings.bucket else None
        files = SegmentFiles(self.stem(table_id, part), objects, part.is_remote)
        return Segment(files, SegmentSummary(**part.summary or {}))

    def is_orphan(self, part: Part) -> bool:
        return not self.locks.is_taken(part.owner)

    def require_space(self) -> None:
        free, reserved = self.disk.free_bytes(self.folder), self.settings.reserved_bytes
        if free < reserved:
            raise OperationalError(
                f"the disk of {self.folder} is full: {free >> 20} MB are free, and"
                f" {reserved >> 20} MB are kept for upkeep; free some space or drop a table"
            )

    def wait_for(self, condition: Callable[[], bool], seconds: float) -> bool:
        pause, longest = _POLL_SECONDS
        while not condition():
            if seconds <= 0:
                return False
            self.clock.sleep(pause)
            seconds, pause = seconds - pause, min(pause * 1.5, longest)
        return True

    @contextmanager
    def holding(self, lock: str, seconds: float) -> Iterator[bool]:
        """Yields whether the lock came free in time."""
        taken = self.wait_for(lambda: self.locks.take(lock), seconds)
        try:
            yield taken
        finally:
            if taken:
                self.locks.release(lock)


@contextmanager
def disk_errors(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        raise OperationalError(f"cannot {action}: {error.strerror or error}{where}") from error
