"""What a running pipeline asks of the systems that it reads from and writes to."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

import pyarrow as pa

POLL_SECONDS = 0.1
BATCH_MESSAGES = 50_000
BATCH_BYTES = 2**23


@dataclass
class Messages:
    """What one poll found, in order."""

    bodies: list[bytes] = field(default_factory=list)
    streams: list[str] = field(default_factory=list)
    """For each body. Only lines of one stream can be joined into an event."""
    fields: dict[str, list[str | None]] = field(default_factory=dict)
    """What else is known of each body."""
    position: dict[str, bytes] = field(default_factory=dict)
    """The keys that change by taking these messages."""
    size: int = 0

    def add(self, body: bytes, stream: str, **fields: str | None) -> None:
        self.bodies.append(body)
        self.streams.append(stream)
        self.size += len(body)
        for name, value in fields.items():
            self.fields.setdefault(name, []).append(value)

    @property
    def is_full(self) -> bool:
        return len(self.bodies) >= BATCH_MESSAGES or self.size >= BATCH_BYTES


class Feed(Protocol):
    """For one thread. It gives each message once, from the position that it was opened at."""

    def poll(self) -> Messages:
        """Waits about `POLL_SECONDS` unless it fills up. An error loses nothing: poll again."""

    def acknowledge(self, position: Mapping[str, bytes]) -> None:
        """All before this position is durable in every sink."""

    def close(self) -> None: ...


class Shipment:
    """Stored events for one sink, and how far the attempts to send them have come."""

    def __init__(self, parcel: str, number: int, events: pa.RecordBatch) -> None:
        self.parcel, self.number = parcel, number
        self.id = f"{parcel}-{number}"
        """The same after a restart, and never that of other events."""
        self.events = events
        self.due = list(range(events.num_rows))
        """For a sink that can take some rows and not others."""
        self.rejected: dict[int, str] = {}
        """The rows that no attempt will get in, each with the reason."""
        self.trimmed: dict[int, str] = {}
        """The rows that went in without some of their fields, likewise."""


class Sink(Protocol):
    def send(self, shipment: Shipment) -> None:
        """Return once each row is durable or rejected. After an error it is called again."""

    def close(self) -> None: ...
