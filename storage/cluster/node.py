"""A bookie's own disk: its journals, and a catalog of which there should be.

A ledger is writable only in the process that created it, so a restart fences every ledger. That
is how fences last, and why nothing is ever written behind a torn record or a failed fsync.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cachetools import LRUCache

from opsql.errors import CorruptionError, OperationalError
from opsql.storage.disk import Disk
from opsql.storage.ledgers.bookie import NO_ENTRY, Entry, FencedError, Progress, sound_entries
from opsql.storage.ledgers.journal import Journal
from opsql.storage.metadata import Metadata

LEDGERS_FOLDER = "ledgers"

_HELD = "ledger/"
_DELETED = "deleted/"
_OPEN_JOURNALS = 256


@dataclass
class _Writable:
    journal: Journal
    confirmed: int = NO_ENTRY
    last: int = NO_ENTRY
    mutex: threading.Lock = field(default_factory=threading.Lock)


class Node:
    """A ledger's first journal is its writer's. Each recovery write makes one more."""

    def __init__(self, folder: Path, disk: Disk, catalog: Metadata, reserved_bytes: int) -> None:
        self._folder = folder / LEDGERS_FOLDER
        self._disk = disk
        self._catalog = catalog
        self._reserved_bytes = reserved_bytes
        self._is_full = False
        self._changing = threading.RLock()
        self._writable: dict[str, _Writable] = {}
        self._opening = threading.Lock()
        self._open: LRUCache[Path, Journal] = LRUCache(_OPEN_JOURNALS)
        disk.make_folder(self._folder)
        for path in sorted(self._folder.iterdir()):
            if catalog.version(_DELETED + path.name.partition(".")[0].replace("-", "/")):
                disk.remove(path)

    def ledgers(self) -> list[str]:
        return [key.removeprefix(_HELD) for key in self._catalog.scan(_HELD)]

    def create(self, ledger: str) -> None:
        self._require_space()
        with self._changing:
            if ledger in self._writable:
                return
            if self._journal_count(ledger) is not None:
                raise FencedError(f"ledger {ledger} is fenced")
            self._writable[ledger] = _Writable(self._new_journal(ledger, ()))

    def add(self, ledger: str, entries: Sequence[Entry], *, recovery: bool = False) -> None:
        if recovery:
            with self._changing:
                self._stop_writer(ledger)
                self._new_journal(ledger, entries)
            return
        self._require_space()
        writable = self._require_writable(ledger)
        with writable.mutex:
            self._require_writable(ledger)
            # A group is sent again after an ensemble change, and may have been overtaken.
            repeated = [entry.number for entry in entries if entry.number <= writable.last]
            if not all(writable.journal.read(number, body=False) for number in repeated):
                raise OperationalError(f"entries of ledger {ledger} came out of order")
            if fresh := entries[len(repeated) :]:
                try:
                    writable.journal.add(fresh)
                except BaseException:
                    del self._writable[ledger]
                    raise
                writable.last = fresh[-1].number

    def confirm(self, ledger: str, entry: int) -> None:
        writable = self._require_writable(ledger)
        with writable.mutex:
            writable.confirmed = max(writable.confirmed, entry)
            writable.journal.confirm(writable.confirmed)

    def progress(self, ledger: str) -> Progress:
        if writable := self._writable.get(ledger):
            return Progress(writable.confirmed, writable.last)
        if not self._journal_count(ledger):
            return Progress(NO_ENTRY, NO_ENTRY)
        journal = self._journal(ledger, 0)
        return Progress(journal.progress().confirmed, journal.last_entry(), is_stranded=True)

    def fence(self, ledger: str) -> int:
        with self._changing:
            self._stop_writer(ledger)
            if self._journal_count(ledger) is None:
                self._catalog.swap({}, {_HELD + ledger: b"0"})
        return self.progress(ledger).confirmed

    def read(self, ledger: str, entries: Sequence[int], *, body: bool = True) -> list[Entry]:
        if writable := self._writable.get(ledger):
            # What lies beyond may be half written, and would look damaged a moment later.
            entries = [entry for entry in entries if entry <= writable.last]
        count = self._journal_count(ledger) or 0
        return list(filter(None, (self._find(ledger, count, entry, body) for entry in entries)))

    def check(self, ledger: str, entries: Sequence[int]) -> list[int]:
        # Afresh, since an open journal would hide that its file is gone or its frames damaged.
        self.release(ledger)
        return sound_entries(self, ledger, entries)

    def release(self, ledger: str) -> None:
        with self._opening:
            for path in list(self._open):
                if path.name.startswith(_stem(ledger)):
                    del self._open[path]

    def delete(self, ledger: str) -> None:
        with self._changing:
            self._stop_writer(ledger)
            self._catalog.swap({}, {_HELD + ledger: None, _DELETED + ledger: b""})
            self.release(ledger)
            for path in sorted(self._folder.glob(f"{_stem(ledger)}*")):
                self._disk.remove(path)

    def _find(self, ledger: str, journals: int, entry: int, body: bool) -> Entry | None:
        damage = None
        for number in reversed(range(journals)):
            try:
                if found := self._journal(ledger, number).read(entry, body=body):
                    return found
            except CorruptionError as error:
                damage = error
        if damage:
            with self._changing:
                self._stop_writer(ledger)
            raise damage
        return None

    def _require_writable(self, ledger: str) -> _Writable:
        if writable := self._writable.get(ledger):
            return writable
        raise FencedError(f"ledger {ledger} is fenced")

    def _stop_writer(self, ledger: str) -> None:
        if writable := self._writable.get(ledger):
            with writable.mutex:
                self._writable.pop(ledger, None)

    def _journal_count(self, ledger: str) -> int | None:
        """None if the node has never heard of the ledger."""
        if record := self._catalog.get(_HELD + ledger):
            return int(record.value)
        if self._catalog.version(_DELETED + ledger):
            raise FencedError(f"ledger {ledger} was deleted")
        return None

    def _new_journal(self, ledger: str, entries: Sequence[Entry]) -> Journal:
        number = self._journal_count(ledger) or 0
        path = self._path(ledger, number)
        # Left by an attempt that never reached the catalog.
        self._disk.remove(path)
        journal = Journal.create(self._disk, path, ledger)
        if entries:
            journal.add(entries)
        self._catalog.swap({}, {_HELD + ledger: b"%d" % (number + 1)})
        return journal

    def _journal(self, ledger: str, number: int) -> Journal:
        path = self._path(ledger, number)
        with self._opening:
            if path not in self._open:
                self._open[path] = Journal.open(self._disk, path, ledger)
            return self._open[path]

    def _path(self, ledger: str, number: int) -> Path:
        return self._folder / f"{_stem(ledger)}{number}.ledger"

    def _require_space(self) -> None:
        """The reserve is for recovery. Writes resume at twice as much, so as not to flap."""
        needed = self._reserved_bytes * (1 + self._is_full)
        self._is_full = self._disk.free_bytes(self._folder) < needed
        if self._is_full:
            raise OperationalError(f"its disk has less than {needed >> 20} MB free")


def _stem(ledger: str) -> str:
    return ledger.replace("/", "-") + "."
