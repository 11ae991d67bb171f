"""Sending events to a message broker, whose client answers for each message later."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from itertools import repeat
from typing import NamedTuple

import pyarrow as pa

from opsql.connectors.documents import as_documents, members_of
from opsql.connectors.streaming import Shipment
from opsql.errors import OperationalError
from opsql.types import as_text

ID_HEADER = "opsql-id"
WAIT_SECONDS = 5


class Failure(NamedTuple):
    reason: str
    is_final: bool
    """The message itself is at fault, so that sending it again cannot help."""


Answer = Callable[[Failure | None], None]


class Publisher(ABC):
    """A message is handed to the client again only after the client has given it up."""

    def __init__(self, place: str, key_field: str | None) -> None:
        self._place = place
        self._key_field = key_field
        self._mutex = threading.Lock()
        self._unanswered = 0
        self._reason = ""

    def send(self, shipment: Shipment) -> None:
        if not self._unanswered and shipment.due:
            self._connect()
            self._publish_due(shipment)
        self._reason = self._wait() or self._reason
        with self._mutex:
            if self._unanswered or shipment.due:
                raise OperationalError(f"{self._place}: {self._reason or 'no answer'}")

    @property
    def _is_idle(self) -> bool:
        return not self._unanswered

    def _publish_due(self, shipment: Shipment) -> None:
        rows, shipment.due = sorted(shipment.due), []
        events = shipment.events.take(rows)
        bodies = as_documents(members_of(events), len(rows)).cast(pa.binary()).to_pylist()
        has_keys = self._key_field in events.schema.names
        keys = as_text(events[self._key_field]).to_pylist() if has_keys else repeat(None)
        self._unanswered, self._reason = len(rows), ""
        for row, body, key in zip(rows, bodies, keys, strict=False):
            self._publish(body, key, f"{shipment.id}-{row}", partial(self._answer, shipment, row))

    def _answer(self, shipment: Shipment, row: int, failure: Failure | None) -> None:
        with self._mutex:
            if failure and failure.is_final:
                shipment.rejected[row] = failure.reason
            elif failure:
                shipment.due.append(row)
                self._reason = failure.reason
            self._unanswered -= 1

    @abstractmethod
    def _connect(self) -> None:
        """Called only while no message is unanswered."""

    @abstractmethod
    def _publish(self, body: bytes, key: str | None, message_id: str, answer: Answer) -> None:
        """Have `answer` called once, on any thread."""

    @abstractmethod
    def _wait(self) -> str | None:
        """Up to `WAIT_SECONDS` for the answers. May say why some have not come."""
