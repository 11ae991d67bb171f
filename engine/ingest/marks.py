"""How far each file has been loaded. A table commits a file's mark together with its rows."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple
from uuid import uuid4

from opsql.connectors.files.fingerprint import Fingerprint
from opsql.storage.store import Store


class Place(NamedTuple):
    """Where a file is, and enough to tell that it has not been touched."""

    path: str
    device: int
    inode: int
    size: int
    modified_ns: int
    changed_ns: int
    """Unlike the time of modification, this one cannot be set back."""

    @classmethod
    def of(cls, path: str, status: os.stat_result) -> Place:
        times = status.st_mtime_ns, status.st_ctime_ns
        return cls(path, status.st_dev, status.st_ino, status.st_size, *times)

    @property
    def file_id(self) -> tuple[int, int]:
        return self.device, self.inode


class OpenEvent(NamedTuple):
    """The event that ended the file. If the file adds to it, its rows are replaced."""

    start: int
    first_row: int
    rows: int


@dataclass(frozen=True)
class Mark:
    place: Place
    origin: str
    """The name that it was loaded under, which stays when it is rotated."""
    fingerprint: Fingerprint
    position: int
    finished: bool = False
    """Nothing is left to load while the file is as `place` says."""
    open_event: OpenEvent | None = None
    routes: tuple[str, ...] = ()
    """The other tables that hold its events. If one is dropped, it is loaded again."""

    def covers(self, place: Place) -> bool:
        return self.finished and self.place == place

    def encode(self) -> bytes:
        return json.dumps(vars(self), separators=(",", ":")).encode()

    @staticmethod
    @lru_cache(2**16)
    def decode(data: bytes) -> Mark:
        fields = json.loads(data)
        return Mark(
            Place(*fields["place"]),
            fields["origin"],
            Fingerprint(*fields["fingerprint"]),
            fields["position"],
            fields["finished"],
            fields["open_event"] and OpenEvent(*fields["open_event"]),
            tuple(fields["routes"]),
        )


def new_key(table: str) -> str:
    """Names one file as loaded with `--table`, in that table and all that its script routes to."""
    return f"file/{table}/{uuid4().hex}"


def read_marks(store: Store, table: str, holders: Iterable[str]) -> dict[str, dict[str, Mark]]:
    """By key and then by the table that holds the mark."""
    marks: dict[str, dict[str, Mark]] = defaultdict(dict)
    for holder in dict.fromkeys((table, *holders)):
        for key, data in store.offsets(holder).items():
            if key.rpartition("/")[0] == f"file/{table}":
                marks[key][holder] = Mark.decode(data)
    return dict(marks)
