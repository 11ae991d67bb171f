"""Keeps every ledger at its full number of copies: after losses, rot and draining."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

from opsql.errors import OperationalError
from opsql.storage import recovery, upkeep
from opsql.storage.cluster.roster import NodeState, Roster, name_of
from opsql.storage.ledgers.bookie import FAILURES
from opsql.storage.ledgers.bookies import NotOnlineError
from opsql.storage.ledgers.placement import Placement
from opsql.storage.manifest import GONE_PREFIX, Manifest, Part, State
from opsql.storage.store import Store
from opsql.storage.table import Table
from opsql.storage.unsealed import LedgerReader, in_portions

_LIVE = (State.OPEN, State.IN_RECOVERY, State.CLOSED)
# Opening a ledger takes a moment, so a draft that is still there after this is stuck.
_DRAFT_SECONDS = 5


class Ledger(NamedTuple):
    table: Table
    table_id: str
    part: Part

    @property
    def name(self) -> str:
        return f"{self.table_id}/{self.part.number}"

    @property
    def placement(self) -> Placement:
        return cast(Placement, self.part.placement)

    def now(self) -> Ledger | None:
        manifest = self.table.manifest_of(self.table_id)
        part = manifest.parts.get(self.part.number) if manifest else None
        return self._replace(part=part) if part and part.state in _LIVE else None


def roster_of(store: Store) -> Roster:
    return cast(Roster, store.site.bookies)


def ledgers(store: Store, states: Sequence[State] = _LIVE) -> Iterator[Ledger]:
    for table in map(store.table, store.tables()):
        if manifest := table.manifest():
            parts = manifest.in_state(*states)
            yield from (Ledger(table, manifest.id, part) for part in parts if part.placement)


def missing_copies(ledger: Ledger, down: Collection[str], *, scrubs: bool) -> dict[str, list[int]]:
    """The entries that each node owes and lacks. Without `scrubs`, bodies are not checked."""
    site, lacking = ledger.table.site, {}
    quorum, last = site.quorum(ledger.table_id, ledger.part), ledger.part.last_entry
    if ledger.part.is_unclosed:
        # The latest group may still be on its way to the slowest node.
        return {node: [] for node in ledger.placement.nodes if node in down}
    for node, owed in quorum.shares(range(last + 1)).items():
        held: Collection[int] = ()
        try:
            if node not in down and scrubs:
                held = set(site.bookies[node].check(ledger.name, owed))
            elif node not in down:
                held = {e.number for e in site.bookies[node].read(ledger.name, owed, body=False)}
        except FAILURES:
            pass
        if absent := [entry for entry in owed if entry not in held]:
            lacking[node] = absent
    return lacking


def repair(
    store: Store, lost: Collection[str], scrubs: Callable[[Ledger], bool] = lambda _: True
) -> list[OperationalError]:
    """Move ledgers off the lost nodes, and fill the holes of the others. Gives what failed."""
    roster, failures = roster_of(store), []
    down = {member.id for member in roster.members().values()} - roster.living()
    for ledger in ledgers(store):
        try:
            _repair(ledger, lost, down, scrubs=scrubs(ledger))
        except OperationalError as error:
            if ledger.now():
                where = f"ledger {ledger.part.number} of table '{ledger.table.name}'"
                failures.append(OperationalError(f"{where} is short of copies: {error}"))
    return failures


def drain(store: Store, name: str) -> None:
    """Writes stop first, and reads only once nothing names the node."""
    roster = roster_of(store)
    member = roster.member(name)
    if member is None or member.state is NodeState.ONLINE:
        member = roster.move(name, NodeState.READ_ONLY)

    def naming(states: Sequence[State]) -> list[Ledger]:
        return [each for each in ledgers(store, states) if member.id in each.placement.nodes]

    while member.state is NodeState.READ_ONLY and naming([State.DRAFT, *_LIVE]):
        store.site.wait_for(lambda: not naming([State.DRAFT]), _DRAFT_SECONDS)
        for table, _, draft in naming([State.DRAFT]):
            upkeep.bury(table, partial(_unchanged, draft))
        for ledger in naming(_LIVE):
            try:
                _move_off(ledger, {member.id})
            except OperationalError:
                if ledger.now():
                    raise
    roster.move(name, NodeState.OFFLINE, only_if=member)


def deleted_among(store: Store, names: Sequence[str]) -> list[str]:
    """Only where the metadata says so. Records that are merely missing delete nothing."""
    tables = (store.table(name).manifest() for name in store.tables())
    manifests: dict[str, Manifest] = {manifest.id: manifest for manifest in tables if manifest}

    def is_deleted(name: str) -> bool:
        table_id, _, number = name.partition("/")
        if manifest := manifests.get(table_id):
            return int(number) <= manifest.generation and int(number) not in manifest.parts
        return bool(store.site.metadata.version(GONE_PREFIX + table_id))

    return list(filter(is_deleted, names))


def _unchanged(part: Part, manifest: Manifest) -> list[Part]:
    return [part] if manifest.parts.get(part.number) == part else []


def _repair(ledger: Ledger, lost: Collection[str], down: Collection[str], *, scrubs: bool) -> None:
    if ledger.part.is_unclosed and ledger.table.site.is_orphan(ledger.part):
        recovery.recover(ledger.table, ledger.table_id, [ledger.part])
    try:
        _move_off(ledger, lost)
    finally:
        if scrubs and (now := ledger.now()):
            for node, entries in missing_copies(now, down, scrubs=True).items():
                if node not in down:
                    _copy(now, entries, node)


def _move_off(start: Ledger, leaving: Collection[str]) -> None:
    while (ledger := start.now()) and set(ledger.placement.nodes).intersection(leaving):
        table, placement, part = ledger.table, ledger.placement, ledger.part
        fragment, old = next(
            (place, node)
            for place, (_, nodes) in enumerate(placement.fragments)
            for node in nodes
            if node in leaving
        )
        first, ensemble = placement.fragments[fragment]
        new = table.site.bookies.spare({*ensemble, *leaving})
        if new is None:
            raise OperationalError(f"no other bookie is online to stand in for {name_of(old)}")
        if part.is_unclosed:
            recovery.recover(table, ledger.table_id, [part])
            continue
        stops = [*(start for start, _ in placement.fragments[1:]), part.last_entry + 1]
        entries = range(first, min(stops[fragment], stops[-1]))
        _copy(ledger, [entry for entry in entries if old in placement.write_set(entry)], new)
        changed = replace(part, placement=placement.changed_within(fragment, old, new))
        while (manifest := table.manifest_of(ledger.table_id)) and part in manifest.finished:
            try:
                if table.manifests.swap(manifest, [changed]):
                    break
            except NotOnlineError:
                break


def _copy(ledger: Ledger, entries: Sequence[int], node: str) -> None:
    site = ledger.table.site
    reader = LedgerReader(site.quorum(ledger.table_id, ledger.part))
    heads = reader.heads(0, ledger.part.last_entry + 1)
    for portion in in_portions(entries, lambda entry: heads[entry].decoded_bytes):
        site.bookies[node].add(ledger.name, reader.quorum.read(portion), recovery=True)
