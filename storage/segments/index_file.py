"""The index file: named arrays in compressed, checksummed pages, and a directory at the end."""

import struct
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from opsql.errors import CorruptionError
from opsql.storage.segments.cache import Cache
from opsql.storage.segments.files import SegmentFiles

# An index is derived data: one with another magic is rebuilt, not migrated.
_MAGIC = b"opsqlix1"
_TRAILER = struct.Struct("<QQ8s")
_PAGE_ITEMS = 2**16


class DamagedIndexError(CorruptionError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"the index {path} is missing or damaged")


class IndexWriter:
    """Threads may add arrays at once. They are laid out by name, so the bytes do not vary."""

    def __init__(self) -> None:
        self._arrays: dict[str, tuple[str, int, list[bytes]]] = {}

    def add(self, name: str, array: NDArray[Any]) -> None:
        pages = []
        for start in range(0, len(array), _PAGE_ITEMS):
            items = np.ascontiguousarray(array[start : start + _PAGE_ITEMS])
            # Like bytes side by side, so that the zeros of small numbers cost nothing.
            planes = np.ascontiguousarray(items.view(np.uint8).reshape(len(items), -1).T)
            pages.append(pa.compress(planes, "zstd", asbytes=True))
        self._arrays[name] = array.dtype.str, len(array), pages

    def add_table(self, name: str, table: pa.Table) -> None:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as stream:
            stream.write_table(table)
        self.add(name, np.frombuffer(sink.getvalue(), np.uint8))

    def finish(self, facts: dict[str, Any]) -> bytearray:
        body, arrays = bytearray(), {}
        for name, (dtype, length, pages) in sorted(self._arrays.items()):
            places = []
            for page in pages:
                places.append((len(body), len(page), xxh3_64_intdigest(page)))
                body += page
            arrays[name] = dtype, length, places
        directory = orjson.dumps({"facts": facts, "arrays": arrays})
        body += directory + _TRAILER.pack(len(directory), xxh3_64_intdigest(directory), _MAGIC)
        return body


class IndexFile:
    def __init__(self, files: SegmentFiles) -> None:
        self._files = files
        self.path = path = files.index
        self.cache = Cache()
        try:
            end = files.open(path).size() - _TRAILER.size
            size, checksum, magic = _TRAILER.unpack(self._read(end, _TRAILER.size))
        except FileNotFoundError, struct.error:
            raise DamagedIndexError(path) from None
        if magic != _MAGIC or size > end:
            raise DamagedIndexError(path)
        directory = orjson.loads(self._checked(end - size, size, checksum))
        self.facts: dict[str, Any] = directory["facts"]
        self._arrays: dict[str, Any] = directory["arrays"]

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def array(self, name: str) -> NDArray[Any]:
        return self.cache.get(name, lambda: self._whole(name))

    def slice(self, name: str, start: int, stop: int) -> NDArray[Any]:
        """Part of an array, decoding only the pages that hold it."""
        numbers = range(start // _PAGE_ITEMS, -(-stop // _PAGE_ITEMS))
        pages = [self._cached_page(name, number) for number in numbers]
        if not pages:
            return np.empty(0, self._arrays[name][0])
        skipped = numbers.start * _PAGE_ITEMS
        joined = pages[0] if len(pages) == 1 else np.concatenate(pages)
        return joined[start - skipped : stop - skipped]

    def table(self, name: str) -> pa.Table:
        return self.cache.get(name, lambda: pa.ipc.open_stream(self._whole(name).data).read_all())

    def verify(self) -> None:
        for _, _, pages in self._arrays.values():
            for page in pages:
                self._checked(*page)

    def _whole(self, name: str) -> NDArray[Any]:
        dtype, _, pages = self._arrays[name]
        decoded = [self._page(name, number) for number in range(len(pages))]
        return np.concatenate(decoded) if decoded else np.empty(0, dtype)

    def _cached_page(self, name: str, number: int) -> NDArray[Any]:
        return self.cache.get((name, number), lambda: self._page(name, number))

    def _page(self, name: str, number: int) -> NDArray[Any]:
        dtype, length, pages = self._arrays[name]
        items = np.empty(min(_PAGE_ITEMS, length - number * _PAGE_ITEMS), dtype)
        planes = pa.decompress(self._checked(*pages[number]), items.nbytes, "zstd")
        by_item = items.view(np.uint8).reshape(len(items), -1)
        for byte, plane in enumerate(np.frombuffer(planes, np.uint8).reshape(-1, len(items))):
            by_item[:, byte] = plane
        return items

    def _checked(self, offset: int, size: int, checksum: int) -> bytes:
        data = self._read(offset, size)
        if xxh3_64_intdigest(data) != checksum:
            raise DamagedIndexError(self.path)
        return data

    def _read(self, offset: int, size: int) -> bytes:
        # Opened each time, since a table may have more segments than a process has descriptors.
        try:
            return self._files.open(self.path).read_at(size, max(offset, 0))
        except FileNotFoundError:
            raise DamagedIndexError(self.path) from None
