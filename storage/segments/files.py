"""Where a segment's two files are: on this machine, in object storage, or both."""

from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from opsql.storage.segments.layout import paths_of

if TYPE_CHECKING:
    from opsql.storage.objects import Objects, RemoteFile


class SegmentFiles:
    def __init__(self, stem: Path, objects: Objects | None, is_remote: bool) -> None:
        self.parquet, self.index = paths_of(stem)
        self.is_remote = is_remote
        self._objects = objects
        self._remote: dict[Path, RemoteFile] = {}

    def open(self, path: Path) -> pa.OSFile | RemoteFile:
        try:
            return pa.OSFile(str(path))
        except FileNotFoundError:
            # Whatever `is_remote` says: another process may have moved it there this moment.
            if self._objects is None:
                raise
        if path not in self._remote:
            self._remote[path] = self._objects.open(path)
        return self._remote[path]

    def read(self, path: Path) -> bytes:
        file = self.open(path)
        return file.read_at(file.size(), 0)

    def discard_copy(self) -> bool:
        """After damage: read from object storage, if that is not what was being read."""
        if not (self.is_remote and self.parquet.exists()):
            return False
        self.parquet.unlink(missing_ok=True)
        return True

    def share_index(self) -> None:
        """After a rebuild."""
        if self.is_remote and self._objects:
            self._objects.upload(self.index)
            self._remote.pop(self.index, None)
