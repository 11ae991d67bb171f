"""The bookie of a single machine. Each process runs its own, over the same folder."""

from collections.abc import Sequence
from pathlib import Path

from opsql.storage.disk import Disk
from opsql.storage.ledgers.bookie import Entry, Progress, sound_entries
from opsql.storage.ledgers.bookies import Bookies
from opsql.storage.ledgers.journal import Journal
from opsql.storage.ledgers.placement import Placement

LEDGER_SUFFIX = ".ledger"


class LocalBookie:
    def __init__(self, folder: Path, disk: Disk) -> None:
        self._folder = folder
        self._disk = disk
        self._journals: dict[str, Journal] = {}

    def create(self, ledger: str) -> None:
        self._journals[ledger] = Journal.create(self._disk, self._path(ledger), ledger)

    def add(self, ledger: str, entries: Sequence[Entry], *, recovery: bool = False) -> None:
        journal = self._journal(ledger)
        if recovery:
            journal.rewrite(entries)
        else:
            journal.add(entries)

    def confirm(self, ledger: str, entry: int) -> None:
        self._journal(ledger).confirm(entry)

    def progress(self, ledger: str) -> Progress:
        return self._journal(ledger).progress()

    def fence(self, ledger: str) -> int:
        return self._journal(ledger).fence()

    def read(self, ledger: str, entries: Sequence[int], *, body: bool = True) -> list[Entry]:
        journal = self._journal(ledger)
        return list(filter(None, (journal.read(entry, body=body) for entry in entries)))

    def check(self, ledger: str, entries: Sequence[int]) -> list[int]:
        return sound_entries(self, ledger, entries)

    def release(self, ledger: str) -> None:
        self._journals.pop(ledger, None)

    def delete(self, ledger: str) -> None:
        self.release(ledger)
        self._disk.remove(self._path(ledger))

    def _path(self, ledger: str) -> Path:
        return self._folder / (ledger + LEDGER_SUFFIX)

    def _journal(self, ledger: str) -> Journal:
        if journal := self._journals.get(ledger):
            return journal
        opened = Journal.open(self._disk, self._path(ledger), ledger)
        return self._journals.setdefault(ledger, opened)


class OneBookie(Bookies):
    def __init__(self, folder: Path, disk: Disk) -> None:
        self._bookie = LocalBookie(folder, disk)

    def __getitem__(self, node: str) -> LocalBookie:
        return self._bookie

    def new_placement(self) -> Placement:
        return Placement(1, 1, [(0, ["local"])])
