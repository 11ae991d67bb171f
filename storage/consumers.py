"""Named groups of readers, which share a table's partitions and keep their positions."""

from collections.abc import Iterator
from typing import Self

import orjson
import pyarrow as pa

from opsql.errors import InterfaceError, OperationalError
from opsql.schema import POSITION
from opsql.storage import streams
from opsql.storage.manifest import TABLE_PREFIX, group_prefix
from opsql.storage.metadata import ABSENT
from opsql.storage.site import Site
from opsql.storage.snapshot import Snapshot
from opsql.storage.store import Store, require_valid_name

MAX_MEMBERS = 64


def committed_positions(site: Site, table_id: str) -> dict[str, dict[int, int]]:
    """For each group and partition, the position from which it will go on."""
    prefix = group_prefix(table_id)
    return {
        key.removeprefix(prefix): dict(orjson.loads(record.value))
        for key, record in site.metadata.scan(prefix).items()
    }


class Consumer:
    """One member of a group, for one thread. What it read but did not commit is read again."""

    def __init__(self, store: Store, table: str, group: str) -> None:
        require_valid_name("consumer group", group)
        self._store, self._site, self._table, self._group = store, store.site, table, group
        with streams.open_table(store, table) as snapshot:
            self._table_id = snapshot.view.manifest.id
        self._key = group_prefix(self._table_id) + group
        self._positions: dict[int, int] = {}
        self._snapshot: Snapshot | None = None
        self._batches: Iterator[tuple[int, pa.RecordBatch]] = iter(())
        self._seats = [f"seat/{seat}/{self._key}" for seat in range(MAX_MEMBERS)]
        self._seat = next(filter(self._site.locks.take, self._seats), None)
        if self._seat is None:
            raise OperationalError(f"consumer group '{group}' already has {MAX_MEMBERS} members")

    @property
    def partitions(self) -> list[int]:
        """Those that it held at the last poll."""
        return sorted(self._positions)

    def poll(self) -> pa.RecordBatch | None:
        """The next stored batch, or None if there is none yet. Partitions change hands here."""
        if self._seat is None:
            raise InterfaceError("the consumer is closed")
        try:
            if self._rebalance() or not (found := next(self._batches, None)):
                self._rewind()
                self._snapshot = streams.open_table(self._store, self._table, self._table_id)
                self._batches = streams.in_order(self._snapshot.view, dict(self._positions))
                found = next(self._batches, None)
        except BaseException:
            self._rewind()
            raise
        if found is None:
            self._rewind()
            return None
        partition, batch = found
        self._positions[partition] = batch[POSITION][-1].as_py() + 1
        return batch

    def commit(self) -> None:
        """Durably note all that `poll` has given."""
        metadata = self._site.metadata
        while manifest := self._store.table(self._table).manifest_of(self._table_id):
            record = metadata.get(self._key)
            old = dict(orjson.loads(record.value)) if record else {}
            new = old | self._positions
            expected = {
                self._key: record.version if record else ABSENT,
                TABLE_PREFIX + self._table: manifest.version,
            }
            if new == old or metadata.swap(expected, {self._key: orjson.dumps([*new.items()])}):
                return

    def close(self) -> None:
        self._rewind()
        for partition in self.partitions:
            self._give_up(partition)
        if self._seat:
            self._site.locks.release(self._seat)
            self._seat = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _rebalance(self) -> bool:
        """Deal the partitions round the living members. True if this one's share changed."""
        locks, before = self._site.locks, self.partitions
        manifest = self._store.table(self._table).manifest()
        members = list(filter(locks.is_taken, self._seats))
        share = range(manifest.partitions if manifest else 0)
        share = share[members.index(self._seat or "") :: len(members)]
        for partition in before:
            if partition not in share:
                self._give_up(partition)
        for partition in share:
            # The last holder lets go at its own next poll, so no two ever read one partition.
            if partition not in self._positions and locks.take(self._lock(partition)):
                committed = committed_positions(self._site, self._table_id).get(self._group, {})
                self._positions[partition] = committed.get(partition, 0)
        return self.partitions != before

    def _give_up(self, partition: int) -> None:
        del self._positions[partition]
        self._site.locks.release(self._lock(partition))

    def _lock(self, partition: int) -> str:
        return f"consume/{partition}/{self._key}"

    def _rewind(self) -> None:
        self._batches = iter(())
        if self._snapshot:
            self._snapshot.close()
