"""Appending to a table. Each process writes its own ledgers, and they take turns."""

import threading
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from opsql.errors import Error, IntegrityError
from opsql.storage import recovery
from opsql.storage.entries import Head, Producer, TableState
from opsql.storage.fields import merge_schemas
from opsql.storage.manifest import Manifest
from opsql.storage.open_ledgers import OpenLedgers
from opsql.storage.site import random_id
from opsql.storage.snapshot import View
from opsql.storage.table import Table
from opsql.storage.turns import Turn, Turns

Offset = bytes | Callable[[int], bytes]
"""A function is given the position of the batch's first row, perhaps more than once."""

# Between looks at the table, only the fences of its bookies stop a writer that keeps its turn.
_TRUSTED_NS = 200 * 10**6


class OffsetMovedError(IntegrityError):
    """An offset is not what the append expected, so nothing was stored."""


@dataclass
class Append:
    schema: pa.Schema
    rows: int
    decoded_bytes: int
    body: bytes | memoryview
    offsets: Mapping[str, Offset]
    expected: Mapping[str, bytes | None]
    producer: Producer | None
    partition: int | None
    done: bool = False
    position: int | None = None
    error: Exception | None = None


class _Latest(NamedTuple):
    """The table as last looked at, and its state after this writer's own entries since."""

    view: View
    state: TableState
    looked_ns: int


def create_table(table: Table, schema: pa.Schema) -> bool:
    site, manifest = table.site, Manifest(table.name, random_id(), TableState(schema))
    if site.is_shared:
        return table.manifests.swap(manifest)
    site.disk.make_folder(site.table_folder(manifest.id))
    created = table.manifests.swap(manifest)
    if not created:
        site.table_folder(manifest.id).rmdir()
    return created


class Writer:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._site = table.site
        self._mutex = threading.Lock()
        self._queue: deque[Append] = deque()
        self._turns = Turns(table)
        self._ledgers = OpenLedgers(table, self._turns)
        self._latest: _Latest | None = None
        """Set only while no append is under way, and the next may go on from it."""
        self._written: _Latest | None = None

    def append(self, request: Append) -> int | None:
        """Whichever thread comes first commits all that is waiting, with one fsync."""
        self._queue.append(request)
        try:
            with self._mutex:
                while not request.done:
                    group = [r for r in list(self._queue) if r.partition == request.partition]
                    self._commit_group([r for r in group if not r.done])
        finally:
            request.done = True
            self._queue.remove(request)
        if request.error:
            raise request.error
        return request.position

    def recent_schema(self) -> pa.Schema | None:
        """As of this writer's last append, if it has only just looked at the table."""
        written = self._if_recent(self._written)
        return written and written.state.schema

    def forget_table(self) -> None:
        self._latest = self._written = None

    def _if_recent(self, latest: _Latest | None) -> _Latest | None:
        age_ns = self._site.clock.now_ns() - latest.looked_ns if latest else -1
        return latest if 0 <= age_ns < _TRUSTED_NS else None

    def take_roll(self) -> bool:
        """Whether an append has closed a ledger since this was last asked."""
        rolled, self._ledgers.has_rolled = self._ledgers.has_rolled, False
        return rolled

    def close_ledgers(self, *, only_due: bool = False) -> None:
        with self._mutex:
            self.forget_table()
            self._ledgers.close(only_due=only_due)

    def _commit_group(self, group: list[Append]) -> None:
        try:
            while not self._try_group(group):
                pass
        except BaseException as error:
            shared = error if isinstance(error, Exception) else self._ledgers.unknown("interrupted")
            for request in group:
                request.done, request.error = True, shared
            raise

    def _try_group(self, group: list[Append]) -> bool:
        latest, self._latest = self._if_recent(self._latest), None
        manifest = latest.view.manifest if latest else self._table.manifest()
        if manifest is None:
            create_table(self._table, pa.schema([]))
            return False
        with self._turns.taking(manifest) as turn:
            if latest and turn is Turn.RESUMED:
                return self._write(latest, group)
            looked_ns = self._site.clock.now_ns()
            snapshot = recovery.settled_snapshot(self._table, writing=True) if turn else None
            if snapshot is None:
                return False
            with snapshot:
                view = snapshot.view
                if (view.manifest.id, view.manifest.epoch) != (manifest.id, manifest.epoch):
                    return False
                return self._write(_Latest(view, view.state, looked_ns), group)

    def _write(self, latest: _Latest, group: list[Append]) -> bool:
        state, accepted = latest.state, []
        for request in group:
            request.error = None
            try:
                if head := self._admit(request, state):
                    accepted.append((head, request.body))
                    state = state.after([head])
            except Error as error:
                request.error = error
        if accepted:
            self._site.require_space()
            heads = [head for head, _ in accepted]
            ledger = self._ledgers.ledger_for(latest.view, group[0].partition, heads)
            if ledger is None or not self._ledgers.add(ledger, accepted):
                return False
            if self._site.is_shared and ledger.part in latest.view.manifest.unclosed:
                self._latest = self._written = latest._replace(state=state)
        elif latest.state is not latest.view.state:
            # No fence has vouched for this state, and a refusal may rest on it.
            return False
        for request in group:
            request.done = True
        return True

    def _admit(self, request: Append, state: TableState) -> Head | None:
        if request.producer and state.is_repeat(request.producer):
            request.position = state.position_of(request.producer)
            return None
        for key, offset in request.expected.items():
            if state.offsets.get(key) != (offset or None):
                raise OffsetMovedError(f"another writer has moved offset {key!r} of this table")
        schema = merge_schemas(state.schema, request.schema)
        request.position = state.next_position
        return Head(
            state.serial + 1,
            state.next_position,
            request.rows,
            request.decoded_bytes,
            self._site.clock.now_ns(),
            {k: v(state.next_position) if callable(v) else v for k, v in request.offsets.items()},
            request.producer,
            None if schema is state.schema else schema,
        )
