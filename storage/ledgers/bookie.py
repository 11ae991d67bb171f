"""What the protocol asks of a storage node, near or remote."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from opsql.errors import OperationalError

NO_ENTRY = -1
FAILURES = (OSError, OperationalError)
"""How a node or the metadata fails. None of these is ever taken for an answer."""


class Entry(NamedTuple):
    number: int
    head: bytes
    """Small, and readable without the body."""
    body: bytes | memoryview


class Progress(NamedTuple):
    confirmed: int
    """The last add confirmed: the highest entry known to be acknowledged."""
    last: int
    """The highest entry written, in whole or in part."""
    is_stranded: bool = False
    """The writer can confirm nothing more here, so only recovery can settle a tail."""

    @property
    def has_tail(self) -> bool:
        return self.last > self.confirmed


class FencedError(OperationalError):
    """Someone else is closing the ledger, and may or may not keep the entries just sent."""


class Bookie(Protocol):
    def create(self, ledger: str) -> None:
        """No other call makes a ledger writable, so a deleted one accepts nothing."""

    def add(self, ledger: str, entries: Sequence[Entry], *, recovery: bool = False) -> None:
        """Return once the entries are durable. Only recovery passes a fence."""

    def confirm(self, ledger: str, entry: int) -> None:
        """Note the last add confirmed. A power cut may take the note back."""

    def progress(self, ledger: str) -> Progress: ...

    def fence(self, ledger: str) -> int:
        """Durably refuse further adds, then give the last add confirmed."""

    def read(self, ledger: str, entries: Sequence[int], *, body: bool = True) -> list[Entry]:
        """Leaving one out is a denial: this node never acknowledged it."""

    def check(self, ledger: str, entries: Sequence[int]) -> list[int]:
        """Those that it holds undamaged."""

    def release(self, ledger: str) -> None:
        """Free what is held in memory for a ledger."""

    def delete(self, ledger: str) -> None: ...


def sound_entries(bookie: Bookie, ledger: str, entries: Sequence[int]) -> list[int]:
    def is_sound(entry: int) -> bool:
        try:
            return bool(bookie.read(ledger, [entry]))
        except FAILURES:
            return False

    return list(filter(is_sound, entries))
