"""S3 and its likes. An object is named as the file that it copies: `<table id>/<file>`."""

import secrets
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pyarrow import fs

from opsql.errors import OperationalError
from opsql.storage.settings import Bucket

_REQUESTS_AT_ONCE = 16
# Fetching so many bytes for nothing takes less time than another request.
_GAP_BYTES = 32 * 2**10


class Objects:
    def __init__(self, bucket: Bucket, system: fs.FileSystem | None = None) -> None:
        self.bucket = bucket
        self.fetched_bytes = 0
        self.fetchers = ThreadPoolExecutor(_REQUESTS_AT_ONCE, "opsql-objects")
        self.system = system or fs.S3FileSystem(
            access_key=bucket.access_key,
            secret_key=bucket.secret_key,
            region=bucket.region,
            endpoint_override=bucket.endpoint,
            tls_ca_file_path=bucket.ca_file,
            connect_timeout=5,
            request_timeout=30,
        )

    def table_prefix(self, table_id: str) -> str:
        return f"{self.bucket.path}/tables/{table_id}"

    def key_of(self, path: Path) -> str:
        return f"{self.table_prefix(path.parent.name)}/{path.name}"

    def open(self, path: Path) -> RemoteFile:
        with self.reporting(f"read {self.key_of(path)}", unless=FileNotFoundError):
            return RemoteFile(self, self.system.open_input_file(self.key_of(path)))

    def owner(self, table_id: str) -> bytes | None:
        """The identity of the store that keeps this table here."""
        key = self._owner_key(table_id)
        with self.reporting(f"read {key}"), suppress(FileNotFoundError):
            return bytes(self.system.open_input_file(key).read())
        return None

    def set_owner(self, table_id: str, identity: bytes) -> None:
        self.put(self._owner_key(table_id), identity)

    def _owner_key(self, table_id: str) -> str:
        return f"{self.table_prefix(table_id)}/owner"

    def upload(self, path: Path) -> None:
        """Read back, since the object may soon be the only copy."""
        data = path.read_bytes()
        self.put(self.key_of(path), data)
        if self.open(path).read_at(len(data) + 1, 0) != data:
            raise OperationalError(f"object storage changed {self.key_of(path)} on its way")

    def put(self, key: str, data: Any) -> None:
        with (
            self.reporting(f"write {key}"),
            self.system.open_output_stream(key, compression=None) as stream,
        ):
            stream.write(data)

    def download(self, path: Path) -> None:
        """Not fsynced: a copy that fails its checksums is discarded."""
        remote, draft = self.open(path), path.with_name(f"{path.name}.{secrets.token_hex(8)}")
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        try:
            draft.write_bytes(remote.read_at(remote.size(), 0))
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)

    def delete(self, path: Path) -> None:
        with self.reporting(f"delete {self.key_of(path)}"), suppress(FileNotFoundError):
            self.system.delete_file(self.key_of(path))

    def delete_all(self, prefix: str) -> None:
        with self.reporting(f"delete {prefix}"), suppress(FileNotFoundError):
            self.system.delete_dir(prefix)

    @contextmanager
    def reporting(self, action: str, unless: Any = ()) -> Iterator[None]:
        try:
            yield
        except unless:
            raise
        except OSError as error:
            raise OperationalError(f"cannot {action} in object storage: {error}") from None


class RemoteFile:
    def __init__(self, objects: Objects, file: Any) -> None:
        self._objects = objects
        self._file = file

    def size(self) -> int:
        return int(self._file.size())

    def read_at(self, size: int, offset: int) -> bytes:
        with self._objects.reporting("read a segment", unless=FileNotFoundError):
            data: bytes = self._file.read_at(size, offset) if offset < self.size() else b""
        self._objects.fetched_bytes += len(data)
        return data

    def read_ranges(self, ranges: Iterable[tuple[int, int]]) -> Iterator[tuple[int, bytes]]:
        """Pieces, with their offsets, that cover these pairs of offset and size."""
        spans: list[list[int]] = []
        for offset, size in sorted(ranges):
            if not spans or offset - spans[-1][1] > _GAP_BYTES:
                spans.append([offset, offset])
            spans[-1][1] = max(spans[-1][1], offset + size)
        return self._objects.fetchers.map(
            lambda span: (span[0], self.read_at(span[1] - span[0], span[0])), spans
        )
