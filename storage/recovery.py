"""Closing ledgers: by their writer, or by whoever finds them abandoned or in the way."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from opsql.errors import CorruptionError
from opsql.storage.entries import Head
from opsql.storage.ledgers.quorum import End
from opsql.storage.manifest import Manifest, Part, State
from opsql.storage.snapshot import Snapshot, View
from opsql.storage.table import Table

_REMEMBERED_RECOVERIES = 64


def settled_snapshot(table: Table, *, writing: bool = False) -> Snapshot | None:
    """Every acknowledged entry. For the writer whose turn it is, nothing else can ever appear."""
    gap = None
    while snapshot := table.look():
        view = snapshot.view
        doubtful = _stranded(table, view)
        if writing:
            doubtful = [
                part
                for part in view.manifest.unclosed
                if view.progress[part.number].has_tail or part.state is State.IN_RECOVERY
            ]
        if not doubtful and not view.early:
            return snapshot
        snapshot.close()
        if doubtful:
            recover(table, view.manifest.id, doubtful)
        elif gap == (view.manifest.version, view.state.serial):
            raise _gap(table, view.state.serial)
        else:
            # Partitions are not read at one instant, so a second look normally fills the gap.
            gap = view.manifest.version, view.state.serial
    return None


def recover_all(table: Table, chosen: Callable[[Part], bool] = lambda _: True) -> None:
    if manifest := table.manifest():
        recover(table, manifest.id, filter(chosen, manifest.unclosed))


def recover(table: Table, table_id: str, ledgers: Iterable[Part]) -> None:
    """Fence ledgers and close them at their true ends. Any number of callers may race."""
    numbers = {part.number for part in ledgers}
    while numbers and (snapshot := table.look()):
        with snapshot:
            view, manifest = snapshot.view, snapshot.view.manifest
            parts = [part for part in manifest.unclosed if part.number in numbers]
            if manifest.id != table_id or not parts:
                return
            # After a power cut, one ledger's tail may follow on from another's.
            if more := {part.number for part in _stranded(table, view)} - numbers:
                numbers |= more
            elif any(part.state is State.OPEN for part in parts):
                table.manifests.swap(manifest, fenced(parts))
            else:
                ends = {p.number: table.site.quorum(table_id, p).recover() for p in parts}
                close(table, table_id, ends, State.IN_RECOVERY)


def fenced(ledgers: Iterable[Part]) -> list[Part]:
    return [replace(part, state=State.IN_RECOVERY) for part in ledgers]


def close(table: Table, table_id: str, ends: Mapping[int, End], expected: State) -> bool:
    """Store each ledger's last entry, with a checkpoint that covers it. False if another did."""
    while snapshot := table.look():
        with snapshot:
            view, manifest = snapshot.view, snapshot.view.manifest
            parts = [part for part in manifest.in_state(expected) if part.number in ends]
            if manifest.id != table_id or len(parts) < len(ends):
                break
            heads = {
                part.number: _heads(view, part, ends[part.number].last_entry) for part in parts
            }
            closing = [head for some in heads.values() for head in some]
            state = view.state.after([*view.early, *closing])
            if any(head.serial > state.serial for head in closing):
                raise _gap(table, state.serial)
            parts = [replace(p, placement=ends[p.number].placement or p.placement) for p in parts]
            closed = [closed_part(manifest, part, heads[part.number]) for part in parts]
            recovered = list(manifest.recovered.items())
            if expected is State.IN_RECOVERY:
                recovered += [(str(number), end.last_entry) for number, end in ends.items()]
            latest = dict(recovered[-_REMEMBERED_RECOVERIES:])
            if table.manifests.swap(manifest, closed, checkpoint=state, recovered=latest):
                return True
    return False


def closed_part(manifest: Manifest, ledger: Part, heads: Sequence[Head]) -> Part:
    filled = [head for head in heads if head.rows]
    if not filled:
        return manifest.tombstones([ledger])[0]
    return replace(
        ledger,
        state=State.CLOSED,
        last_entry=len(heads) - 1,
        rows=sum(head.rows for head in filled),
        first_position=filled[0].position,
        last_position=filled[-1].position + filled[-1].rows - 1,
        last_arrival_ns=max(head.arrival_ns for head in filled),
        decoded_bytes=sum(head.decoded_bytes for head in filled),
    )


def _heads(view: View, ledger: Part, last_entry: int) -> list[Head]:
    known = view.heads(ledger)
    return known + view.readers[ledger.number].read_heads(len(known), last_entry + 1)


def _stranded(table: Table, view: View) -> list[Part]:
    """A tail may hold acknowledged entries whose mark a power cut took back."""
    return [
        part
        for part in view.manifest.unclosed
        if (progress := view.progress[part.number]).has_tail
        and (progress.is_stranded or table.site.is_orphan(part))
    ]


def _gap(table: Table, serial: int) -> CorruptionError:
    return CorruptionError(f"table '{table.name}' is damaged: no ledger holds entry {serial + 1}")
