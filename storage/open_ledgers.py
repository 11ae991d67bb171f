"""The ledgers that one process writes for a table: opening, adding to and closing them."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

from opsql.errors import OperationalError
from opsql.storage import recovery
from opsql.storage.entries import Head
from opsql.storage.ledgers.bookie import FAILURES, Entry, FencedError
from opsql.storage.ledgers.bookies import NotOnlineError
from opsql.storage.ledgers.placement import Placement
from opsql.storage.ledgers.quorum import End, Quorum
from opsql.storage.manifest import Manifest, Part, State
from opsql.storage.planning import WORTHWHILE_ROWS
from opsql.storage.snapshot import View
from opsql.storage.table import Table
from opsql.storage.turns import Turns
from opsql.storage.unsealed import LedgerReader

# Indexing a row costs about as much as scanning it so many times.
_SCANS_WORTH_A_SEAL = 20
_IDLE_SECONDS = 5
# A ledger that is short of a node is closed, so that it can be repaired or sealed.
_DEGRADED_SECONDS = 10


class UnknownOutcomeError(OperationalError):
    """The rows may or may not be stored. With a producer or offsets, a retry is safe."""


@dataclass
class OpenLedger:
    table_id: str
    part: Part
    quorum: Quorum
    entries: int = 0
    rows: int = 0
    decoded_bytes: int = 0
    written_ns: int = 0
    reader: LedgerReader | None = None


def add_draft(table: Table, manifest: Manifest, partition: int, *, ledger: bool) -> Part | None:
    site = table.site
    part = Part(manifest.generation + 1, partition, State.DRAFT, site.owner, site.clock.now_ns())
    part = replace(part, placement=site.bookies.new_placement() if ledger else None)
    with suppress(NotOnlineError):
        if table.manifests.swap(manifest, [part]):
            return part
    return None


class OpenLedgers:
    """One for each partition. The caller keeps other threads out, and adds only in its turn."""

    def __init__(self, table: Table, turns: Turns) -> None:
        self.has_rolled = False
        self._table = table
        self._site = table.site
        self._turns = turns
        self._ledgers: dict[int, OpenLedger] = {}

    def close(self, *, only_due: bool) -> None:
        for ledger in list(self._ledgers.values()):
            if not only_due or self._is_due(ledger, 0, 0):
                self._close(ledger)

    def ledger_for(self, view: View, wanted: int | None, heads: list[Head]) -> OpenLedger | None:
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
            self.has_rolled = True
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

    def _is_due(self, ledger: OpenLedger, more_rows: int, more_bytes: int) -> bool:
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

    def _slows_queries(self, ledger: OpenLedger, more_rows: int) -> bool:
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
        self._ledgers[partition] = OpenLedger(manifest.id, part, quorum)

    def _has_alternative(self, failed: Quorum) -> bool:
        """New ledgers avoid suspect bookies, so another try differs if there is a sound one."""
        bookies = self._site.bookies
        spare = bookies.spare(failed.placement.ensemble)
        return bool(spare and not bookies.is_suspect(spare)) and any(
            map(bookies.is_suspect, failed.placement.ensemble)
        )

    def add(self, ledger: OpenLedger, accepted: list[tuple[Head, bytes | memoryview]]) -> bool:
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

    def _publish(self, ledger: OpenLedger, placement: Placement) -> None:
        changed = replace(ledger.part, placement=placement)
        while True:
            manifest = self._table.manifest_of(ledger.table_id)
            if manifest is None or ledger.part not in manifest.unclosed:
                raise FencedError(f"ledger {ledger.quorum.ledger} is no longer open")
            if self._table.manifests.swap(manifest, [changed]):
                ledger.part = changed
                return

    def _rejected(self, ledger: OpenLedger, entries: list[Entry], error: Exception) -> bool:
        """Close the ledger before the entries, and fail unless a new ledger may do better."""
        try:
            is_closed = self._close(ledger)
        except FAILURES:
            raise self.unknown(error) from error
        if not is_closed:
            return self._survived(ledger, entries)
        self._turns.is_in_doubt = False
        if self._site.is_shared and (ledger.entries or isinstance(error, NotOnlineError)):
            return False
        raise error

    def _survived(self, ledger: OpenLedger, entries: list[Entry]) -> bool:
        """Let recovery decide whether the entries count."""
        try:
            recovery.recover(self._table, ledger.table_id, [ledger.part])
            manifest = self._table.manifest_of(ledger.table_id)
        except FAILURES as error:
            raise self.unknown(error) from error
        self._turns.is_in_doubt = False
        if manifest is None:
            return False
        end = manifest.recovered.get(str(ledger.part.number))
        if end is None or entries[0].number <= end < entries[-1].number:
            raise self.unknown("another process took over its ledger")
        return end >= entries[-1].number

    def _close(self, ledger: OpenLedger) -> bool:
        self._ledgers.pop(ledger.part.partition, None)
        ends = {ledger.part.number: End(ledger.entries - 1)}
        return recovery.close(self._table, ledger.table_id, ends, State.OPEN)

    def unknown(self, cause: object) -> UnknownOutcomeError:
        name = self._table.name
        return UnknownOutcomeError(f"an append to '{name}' may or may not be stored: {cause}")
