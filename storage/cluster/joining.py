"""Opens a cluster's store from one machine."""

import threading
from contextlib import suppress
from pathlib import Path

from opsql.errors import InterfaceError
from opsql.storage.cluster.etcd import EtcdMetadata
from opsql.storage.cluster.leases import TICK_SECONDS, LeasedLocks
from opsql.storage.cluster.network import Network
from opsql.storage.disk import Clock, Disk
from opsql.storage.settings import Settings
from opsql.storage.site import Site


class _TendedLocks(LeasedLocks):
    def __init__(self, metadata: EtcdMetadata, clock: Clock) -> None:
        super().__init__(metadata, clock)
        self._is_closed = threading.Event()
        threading.Thread(target=self._tend, name="opsql-lease", daemon=True).start()

    def _tend(self) -> None:
        with suppress(InterfaceError):
            while not self._is_closed.wait(TICK_SECONDS):
                self.tick()

    def close(self) -> None:
        self._is_closed.set()
        super().close()


def join(folder: Path, settings: Settings) -> Site:
    """`folder` holds only what belongs to this machine: cached segments, and outboxes."""
    assert settings.cluster is not None
    disk, clock, metadata = Disk(), Clock(), EtcdMetadata(settings.cluster)
    if not folder.is_dir():
        disk.make_folder(folder)
    bookies = Network(metadata, clock, settings.cluster)
    locks = _TendedLocks(metadata, clock)
    return Site(folder, settings, disk, clock, metadata, locks, bookies, is_shared=True)
