"""Follows one table's manifest and ledgers, and hands out snapshots of them."""

import threading
from collections import Counter, deque
from collections.abc import Callable
from functools import partial

from opsql.errors import OperationalError
from opsql.storage.entries import Head
from opsql.storage.ledgers.bookie import Progress
from opsql.storage.manifest import Manifest, ManifestStore, State
from opsql.storage.site import Site
from opsql.storage.snapshot import Snapshot, View
from opsql.storage.unsealed import LedgerReader, RowCache


class Table:
    """Stands for a name: it follows the table through being dropped and made again."""

    def __init__(self, site: Site, cache: RowCache, name: str) -> None:
        self.site = site
        self.name = name
        self.manifests = ManifestStore(site.metadata, site.bookies, name)
        self._cache = cache
        self._mutex = threading.Lock()
        self._manifest: Manifest | None = None
        self._view: View | None = None
        self._snapshots: Counter[tuple[str, int]] = Counter()
        self._released: deque[View] = deque()
        self._retired: list[tuple[str, range, Callable[[], None]]] = []

    def manifest(self) -> Manifest | None:
        """Reads no ledger, so it works on a damaged table."""
        with self._mutex:
            if not (self._manifest and self.manifests.is_current(self._manifest)):
                self._reload()
            self._tidy()
            return self._manifest

    def manifest_of(self, table_id: str) -> Manifest | None:
        """None once that table is dropped, even if a new one has its name."""
        manifest = self.manifest()
        return manifest if manifest and manifest.id == table_id else None

    def look(self) -> Snapshot | None:
        """What is confirmed now. After a power cut that may be too little: see `recovery`."""
        locks = self.site.locks
        with self._mutex:
            while manifest := self._manifest or self._reload():
                # Pin first and check second, or its files could go in between.
                if locks.pin(manifest.id, manifest.generation):
                    view = None
                    try:
                        view = self._current_view(manifest)
                    finally:
                        if view is None:
                            locks.unpin(manifest.id, manifest.generation)
                    if view:
                        self._snapshots[manifest.id, manifest.generation] += 1
                        self._tidy()
                        return Snapshot(view, self._cache, self._release)
                self._manifest = None
            self._tidy()
            return None

    def close(self) -> None:
        with self._mutex:
            self._replace_view(None)
            self._tidy()

    def _reload(self) -> Manifest | None:
        self._manifest = self.manifests.load()
        if self._view and (not self._manifest or self._manifest.id != self._view.manifest.id):
            self._replace_view(None)
        return self._manifest

    def _current_view(self, manifest: Manifest) -> View | None:
        if not self.manifests.is_current(manifest):
            return None
        view = self._view
        try:
            if view is None or view.manifest is not manifest:
                view = self._view_of(manifest, view)
                self._replace_view(view)
            progress = {
                p.number: view.readers[p.number].quorum.progress() for p in manifest.unclosed
            }
            if progress != view.progress:
                self._view = view = self._advanced(view, progress)
        except OperationalError:
            # A drop or a delete does not wait long for pins, and an ensemble may have changed.
            if self.manifests.is_current(manifest):
                raise
            return None
        return view

    def _view_of(self, manifest: Manifest, old: View | None) -> View:
        site, state = self.site, manifest.checkpoint
        if old:
            ahead = old.state.serial >= state.serial
            state = old.state if ahead else state.sharing_schema_with(old.state)
        else:
            old = View(manifest, state, {}, {}, {}, {}, ())
        segments = {
            part.number: old.segments.get(part.number) or site.segment(manifest.id, part)
            for part in manifest.finished
            if part.state is State.SEALED
        }
        closed = [part for part in manifest.finished if part.state is State.CLOSED]
        entries = {part.number: part.last_entry + 1 for part in closed}
        entries |= {part.number: old.entries.get(part.number, 0) for part in manifest.unclosed}
        readers = {
            n: old.readers.get(n) or LedgerReader(site.quorum(manifest.id, manifest.parts[n]))
            for n in entries
        }
        for number, reader in readers.items():
            reader.quorum.placement = manifest.parts[number].placement or reader.quorum.placement
        for number, segment in segments.items():
            segment.files.is_remote = manifest.parts[number].is_remote
        return View(manifest, state, segments, readers, entries, {}, ())

    def _advanced(self, view: View, progress: dict[int, Progress]) -> View:
        fresh: dict[int, list[Head]] = {
            number: view.readers[number].heads(view.entries[number], known.confirmed + 1)
            for number, known in progress.items()
        }
        state = view.state.after(head for heads in fresh.values() for head in heads)
        entries = dict(view.entries)
        for number, heads in fresh.items():
            entries[number] += sum(head.serial <= state.serial for head in heads)
        early = [head for heads in fresh.values() for head in heads if head.serial > state.serial]
        return View(view.manifest, state, view.segments, view.readers, entries, progress, early)

    def _replace_view(self, new: View | None) -> None:
        old, self._view = self._view, new
        if old:
            kept = {*new.segments, *new.readers} if new else set()
            closers: dict[int, Callable[[], None]] = {n: s.close for n, s in old.segments.items()}
            closers |= {n: partial(self._close_reader, r) for n, r in old.readers.items()}
            self._retired += [
                (old.manifest.id, range(number, old.manifest.generation + 1), close)
                for number, close in closers.items()
                if number not in kept
            ]

    def _close_reader(self, reader: LedgerReader) -> None:
        self._cache.forget(reader)
        reader.quorum.release()

    def _release(self, view: View, now: bool) -> None:
        self._released.append(view)
        if now:
            with self._mutex:
                self._tidy()

    def _tidy(self) -> None:
        """Unpin what closed snapshots held, and close the parts that no snapshot needs."""
        while self._released:
            manifest = self._released.popleft().manifest
            key = manifest.id, manifest.generation
            self.site.locks.unpin(*key)
            self._snapshots[key] -= 1
            if not self._snapshots[key]:
                del self._snapshots[key]
        retired, self._retired = self._retired, []
        for table_id, lifetime, close in retired:
            if any(held == table_id and at in lifetime for held, at in self._snapshots):
                self._retired.append((table_id, lifetime, close))
            else:
                close()
