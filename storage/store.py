"""The store's front door. It is safe to share between threads, and a folder between processes."""

import math
import os
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Self

import pyarrow as pa

from opsql import errors
from opsql.errors import InterfaceError, OperationalError, ProgrammingError, unknown_name
from opsql.storage import bulk, recovery, tiers, upkeep
from opsql.storage.background import Background
from opsql.storage.disk import Clock, Disk
from opsql.storage.entries import Producer, encode_rows
from opsql.storage.fields import merge_schemas
from opsql.storage.manifest import TABLE_PREFIX
from opsql.storage.planning import Effort, fills_segment
from opsql.storage.settings import Settings
from opsql.storage.site import METADATA_FILE, Site, disk_errors
from opsql.storage.snapshot import Snapshot
from opsql.storage.table import Table
from opsql.storage.unsealed import RowCache
from opsql.storage.writer import Append, Offset, Writer, create_table

MAX_NAME_LENGTH = 255
MAX_PARTITIONS = 1024
MAX_APPEND_BYTES = 2**30


class Store:
    def __init__(self, folder: Path | Site, settings: Settings | None = None) -> None:
        """A `Site` in place of a folder supplies its own disk, clock, metadata and bookies."""
        if not isinstance(folder, Site):
            with disk_errors("open the store"):
                folder = _open_site(Path(folder).absolute(), settings or Settings())
        self.site = folder
        self._cache = RowCache(self.site.settings.cache_bytes)
        self._mutex = threading.Lock()
        self._tables: dict[str, Table] = {}
        self._writers: dict[str, Writer] = {}
        self._background: Background | None = None
        self._process: int | None = os.getpid()

    def tables(self) -> list[str]:
        self._require_open()
        return sorted(k.removeprefix(TABLE_PREFIX) for k in self.site.metadata.scan(TABLE_PREFIX))

    def create_table(self, name: str, schema: pa.Schema | None = None) -> None:
        """`schema` is that of a stored batch. It is a start: later rows may widen it."""
        empty = pa.schema([])
        with disk_errors(f"create table '{name}'"):
            if not create_table(self.table(name), merge_schemas(empty, schema or empty)):
                raise ProgrammingError(f"table '{name}' already exists")

    def drop_table(self, name: str) -> None:
        with disk_errors(f"drop table '{name}'"):
            if writer := self._writers.get(name):
                writer.forget_table()
            if not upkeep.drop(self.table(name)):
                raise self.unknown_table(name)

    def append(
        self,
        table: str,
        batch: pa.RecordBatch,
        *,
        offsets: Mapping[str, Offset] | None = None,
        expected: Mapping[str, bytes | None] | None = None,
        producer: Producer | None = None,
        partition: int | None = None,
    ) -> range | None:
        """Store a batch with its offsets, durably and visibly, and give its rows' positions.

        If an offset is not as `expected`, nothing is stored. An empty offset removes its key.
        A producer's repeat is not stored again; its positions are None if long past.
        """
        size = batch.nbytes
        if size > MAX_APPEND_BYTES:
            raise ProgrammingError(f"one append holds at most {MAX_APPEND_BYTES >> 20} MB")
        if partition is not None and not 0 <= partition < MAX_PARTITIONS:
            raise ProgrammingError(f"a partition is a number from 0 to {MAX_PARTITIONS - 1}")
        body = encode_rows(batch, travels=self.site.is_shared) if batch.num_rows else b""
        offsets, expected = dict(offsets or {}), dict(expected or {})
        request = Append(
            batch.schema, batch.num_rows, size, body, offsets, expected, producer, partition
        )
        writer = self._writer(table)
        with disk_errors(f"append to table '{table}'"):
            position = writer.append(request)
        if writer.take_roll():
            self._ask_for_upkeep()
        return None if position is None else range(position, position + batch.num_rows)

    def append_sealed(
        self,
        table: str,
        batches: Sequence[pa.RecordBatch],
        offsets: Mapping[str, bytes],
        expected: Mapping[str, bytes | None],
    ) -> range | None:
        """As one `append` of them all, indexed on return. If None, they are still to be appended.

        It is worth it only for rows that fill much of a segment, on one machine.
        """
        rows, size = sum(map(len, batches)), sum(batch.nbytes for batch in batches)
        if self.site.is_shared or not fills_segment(rows, size, self.site.settings):
            return None
        with disk_errors(f"append to table '{table}'"):
            self._writer(table).close_ledgers()
            if self.table(table).manifest() is None:
                create_table(self.table(table), pa.schema([]))
            positions = bulk.append_sealed(self.table(table), batches, offsets, expected)
        self._ask_for_upkeep()
        return positions

    def _ask_for_upkeep(self) -> None:
        (self._background.ask if self._background else self.maintain)()

    def is_being_written(self, table: str) -> bool:
        """By this process, a moment ago. It spares a busy writer in a cluster its questions."""
        writer = self._writers.get(table)
        return bool(writer and writer.recent_schema() is not None)

    def schema(self, table: str) -> pa.Schema | None:
        writer = self._writers.get(table)
        if writer and (schema := writer.recent_schema()) is not None:
            return schema
        with self.snapshot(table) or nullcontext() as snapshot:
            return snapshot and snapshot.schema

    def offsets(self, table: str) -> dict[str, bytes]:
        if (snapshot := self.snapshot(table)) is None:
            return {}
        with snapshot:
            return dict(snapshot.view.state.offsets)

    def snapshot(self, table: str) -> Snapshot | None:
        """All that was acknowledged before the call, by any process. None if there is no table."""
        if table not in self._tables and not self._exists(table):
            return None
        followed = self.table(table)
        with disk_errors(f"read table '{table}'"):
            snapshot = recovery.settled_snapshot(followed)
            if snapshot is None or not upkeep.has_expired(followed, snapshot.view.manifest):
                return snapshot
            snapshot.close()
            upkeep.expire(followed)
            return recovery.settled_snapshot(followed)

    def seal(self, table: str) -> None:
        """Return once all that was acknowledged is indexed."""
        self._tend(table, Effort.SEAL_ALL)

    def compact(self, table: str) -> None:
        """Seal, and merge into as few segments as will hold the rows."""
        self._tend(table, Effort.MERGE_ALL)

    def delete(self, table: str, choose: upkeep.Choose, within: range | None = None) -> int:
        """Remove the chosen rows from disk. Positions that they lie `within` save reading."""
        if not self._exists(table):
            raise self.unknown_table(table)
        with disk_errors(f"delete from table '{table}'"):
            deleted = upkeep.delete(self.table(table), choose, within)
        with _warning(table):
            tiers.offload(self.table(table))
        return deleted

    @contextmanager
    def lock(self, name: str, *, wait: bool = True) -> Iterator[None]:
        """Exclude other threads and processes, for as long as this process lives."""
        self._require_open()
        with self.site.holding(f"user/{name}", math.inf if wait else 0) as taken:
            if not taken:
                raise OperationalError(f"'{name}' is in use by another process")
            yield

    def maintain(self, *, fetches: bool = False) -> None:
        """Do the upkeep that is due. A failure loses nothing, so it is only a warning."""
        for name, writer in list(self._writers.items()):
            with _warning(name):
                writer.close_ledgers(only_due=True)
                upkeep.tend(self._tables[name], Effort.DUE)
        # Tables that nobody writes any more must expire too.
        with suppress(OSError, OperationalError):
            upkeep.collect_dropped(self.site)
            for name in self.tables():
                if self.site.settings.retention_of(name).max_age_seconds is not None:
                    with _warning(name):
                        upkeep.expire(self.table(name))
            if self.site.settings.bucket:
                for name in self.tables():
                    with _warning(name):
                        tiers.offload(self.table(name))
                tiers.balance(self.site, lambda: map(self.table, self.tables()), fetches=fetches)

    def close(self) -> None:
        """Close this store's ledgers, and seal them if they hold more than a little."""
        if self._process != os.getpid():
            return
        try:
            if self._background:
                self._background.stop()
            for name, writer in list(self._writers.items()):
                with _warning(name):
                    writer.close_ledgers()
            if self._writers:
                self.maintain()
        finally:
            self._process = None
            for table in self._tables.values():
                table.close()
            self.site.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def table(self, name: str) -> Table:
        """For the other modules of the store."""
        self._require_open()
        if table := self._tables.get(name):
            return table
        require_valid_name("table", name)
        return self._tables.setdefault(name, Table(self.site, self._cache, name))

    def unknown_table(self, name: str) -> ProgrammingError:
        return ProgrammingError(unknown_name("table", name, self.tables()))

    def _exists(self, name: str) -> bool:
        self._require_open()
        return _is_valid_name(name) and bool(self.site.metadata.version(TABLE_PREFIX + name))

    def _tend(self, name: str, effort: Effort) -> None:
        with disk_errors(f"seal table '{name}'"):
            if writer := self._writers.get(name):
                writer.close_ledgers()
            upkeep.tend(self.table(name), effort)

    def _writer(self, name: str) -> Writer:
        table = self.table(name)
        with self._mutex:
            if self.site.settings.background and not self._background:
                self._background = Background(partial(self.maintain, fetches=True))
            if name not in self._writers:
                self._writers[name] = Writer(table)
            return self._writers[name]

    def _require_open(self) -> None:
        if self._process != os.getpid():
            forked = "a store cannot be used across a fork; open it again in the child"
            raise InterfaceError(forked if self._process else "the store is closed")


def _open_site(folder: Path, settings: Settings) -> Site:
    if settings.cluster is None:
        return Site.local(folder, settings, Disk(), Clock())
    if (folder / METADATA_FILE).exists():
        raise ProgrammingError(
            f"{folder} holds this machine's own tables, which the cluster would hide;"
            " `opsql cluster import` moves them there"
        )
    from opsql.storage.cluster.joining import join

    return join(folder, settings)


def require_valid_name(what: str, name: str) -> None:
    if not _is_valid_name(name):
        raise ProgrammingError(
            f"the name of a {what} is 1 to {MAX_NAME_LENGTH} printable characters,"
            f" which {name[:MAX_NAME_LENGTH]!r} is not"
        )


def _is_valid_name(name: str) -> bool:
    return 0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()


@contextmanager
def _warning(table: str) -> Iterator[None]:
    try:
        yield
    except (OSError, errors.Error) as error:
        message = f"upkeep of table '{table}' failed and will be tried again: {error}"
        warnings.warn(message, errors.Warning, stacklevel=1)
