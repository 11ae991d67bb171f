"""Describing a store, checking every byte of it, and giving up what is damaged."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from opsql.errors import CorruptionError, ProgrammingError
from opsql.storage import recovery, upkeep
from opsql.storage.entries import Head
from opsql.storage.ledgers.local import LEDGER_SUFFIX
from opsql.storage.manifest import Manifest, Part, State
from opsql.storage.rewrite import verify_segment
from opsql.storage.segments import SEGMENT_SUFFIXES
from opsql.storage.site import Site, disk_errors
from opsql.storage.store import Store
from opsql.storage.streams import open_table
from opsql.storage.table import Table
from opsql.storage.unsealed import LedgerReader

# Readers may have seen the lost rows, so the positions that those could have had are not reused.
_POSITIONS_SKIPPED = 2**32


def files_of(site: Site, table_id: str, part: Part) -> list[Path]:
    suffixes = [LEDGER_SUFFIX] if part.placement else SEGMENT_SUFFIXES
    return [site.stem(table_id, part).with_suffix(suffix) for suffix in suffixes]


def describe(store: Store, table: str) -> list[Part]:
    """Every part, with the rows that it holds now and the bytes that it takes on disk."""
    with open_table(store, table) as snapshot:
        view, parts = snapshot.view, []
        for _, part in sorted(view.manifest.parts.items()):
            if part.is_unclosed:
                part = replace(part, rows=sum(head.rows for head in view.heads(part)))
            if not (part.is_remote or store.site.is_shared):
                sizes = map(_size, files_of(store.site, view.manifest.id, part))
                part = replace(part, stored_bytes=sum(sizes))
            parts.append(part)
        return parts


def verify(store: Store, name: str) -> Iterator[CorruptionError]:
    """Read all of a table, and yield the damage. A damaged index is rebuilt instead."""
    table = store.table(name)
    try:
        snapshot = open_table(store, name)
    except CorruptionError as damage:
        yield damage
        return
    with snapshot, disk_errors(f"verify table '{name}'"):
        view = snapshot.view
        for part in view.manifest.finished + view.manifest.unclosed:
            try:
                if part.state is State.SEALED:
                    verify_segment(table, view.manifest.id, part)
                else:
                    for _ in view.readers[part.number].entries(0, view.entries[part.number]):
                        pass
            except CorruptionError as damage:
                yield damage


def discard(store: Store, name: str, number: int) -> None:
    """Give up one ledger or segment with all its rows. Only an operator decides that."""
    table = store.table(name)
    with disk_errors(f"discard from table '{name}'"):
        while True:
            manifest = table.manifest()
            if manifest is None:
                raise store.unknown_table(name)
            part = manifest.parts.get(number)
            if part is None or part.state in (State.DRAFT, State.DELETED):
                raise ProgrammingError(f"table '{name}' has no ledger or segment {number}")
            if _swap_without(table, manifest, part):
                break
        upkeep.collect(table)


def _swap_without(table: Table, manifest: Manifest, part: Part) -> bool:
    if not part.is_unclosed:
        return table.manifests.swap(manifest, manifest.tombstones([part]))
    if manifest.in_state(State.OPEN):
        table.manifests.swap(manifest, recovery.fenced(manifest.unclosed), epoch=manifest.epoch + 1)
        return False
    # The other partitions close as well, under a checkpoint that steps over the lost entries.
    state, closed, heads = manifest.checkpoint, manifest.tombstones([part]), []
    for other in manifest.unclosed:
        if other is not part:
            kept = _recovered_heads(table, manifest, other)
            heads += kept
            closed.append(recovery.closed_part(manifest, other, kept))
    for head in sorted(heads, key=lambda head: head.serial):
        if head.serial > state.serial:
            state = replace(state, serial=head.serial - 1).after([head])
    state = replace(
        state,
        serial=state.serial + _POSITIONS_SKIPPED,
        next_position=state.next_position + _POSITIONS_SKIPPED,
    )
    return table.manifests.swap(manifest, closed, checkpoint=state)


def _recovered_heads(table: Table, manifest: Manifest, ledger: Part) -> list[Head]:
    quorum = table.site.quorum(manifest.id, ledger)
    return LedgerReader(quorum).read_heads(0, quorum.recover().last_entry + 1)


def _size(path: Path) -> int:
    with suppress(FileNotFoundError):
        return path.stat().st_size
    return 0
