"""Writers take turns, which gives a table one order of positions, schemas and offsets."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto

from opsql.storage import recovery
from opsql.storage.manifest import Manifest
from opsql.storage.table import Table


class Turn(Enum):
    NEW = auto()
    RESUMED = auto()
    """No other writer has had one since this writer's last."""


class Turns:
    """One writer's side of them."""

    def __init__(self, table: Table) -> None:
        self.is_in_doubt = False
        """An entry was sent whose fate is not known. The next writer might not see it, so the
        turn is kept until a new epoch fences its ledger."""
        self._table = table
        self._forfeited: str | None = None

    @contextmanager
    def taking(self, manifest: Manifest) -> Iterator[Turn | None]:
        """None if it was not to be had. The table then has a new epoch, in which to try again."""
        locks, lock = self._table.site.locks, f"turn/{manifest.id}/{manifest.epoch}"
        turn = Turn.RESUMED if lock != self._forfeited and locks.resume(lock) else self._wait(lock)
        if turn is None:
            self._leave_behind(manifest, lock)
            yield None
            return
        self.is_in_doubt = False
        try:
            yield turn
        finally:
            if self.is_in_doubt:
                self._forfeited = lock
            else:
                locks.put_aside(lock, f"door/{lock}")

    def _wait(self, lock: str) -> Turn | None:
        if lock == self._forfeited:
            return None
        site = self._table.site
        patience = site.settings.patience_seconds
        # Holding the door while waiting keeps a busy writer from taking every turn.
        with site.holding(f"door/{lock}", patience) as next_up:
            ours = next_up and site.wait_for(lambda: site.locks.take(lock, firmly=True), patience)
        return Turn.NEW if ours else None

    def _leave_behind(self, old: Manifest, lock: str) -> None:
        """The holder may be paused. Fenced, it can do no harm when it wakes."""
        table = self._table
        while (manifest := table.manifest_of(old.id)) and manifest.epoch == old.epoch:
            table.manifests.swap(manifest, recovery.fenced(manifest.unclosed), epoch=old.epoch + 1)
        table.site.locks.abandon(lock)
