"""Appending to a table. Each process writes its own ledgers, and they take turns."""

import threading
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import NamedTuple

import pyarrow as pa

from opsql.errors import Error, IntegrityError, OperationalError
from opsql.storage import recovery
from opsql.storage.entries import Head, Producer, TableState
from opsql.storage.fields import merge_schemas
from opsql.storage.ledgers.bookie import FAILURES, Entry, FencedError
from opsql.storage.ledgers.bookies import NotOnlineError
from opsql.storage.ledgers.placement import Placement
from opsql.storage.ledgers.quorum import End, Quorum
from opsql.storage.manifest import Manifest, Part, State
from opsql.storage.planning import WORTHWHILE_ROWS
from opsql.storage.site import random_id
from opsql.storage.snapshot import View
from opsql.storage.table import Table
from opsql.storage.turns import Turn, Turns
from opsql.storage.unsealed import LedgerReader

Offset = bytes | Callable[[int], bytes]
"""A function is given the position of the batch's first row, perhaps more than once."""

# Indexing a row costs about as much as scanning it so many times.
_SCANS_WORTH_A_SEAL = 20
_IDLE_SECONDS = 5
# A ledger that is short of a node is closed, so that it can be repaired or sealed.
_DEGRADED_SECONDS = 10
# Between looks at the table, only the fences of its bookies stop a writer that keeps its turn.
_TRUSTED_NS = 200 * 10**6


class UnknownOutcomeError(OperationalError):
    """The rows may or may not be stored. With a producer or offsets, a retry is safe."""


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


@dataclass
class _OpenLedger:
    table_id: str
    part: Part
    quorum: Quorum
    entries: int = 0
    rows: int = 0
    decoded_bytes: int = 0
    written_ns: int = 0
    reader: LedgerReader | None = None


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


def add_draft(table: Table, manifest: Manifest, partition: int, *, ledger: bool) -> Part | None:
    site = table.site
    part = Part(manifest.generation + 1, partition, State.DRAFT, site.owner, site.clock.now_ns())
    part = replace(part, placement=site.bookies.new_placement() if ledger else None)
    with suppress(NotOnlineError):
        if table.manifests.swap(manifest, [part]):
            return part
    return None


class Writer:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._site = table.site
        self._mutex = threading.Lock()
        self._queue: deque[Append] = deque()
        self._ledgers: dict[int, _OpenLedger] = {}
        self._rolled = False
        self._turns = Turns(table)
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
        rolled, self._rolled = self._rolled, False
        return rolled

    def close_ledgers(self, *, only_due: bool = False) -> None:
        with self._mutex:
            for ledger in list(self._ledgers.values()):
                if not only_due or self._is_due(ledger, 0, 0):
                    self._close(ledger)

    def _commit_group(self, group: list[Append]) -> None:
        try:
            while not self._try_group(group):
                pass
        except BaseException as error:
            shared = error if isinstance(error, Exception) else self._unknown("interrupted")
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
            ledger = self._ledger_for(latest.view, group[0].partition, heads)
            if ledger is None or not self._add(ledger, accepted):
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

    def _ledger_for(self, view: View, wanted: int | None, heads: list[Head]) -> _OpenLedger | None:
        """The ledger to add to, or None after one step towards having it."""
        manifest = view.manifest
        self._ledgers = {
            partition: ledger
            for partition, ledger in self._ledgers.items()
            if ledger.table_id == manifest.id and ledger.part in manifest.unclosed
        }
        partition = self._choose_partition(manifest) if wanted is None else wanted
        if ledger := self._ledgers.get(partition):
            ledger.reader = view.readers.get(ledger.part.number)
            rows, size = sum(h.rows for h in heads), sum(h.decoded_bytes for h in heads)
            if not ledger.entries or not self._is_due(ledger, rows, size):
                return ledger
            self._close(ledger)
            self._rolled = True
        elif previous := [part for part in manifest.unclosed if part.partition == partition]:
            recovery.recover(self._table, manifest.id, previous)
        else:
            self._open(manifest, partition)
        return None

    def _choose_partition(self, manifest: Manifest) -> int:
        if self._ledgers:
            return min(self._ledgers)
        site = self._site
        others = [p for p in manifest.unclosed if p.owner != site.owner and not site.is_orphan(p)]
        return next(n for n in count() if all(part.partition != n for part in others))

    def _is_due(self, ledger: _OpenLedger, more_rows: int, more_bytes: int) -> bool:
        settings = self._site.settings
        age_seconds = (self._site.clock.now_ns() - ledger.part.first_arrival_ns) / 1e9
        return (
            ledger.rows + more_rows > settings.segment_rows
            or ledger.decoded_bytes + more_bytes > settings.segment_bytes
            or ledger.entries >= settings.ledger_entries
            or age_seconds >= settings.ledger_seconds
            or (age_seconds >= _DEGRADED_SECONDS and bool(ledger.quorum.failed_nodes))
            or (ledger.rows >= WORTHWHILE_ROWS and self._slows_queries(ledger, more_rows))
        )

    def _slows_queries(self, ledger: _OpenLedger, more_rows: int) -> bool:
        """Its rows have no index, and queries are reading them or it has stopped filling."""
        scanned = ledger.reader.entries_scanned if ledger.reader else 0
        idle_seconds = 0 if more_rows else (self._site.clock.now_ns() - ledger.written_ns) / 1e9
        return scanned >= _SCANS_WORTH_A_SEAL * ledger.entries or idle_seconds >= _IDLE_SECONDS

    def _open(self, manifest: Manifest, partition: int) -> None:
        table = self._table
        if not (draft := add_draft(table, manifest, partition, ledger=True)):
            return
        quorum, part = self._site.quorum(manifest.id, draft), draft
        try:
            quorum.create()
            part = replace(draft, state=State.OPEN)
        except FAILURES:
            # If the table was dropped, its folder went with it.
            if table.manifest_of(manifest.id) and not self._has_alternative(quorum):
                raise
        finally:
            # Whoever took this process for dead has buried the draft.
            while (now := table.manifest_of(manifest.id)) and now.parts.get(draft.number) == draft:
                usable = part is not draft and now.epoch == manifest.epoch
                put = [part] if usable else now.tombstones([draft])
                if table.manifests.swap(now, put, partitions=max(now.partitions, partition + 1)):
                    break
        self._ledgers[partition] = _OpenLedger(manifest.id, part, quorum)

    def _has_alternative(self, failed: Quorum) -> bool:
        """New ledgers avoid suspect bookies, so another try differs if there is a sound one."""
        bookies = self._site.bookies
        spare = bookies.spare(failed.placement.ensemble)
        return bool(spare and not bookies.is_suspect(spare)) and any(
            map(bookies.is_suspect, failed.placement.ensemble)
        )

    def _add(self, ledger: _OpenLedger, accepted: list[tuple[Head, bytes | memoryview]]) -> bool:
        """False if the entries must be sent again."""
        numbered = enumerate(accepted, ledger.entries)
        entries = [Entry(number, head.encode(), body) for number, (head, body) in numbered]
        # Unless all goes well, the ledger is never written again: not behind a partial record,
        # and not after a failed fsync, which would report success the second time.
        del self._ledgers[ledger.part.partition]
        self._turns.is_in_doubt = True
        try:
            ledger.quorum.add(entries, partial(self._publish, ledger))
        except FencedError:
            return self._survived(ledger, entries)
        except FAILURES as error:
            return self._rejected(ledger, entries, error)
        try:
            ledger.quorum.confirm(entries[-1].number)
        except FAILURES:
            return self._survived(ledger, entries)
        self._turns.is_in_doubt = False
        ledger.entries += len(entries)
        ledger.written_ns = accepted[-1][0].arrival_ns
        ledger.rows += sum(head.rows for head, _ in accepted)
        ledger.decoded_bytes += sum(head.decoded_bytes for head, _ in accepted)
        self._ledgers[ledger.part.partition] = ledger
        return True

    def _publish(self, ledger: _OpenLedger, placement: Placement) -> None:
        changed = replace(ledger.part, placement=placement)
        while True:
            manifest = self._table.manifest_of(ledger.table_id)
            if manifest is None or ledger.part not in manifest.unclosed:
                raise FencedError(f"ledger {ledger.quorum.ledger} is no longer open")
            if self._table.manifests.swap(manifest, [changed]):
                ledger.part = changed
                return

    def _rejected(self, ledger: _OpenLedger, entries: list[Entry], error: Exception) -> bool:
        """Close the ledger before the entries, and fail unless a new ledger may do better."""
        try:
            is_closed = self._close(ledger)
        except FAILURES:
            raise self._unknown(error) from error
        if not is_closed:
            return self._survived(ledger, entries)
        self._turns.is_in_doubt = False
        if self._site.is_shared and (ledger.entries or isinstance(error, NotOnlineError)):
            return False
        raise error

    def _survived(self, ledger: _OpenLedger, entries: list[Entry]) -> bool:
        """Let recovery decide whether the entries count."""
        try:
            recovery.recover(self._table, ledger.table_id, [ledger.part])
            manifest = self._table.manifest_of(ledger.table_id)
        except FAILURES as error:
            raise self._unknown(error) from error
        self._turns.is_in_doubt = False
        if manifest is None:
            return False
        end = manifest.recovered.get(str(ledger.part.number))
        if end is None or entries[0].number <= end < entries[-1].number:
            raise self._unknown("another process took over its ledger")
        return end >= entries[-1].number

    def _close(self, ledger: _OpenLedger) -> bool:
        self._ledgers.pop(ledger.part.partition, None)
        self.forget_table()
        ends = {ledger.part.number: End(ledger.entries - 1)}
        return recovery.close(self._table, ledger.table_id, ends, State.OPEN)

    def _unknown(self, cause: object) -> UnknownOutcomeError:
        name = self._table.name
        return UnknownOutcomeError(f"an append to '{name}' may or may not be stored: {cause}")
