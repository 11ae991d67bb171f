"""Reads topics through a failover subscription, passing over what the pipeline already has."""

import struct
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import pulsar

from opsql.connectors.pulsar.clients import Service
from opsql.connectors.streaming import BATCH_BYTES, BATCH_MESSAGES, POLL_SECONDS, Messages
from opsql.errors import OperationalError, ProgrammingError

_CURSOR = struct.Struct("<qqqq")
_PREFIX = "pulsar/"
_PREFETCHED_MESSAGES = 10_000

_Id = tuple[int, int, int]


class _Cursor(NamedTuple):
    last: _Id
    published_ms: int
    """The latest of all that were taken. A cluster that was set up anew reuses ids, but later."""

    def encode(self) -> bytes:
        return _CURSOR.pack(*self.last, self.published_ms)

    @staticmethod
    def decode(data: bytes) -> _Cursor:
        ledger, entry, index, published_ms = _CURSOR.unpack(data)
        return _Cursor((ledger, entry, index), published_ms)


_START = _Cursor((-1, -1, -1), -1)


class PulsarFeed:
    def __init__(
        self,
        service: Service,
        topics: Sequence[str],
        subscription: str,
        position: Mapping[str, bytes],
    ) -> None:
        if any(topic.startswith("non-persistent:") for topic in topics):
            raise ProgrammingError("a non-persistent topic cannot be read without loss")
        self._service, self._topics, self._subscription = service, list(topics), subscription
        self._cursors = {k: _Cursor.decode(v) for k, v in position.items() if k.startswith(_PREFIX)}
        self._unacknowledged: dict[str, deque[tuple[_Cursor, pulsar.Message]]] = defaultdict(deque)
        self._client = service.connect()
        self._consumer: pulsar.Consumer | None = None

    def poll(self) -> Messages:
        with self._service.failures():
            consumer = self._consumer = self._consumer or self._subscribe()
            received = consumer.batch_receive()
        if not received and not consumer.is_connected():
            raise OperationalError(f"{self._service}: the connection is lost")
        messages, latest = Messages(), {}
        for message in received:
            topic, at = message.topic_name(), message.message_id()
            key, published_ms = _PREFIX + topic, message.publish_timestamp()
            place = at.ledger_id(), at.entry_id(), at.batch_index()
            cursor, latest[key] = self._cursors.get(key, _START), message
            # A broker sends again all that was not acknowledged when a connection ended.
            if place > cursor.last or published_ms > cursor.published_ms:
                self._cursors[key] = _Cursor(place, max(published_ms, cursor.published_ms))
                name = message.partition_key() or None
                messages.add(message.data(), key, __topic__=topic, __key__=name)
        for key, message in latest.items():
            self._unacknowledged[key].append((self._cursors[key], message))
        messages.position = {key: self._cursors[key].encode() for key in set(messages.streams)}
        return messages

    def acknowledge(self, position: Mapping[str, bytes]) -> None:
        for key, waiting in self._unacknowledged.items():
            done, message = _Cursor.decode(position[key]) if key in position else _START, None
            while waiting and _covers(done, waiting[0][0]):
                _, message = waiting.popleft()
            if message and self._consumer:
                with suppress(pulsar.PulsarException):
                    self._consumer.acknowledge_cumulative(message)

    def close(self) -> None:
        with suppress(pulsar.PulsarException):
            self._client.close()

    def _subscribe(self) -> pulsar.Consumer:
        return self._client.subscribe(
            self._topics,
            self._subscription,
            # Unlike a shared subscription, it keeps each partition in order.
            consumer_type=pulsar.ConsumerType.Failover,
            initial_position=pulsar.InitialPosition.Earliest,
            receiver_queue_size=_PREFETCHED_MESSAGES,
            batch_receive_policy=pulsar.ConsumerBatchReceivePolicy(
                min(BATCH_MESSAGES, _PREFETCHED_MESSAGES), BATCH_BYTES, int(POLL_SECONDS * 1000)
            ),
        )


def _covers(done: _Cursor, cursor: _Cursor) -> bool:
    return (cursor.published_ms, cursor.last) <= (done.published_ms, done.last)
