"""Lets an ingest request in, or turns all of it away before anything is stored."""

import asyncio
import math
import threading
import time
import zlib
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import cramjam
import pyarrow as pa
from starlette.requests import Request

from opsql.errors import DataError, NotSupportedError
from opsql.interfaces.server.bodies import read_body, too_large
from opsql.interfaces.server.refusals import BusyError
from opsql.interfaces.server.settings import ServerSettings
from opsql.interfaces.server.tokens import Caller

THREADS = 4
BURST_SECONDS = 10

# Arrow's gzip also reads zlib's header, which is what HTTP calls deflate.
_CODECS = {"gzip": "gzip", "x-gzip": "gzip", "deflate": "gzip", "zstd": "zstd"}
_READ_BYTES = 2**20


class Admission:
    """Its threads are its own, so that no query can keep an event waiting."""

    def __init__(self) -> None:
        self.pending = 0
        self.taken: Counter[str] = Counter()
        """Bytes, by token."""
        self.rows: Counter[str] = Counter()
        """By table."""
        self._paid_until: dict[str, float] = {}
        self._counting = threading.Lock()
        self._threads = ThreadPoolExecutor(THREADS, "opsql-ingest")

    async def run[T](
        self,
        request: Request,
        caller: Caller,
        settings: ServerSettings,
        store: Callable[[bytes], T],
        is_snappy: bool = False,
    ) -> T:
        """`store` is given the unpacked body, on a thread. `is_snappy` if so under any encoding."""
        most = settings.max_body_bytes
        encoding = request.headers.get("content-encoding", "identity").lower()
        # A body that does not say its length may have any.
        size = min(int(request.headers.get("content-length", most)), most)
        self._require_quota(caller)
        if self.pending + size > settings.max_pending_bytes:
            raise BusyError("the server is taking in all that it can")

        def work() -> T:
            body = _unpacked(sent, encoding, most)
            if is_snappy and encoding != "snappy":
                body = _unpacked(body, "snappy", most)
            self._charge(caller, len(body))
            return store(body)

        self.pending += size
        try:
            sent = await asyncio.wait_for(read_body(request, most), settings.idle_seconds)
            self.pending, size = self.pending - size + len(sent), len(sent)
            return await asyncio.get_running_loop().run_in_executor(self._threads, work)
        except TimeoutError:
            raise BusyError("the request's body took too long to arrive") from None
        finally:
            self.pending -= size

    def count(self, rows: dict[str, int]) -> None:
        with self._counting:
            self.rows.update(rows)

    def _require_quota(self, caller: Caller) -> None:
        if (owed := self._paid_until.get(caller.name, 0) - time.monotonic() - BURST_SECONDS) > 0:
            limit = f"{caller.ingest_bytes_per_second or 0:,} bytes a second"
            raise BusyError(f"this token may send {limit}", math.ceil(owed))

    def _charge(self, caller: Caller, size: int) -> None:
        with self._counting:
            self._require_quota(caller)
            self.taken[caller.name] += size
            if rate := caller.ingest_bytes_per_second:
                since = max(self._paid_until.get(caller.name, 0), time.monotonic())
                self._paid_until[caller.name] = since + size / rate

    def close(self) -> None:
        self._threads.shutdown()


def _unpacked(data: bytes, encoding: str, most_bytes: int) -> bytes:
    try:
        if encoding == "identity" or not data:
            return data
        if encoding == "snappy":
            if cramjam.snappy.decompress_raw_len(data) > most_bytes:
                raise too_large(most_bytes)
            return bytes(cramjam.snappy.decompress_raw(data))
        if encoding not in _CODECS:
            raise NotSupportedError("a body may be compressed with gzip, deflate, zstd or snappy")
        if encoding == "deflate" and int.from_bytes(data[:2]) & 0x8F00 != 0x0800:
            return _inflated(data, most_bytes)
        stream, pieces = pa.CompressedInputStream(pa.BufferReader(data), _CODECS[encoding]), []
        while piece := stream.read(_READ_BYTES):
            pieces.append(piece)
            if sum(map(len, pieces)) > most_bytes:
                raise too_large(most_bytes)
        return b"".join(pieces)
    except (OSError, pa.ArrowException, cramjam.DecompressionError, zlib.error) as error:
        raise DataError(f"the body is not valid {encoding}: {error}") from None


def _inflated(data: bytes, most_bytes: int) -> bytes:
    """Loki's clients send deflate without zlib's header."""
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    if len(body := inflater.decompress(data, most_bytes + 1)) > most_bytes:
        raise too_large(most_bytes)
    if not inflater.eof:
        raise zlib.error("it is cut short")
    return body
