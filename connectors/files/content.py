"""The bytes of a file or a pipe, decompressed and in UTF-8."""

import codecs
import io
import os
import select
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Self

import pyarrow as pa

from opsql.errors import DataError

STANDARD_INPUT = "-"
HEAD_BYTES = 2**16

_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"BZh91AY": "bz2"}
_MAGIC_BYTES = max(map(len, _CODECS))
_SKIP_BYTES = 2**20
_PIPE_PATIENCE_SECONDS = 0.5


def is_pipe(name: str) -> bool:
    """Whether the input can be read only once."""
    if name == STANDARD_INPUT:
        return True
    mode = Path(name).stat().st_mode
    return not stat.S_ISREG(mode) and not stat.S_ISDIR(mode)


class Content:
    """Offsets count decoded bytes, so that a file keeps them when it is compressed."""

    ended = True
    """Whether a short read means the end, and not just a pause."""
    least_size = 0
    """A guess that is seldom too high."""

    def __init__(self, name: str, raw: io.BufferedReader, encoding: str) -> None:
        self.name = name
        self._raw = raw
        self._encoding = codecs.lookup(encoding).name
        magic = raw.peek(_MAGIC_BYTES)
        self._codec = next((c for start, c in _CODECS.items() if magic.startswith(start)), None)
        self.is_plain = self._codec is None and self._encoding == "utf-8"
        """Whether the content is the stored bytes themselves."""
        self._stream: Any = None
        self._position = 0
        self._head: bytes | None = None

    @property
    def head(self) -> bytes:
        """The first bytes, by which the format is told."""
        if self._head is None:
            self._head = self.read(0, HEAD_BYTES)
        return self._head

    def read(self, offset: int, size: int) -> bytes:
        buffer = memoryview(bytearray(size))
        return bytes(buffer[: self.read_into(offset, buffer)])

    def read_into(self, offset: int, buffer: memoryview) -> int:
        """Fill the buffer if there is that much, and say how much there was."""
        known = (self._head or b"")[offset : offset + len(buffer)]
        buffer[: len(known)] = known
        rest = buffer[len(known) :]
        return len(known) + (self._fill(offset + len(known), rest) if rest else 0)

    def still_holds(self, end: int, data: bytes) -> bool:
        """False if what was read before `end` has been overwritten since."""
        return True

    def _fill(self, offset: int, buffer: memoryview) -> int:
        with self._decoding():
            if self._stream is None or offset < self._position:
                self._stream, self._position = self._decoded(), 0
            while self._position < offset:
                skipped = self._stream.read_buffer(min(offset - self._position, _SKIP_BYTES))
                if not skipped.size:
                    return 0
                self._position += skipped.size
            filled = 0
            while filled < len(buffer) and (count := self._stream.readinto(buffer[filled:])):
                filled += count
        self._position += filled
        return filled

    def stored(self) -> IO[bytes]:
        """The bytes as they are stored, from the start."""
        return self._raw

    def _decoded(self) -> Any:
        stream = pa.input_stream(self.stored(), compression=self._codec)
        if self._encoding == "utf-8":
            return stream
        return pa.transcoding_input_stream(stream, self._encoding, "utf-8")

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            raise DataError(f"it is not {self._encoding} text: {error}") from None
        except OSError as error:
            if error.errno:
                raise
            raise DataError(f"its {self._codec} data is damaged or cut short: {error}") from None

    def close(self) -> None:
        self._stream = None
        self._raw.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class File(Content):
    """Stays the same file when it is renamed, and ends where it did when it was opened."""

    def __init__(self, name: str, encoding: str = "utf-8") -> None:
        super().__init__(name, Path(name).open("rb"), encoding)  # noqa: SIM115
        self.status = os.fstat(self._raw.fileno())
        self.least_size = self.status.st_size

    def fileno(self) -> int:
        return self._raw.fileno()

    def stored_offset(self) -> int:
        """How far into the stored bytes reading has come."""
        return self._raw.raw.tell()

    def still_holds(self, end: int, data: bytes) -> bool:
        seen = ((self.head, 0), (data, end - len(data))) if self.is_plain else ()
        return all(os.pread(self.fileno(), len(part), at) == part for part, at in seen)

    def _fill(self, offset: int, buffer: memoryview) -> int:
        if not self.is_plain:
            return super()._fill(offset, buffer)
        self._raw.raw.seek(offset, os.SEEK_SET)
        return os.readv(self.fileno(), [buffer[: max(self.status.st_size - offset, 0)]])

    def stored(self) -> IO[bytes]:
        # Arrow closes what it was given, and a later pass needs the file again.
        self._raw.raw.seek(0, os.SEEK_SET)
        return open(self.fileno(), "rb", buffering=0, closefd=False)


class Pipe(Content):
    """Read once, from the start. A read comes back short when the writer pauses."""

    def __init__(self, name: str, encoding: str = "utf-8") -> None:
        standard = name == STANDARD_INPUT
        raw = open(0 if standard else name, "rb", closefd=not standard)  # noqa: SIM115
        super().__init__("standard input" if standard else name, raw, encoding)
        self._exhausted = False
        self._head = self.read(0, HEAD_BYTES)
        self.ended = False

    def _fill(self, offset: int, buffer: memoryview) -> int:
        if not self.is_plain:
            filled = 0 if self._exhausted else super()._fill(offset, buffer)
            self.ended = filled < len(buffer)
            return filled
        filled, deadline = 0, time.monotonic() + _PIPE_PATIENCE_SECONDS
        while filled < len(buffer) and not self._exhausted:
            wait = deadline - time.monotonic()
            # The first bytes have already left the pipe, to tell its compression.
            if offset + filled and (wait < 0 or not select.select([self._raw], [], [], wait)[0]):
                break
            rest = buffer[filled:]
            count = os.readv(self._raw.fileno(), [rest]) if offset + filled else self._first(rest)
            self._exhausted = not count
            filled += count
        self.ended = self._exhausted
        return filled

    def end_early(self) -> None:
        """Read no more, so that what has been read can be stored."""
        self._exhausted = True

    def _first(self, buffer: memoryview) -> int:
        return self._raw.readinto(buffer[: len(self._raw.peek())])


def open_content(name: str, encoding: str) -> Content:
    return Pipe(name, encoding) if is_pipe(name) else File(name, encoding)
