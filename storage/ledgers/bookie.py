"""What the protocol asks of a storage node. A remote node would implement the same calls."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from opsql.errors import OperationalError

NO_ENTRY = -1


class Entry(NamedTuple):
    number: int
    head: bytes
    """Small, and readable without the body."""
    body: bytes | memoryview


class Progress(NamedTuple):
    confirmed: int
    """The last add confirmed: the highest entry known to be acknowledged."""
    has_tail: bool
    """Whether anything was written beyond it."""


class FencedError(OperationalError):
    """Someone else is closing the ledger, and may or may not keep the entries just sent."""


class Bookie(Protocol):
    """Failures raise OSError or OperationalError, and are never taken for an answer."""

    def create(self, ledger: str) -> None:
        """No other call brings a ledger into being, so a deleted one accepts nothing."""

    def add(self, ledger: str, entries: Sequence[Entry], *, recovery: bool = False) -> None:
        """Return once the entries are durable. Only recovery passes a fence."""

    def confirm(self, ledger: str, entry: int) -> None:
        """Note the last add confirmed. A power cut may take the note back."""

    def progress(self, ledger: str) -> Progress: ...

    def fence(self, ledger: str) -> int:
        """Durably refuse further adds, then give the last add confirmed."""

    def read(self, ledger: str, entry: int, *, body: bool = True) -> Entry | None:
        """None is a denial: this node never acknowledged the entry."""

    def release(self, ledger: str) -> None:
        """Free what is held in memory for a ledger."""

    def delete(self, ledger: str) -> None: ...
