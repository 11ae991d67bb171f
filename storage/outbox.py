"""Batches on their way to several places, and how far their source has been read.

No commit spans a table and an outside system. So a parcel is first made durable here, together with
the source's position, and then sent under its own id for as often as it takes.
"""

import struct
import threading
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import orjson
import pyarrow as pa
from xxhash import xxh3_64, xxh3_64_digest

from opsql.errors import CorruptionError, OperationalError
from opsql.storage.entries import decode_rows, encode_rows
from opsql.storage.site import Site, disk_errors, random_id

OUTBOXES_FOLDER = "outboxes"
_DELIVERED = "delivered"
_PARCEL_SUFFIX = ".parcel"
_MAGIC = b"opsqlOB1"
_OPENING = struct.Struct("<8s8s")
# A backup holds the lock while it copies what is waiting.
_PATIENCE = 12

Position = Mapping[str, bytes]
Output = tuple[str, pa.RecordBatch]
"""A target's name, and its rows."""


class Parcel(NamedTuple):
    id: str
    """Random, because after a restore the same number stands for other rows."""
    outputs: Sequence[Output]
    position: Position


@contextmanager
def standing_still(site: Site, name: str) -> Iterator[None]:
    """Meanwhile no parcel is added to the outbox, and none is marked as delivered."""
    with site.holding(f"outbox/{name}", site.settings.patience_seconds * _PATIENCE) as taken:
        if not taken:
            raise OperationalError(f"the outbox of '{name}' is held by another process")
        yield


class Outbox:
    """One thread puts and another delivers. The caller keeps other processes out."""

    def __init__(self, site: Site, name: str) -> None:
        self._site, self._name = site, name
        self._folder = site.folder / OUTBOXES_FOLDER / name
        self._changed = threading.Condition()
        with disk_errors(f"open the outbox of '{name}'"):
            site.disk.make_folder(self._folder)
            self._sizes = {
                int(path.stem): path.stat().st_size
                for path in self._folder.glob(f"*{_PARCEL_SUFFIX}")
            }
            if not self._sizes and not (self._folder / _DELIVERED).exists():
                self._write(self._folder / _DELIVERED, {"id": random_id(), "number": 0}, {})
            # A process that was killed may have left a name that is not durable yet.
            site.disk.sync(self._folder)
            head, self.delivered_position, _ = _read(self._folder / _DELIVERED)
            self.id: str = head["id"]
            self._delivered: int = head["number"]
            self._forget_delivered()
            self._last = max(self._sizes, default=self._delivered)
            self.position = (
                _read(self._path(self._last))[1] if self._sizes else self.delivered_position
            )

    @property
    def parcels(self) -> int:
        return self._last - self._delivered

    def wait_for_room(self, max_parcels: float, max_bytes: int, seconds: float) -> bool:
        with self._changed:
            return self._changed.wait_for(
                lambda: self.parcels < max_parcels and sum(self._sizes.values()) < max_bytes,
                seconds,
            )

    def put(self, outputs: Sequence[Output], changes: Position) -> None:
        """An empty value removes its key from the position. After an error, call it again."""
        position = {key: value for key, value in {**self.position, **changes}.items() if value}
        bodies = [encode_rows(rows) for _, rows in outputs]
        sizes = [(target, len(body)) for (target, _), body in zip(outputs, bodies, strict=True)]
        head = {"id": random_id() + random_id(), "outputs": sizes}
        with disk_errors(f"write to the outbox of '{self._name}'"):
            self._site.require_space()
            size = self._write(self._path(self._last + 1), head, position, bodies)
        with self._changed:
            self._last += 1
            self._sizes[self._last], self.position = size, position
            self._changed.notify_all()

    def oldest(self, seconds: float) -> Parcel | None:
        with self._changed:
            if not self._changed.wait_for(lambda: self.parcels, seconds):
                return None
        with disk_errors(f"read the outbox of '{self._name}'"):
            head, position, rest = _read(self._path(self._delivered + 1))
        outputs = []
        for target, size in head["outputs"]:
            outputs.append((target, decode_rows(rest[:size])))
            rest = rest[size:]
        return Parcel(head["id"], outputs, position)

    def mark_delivered(self, oldest: Parcel) -> None:
        """Durable on return, so that only the oldest parcel is ever sent twice."""
        with disk_errors(f"write to the outbox of '{self._name}'"):
            head = {"id": self.id, "number": self._delivered + 1}
            self._write(self._folder / _DELIVERED, head, oldest.position)
            with self._changed:
                self._delivered, self.delivered_position = self._delivered + 1, oldest.position
                self._changed.notify_all()
                self._forget_delivered()

    def _forget_delivered(self) -> None:
        for number in [number for number in self._sizes if number <= self._delivered]:
            self._site.disk.remove(self._path(number))
            del self._sizes[number]

    def _path(self, number: int) -> Path:
        return self._folder / f"{number}{_PARCEL_SUFFIX}"

    def _write(
        self,
        path: Path,
        head: dict[str, Any],
        position: Position,
        bodies: Sequence[memoryview] = (),
    ) -> int:
        head["position"] = {key: b64encode(value).decode() for key, value in position.items()}
        pieces: list[bytes | memoryview] = [orjson.dumps(head) + b"\n", *bodies]
        checksum = xxh3_64()
        for piece in pieces:
            checksum.update(piece)
        disk, draft, size = self._site.disk, path.with_suffix(".draft"), 0
        disk.remove(draft)
        file = disk.open(draft, create=True)
        for piece in (_OPENING.pack(_MAGIC, checksum.digest()), *pieces):
            file.write(size, piece)
            size += len(piece)
        file.sync()
        with standing_still(self._site, self._name):
            disk.rename(draft, path)
        disk.sync(self._folder)
        return size


def files_of(folder: Path) -> list[Path]:
    return [*folder.glob(_DELIVERED), *folder.glob(f"*{_PARCEL_SUFFIX}")]


def _read(path: Path) -> tuple[dict[str, Any], Position, memoryview]:
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        raise CorruptionError(f"{path} is missing") from None
    content = memoryview(data)[_OPENING.size :]
    if not data.startswith(_OPENING.pack(_MAGIC, xxh3_64_digest(content))):
        raise CorruptionError(f"{path} is damaged: it fails its checksum")
    length = data.index(b"\n", _OPENING.size) - _OPENING.size
    head = orjson.loads(content[:length])
    position = {key: b64decode(value) for key, value in head["position"].items()}
    return head, position, content[length + 1 :]
