"""The disk and the clock, as parts that a simulation can replace."""

import os
import shutil
import time
import weakref
from pathlib import Path

import pyarrow as pa


class File:
    """Closed when the last reference goes, so that no thread loses it in mid-read."""

    def __init__(self, path: Path, *, create: bool = False) -> None:
        self.path = path
        self._descriptor = os.open(path, os.O_RDWR | (os.O_CREAT | os.O_EXCL) * create, 0o666)
        weakref.finalize(self, os.close, self._descriptor).atexit = False

    def size(self) -> int:
        return os.lseek(self._descriptor, 0, os.SEEK_END)

    def is_in_place(self) -> bool:
        """Whether its path still leads to it."""
        return self.path.exists() and os.path.samestat(self.path.stat(), os.fstat(self._descriptor))

    def read(self, offset: int, length: int) -> bytes:
        return os.pread(self._descriptor, length, offset)

    def read_bulk(self, offset: int, length: int) -> memoryview:
        """Arrow's pool keeps its pages, where Python's would be faulted in for each read."""
        data = memoryview(pa.allocate_buffer(length)).cast("B")
        return data[: os.preadv(self._descriptor, [data], offset)]

    def write(self, offset: int, data: bytes | memoryview) -> None:
        rest = memoryview(data)
        while rest:
            written = os.pwrite(self._descriptor, rest, offset)
            offset, rest = offset + written, rest[written:]

    def sync(self) -> None:
        os.fsync(self._descriptor)


class Disk:
    def open(self, path: Path, *, create: bool = False) -> File:
        return File(path, create=create)

    def remove(self, path: Path) -> None:
        path.unlink(missing_ok=True)

    def rename(self, path: Path, new: Path) -> None:
        path.replace(new)

    def make_folder(self, folder: Path) -> None:
        if not folder.parent.is_dir():
            self.make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        self.sync(folder.parent)

    def sync(self, path: Path) -> None:
        """Make durable a file that something else wrote, or the names in a folder."""
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    def free_bytes(self, folder: Path) -> int:
        return shutil.disk_usage(folder).free


class Clock:
    """Decides when things are tried. Nothing is safe only because of it."""

    def now_ns(self) -> int:
        return time.time_ns()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)
