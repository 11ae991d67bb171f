"""Knows a file again by its content, wherever it has been moved and however it is compressed."""

from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from opsql.connectors.files.content import Content

START_BYTES = 2**12
END_BYTES = 2**16


class Fingerprint(NamedTuple):
    """Stands for the first `size` bytes of a file. Hashing only their two ends keeps it cheap."""

    size: int
    start_hash: int
    end_hash: int
    first_line_hash: int

    @classmethod
    def of(cls, size: int, head: bytes, ending: bytes) -> Fingerprint:
        """`ending` is at least the last `END_BYTES` of them."""
        start = head[: min(size, START_BYTES)]
        parts = (start, ending[-END_BYTES:], start.partition(b"\n")[0])
        return cls(size, *map(xxh3_64_intdigest, parts))

    def begins(self, content: Content) -> bool:
        if start_hash(content, self.size) != self.start_hash:
            return False
        ending = ending_at(content, self.size)
        whole = len(ending) == min(self.size, END_BYTES)
        return whole and xxh3_64_intdigest(ending) == self.end_hash

    def outlasts(self, content: Content) -> bool:
        """Whether the content has the same first line, but is shorter."""
        other = Fingerprint.of(self.size, content.head, b"")
        return other.first_line_hash == self.first_line_hash and not content.read(self.size - 1, 1)


NOTHING = Fingerprint.of(0, b"", b"")


def ending_at(content: Content, offset: int) -> bytes:
    size = min(offset, END_BYTES)
    return content.read(offset - size, size)


def start_hash(content: Content, size: int) -> int:
    return xxh3_64_intdigest(content.head[: min(size, START_BYTES)])
