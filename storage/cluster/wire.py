"""Calls to a bookie and its replies: a JSON head, and then the entries' bytes."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import orjson

from opsql.errors import CorruptionError, OperationalError
from opsql.storage.cluster.roster import name_of
from opsql.storage.ledgers.bookie import Entry, FencedError, Progress

ERRORS: dict[str, type[OperationalError]] = {
    "fenced": FencedError,
    "damaged": CorruptionError,
    "failed": OperationalError,
}

MALFORMED = (struct.error, ValueError, KeyError, TypeError, AttributeError, OverflowError)

_LENGTH = struct.Struct("<I")


def encode(fields: dict[str, Any], entries: Sequence[Entry] = ()) -> bytes:
    sizes = [(number, len(head), len(body)) for number, head, body in entries]
    head = orjson.dumps(fields | {"entries": sizes})
    pieces = (piece for _, *both in entries for piece in both)
    return b"".join((_LENGTH.pack(len(head)), head, *pieces))


def decode(message: Any) -> tuple[dict[str, Any], list[Entry]]:
    data = memoryview(message).cast("B")
    offset = _LENGTH.size + _LENGTH.unpack_from(data)[0]
    fields, entries = orjson.loads(data[_LENGTH.size : offset]), []
    for number, head_bytes, body_bytes in fields.pop("entries"):
        middle = offset + head_bytes
        entries.append(
            Entry(number, bytes(data[offset:middle]), data[middle : middle + body_bytes])
        )
        offset = middle + body_bytes
    if offset != len(data):
        raise ValueError("the entries are not as long as the head says")
    return fields, entries


class RemoteBookie(ABC):
    def __init__(self, node: str, secret: str) -> None:
        self.is_suspect = False
        self._node = node
        self._secret = secret

    @abstractmethod
    def _exchange(self, action: str, request: bytes) -> Any:
        """The reply, or OperationalError."""

    def create(self, ledger: str) -> None:
        self._call("create", ledger)

    def add(self, ledger: str, entries: Sequence[Entry], *, recovery: bool = False) -> None:
        self._call("mend" if recovery else "add", ledger, entries=entries)

    def confirm(self, ledger: str, entry: int) -> None:
        self._call("confirm", ledger, [entry])

    def progress(self, ledger: str) -> Progress:
        return Progress(*self._call("progress", ledger)[0])

    def fence(self, ledger: str) -> int:
        return int(self._call("fence", ledger)[0])

    def read(self, ledger: str, entries: Sequence[int], *, body: bool = True) -> list[Entry]:
        return self._call("read" if body else "heads", ledger, entries)[1]

    def check(self, ledger: str, entries: Sequence[int]) -> list[int]:
        return list(self._call("check", ledger, entries)[0])

    def release(self, ledger: str) -> None:
        return

    def delete(self, ledger: str) -> None:
        self._call("delete", ledger)

    def _call(
        self, action: str, ledger: str, numbers: Sequence[int] = (), entries: Sequence[Entry] = ()
    ) -> tuple[Any, list[Entry]]:
        fields = {"secret": self._secret, "node": self._node, "ledger": ledger}
        request = encode(fields | {"numbers": list(numbers)}, entries)
        try:
            reply, found = decode(self._exchange(action, request))
        except OperationalError:
            self.is_suspect = True
            raise
        self.is_suspect = reply.get("error") == "failed"
        if "error" in reply:
            raise ERRORS[reply["error"]](f"bookie {name_of(self._node)}: {reply['result']}")
        return reply["result"], found
