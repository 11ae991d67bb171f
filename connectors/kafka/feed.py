"""Reads topics as a member of a consumer group, from offsets that the pipeline keeps."""

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient

from opsql.connectors.kafka.clients import Cluster
from opsql.connectors.streaming import POLL_SECONDS, Messages

_MESSAGES_AT_ONCE = 500
_REQUEST_SECONDS = 10

_log = logging.getLogger(__name__)


class KafkaFeed:
    def __init__(
        self,
        cluster: Cluster,
        topics: Sequence[str],
        group: str,
        member: str,
        position: Mapping[str, bytes],
    ) -> None:
        self._cluster, self._topics, self._group, self._member = (
            cluster,
            list(topics),
            group,
            member,
        )
        self._next = {key: int(at) for key, at in position.items() if key.startswith("kafka/")}
        self._keys: dict[tuple[str, int], str] = {}
        """Of the partitions that this member holds."""
        self._committed: dict[str, int] = {}
        self._failure: KafkaError | None = None
        self._admin = cluster.connect(AdminClient, {}, {})
        self._consumer = self._subscribe()

    def poll(self) -> Messages:
        if failure := self._failure:
            # Joining anew starts every partition again from `_next`.
            self._failure = None
            self._consumer.close()
            self._consumer = self._subscribe()
            raise self._cluster.failure(failure)
        messages, deadline = Messages(), time.monotonic() + POLL_SECONDS
        while not (messages.is_full or self._failure) and (left := deadline - time.monotonic()) > 0:
            for message in self._consumer.consume(_MESSAGES_AT_ONCE, left):
                self._take(message, messages)
        changed = set(messages.streams)
        messages.position = {key: b"%d" % self._next[key] for key in changed}
        error, self._cluster.last_error = self._cluster.last_error, None
        if error and error.fatal():
            self._failure = error
        if error and not messages.bodies:
            self._require_reachable(error)
        return messages

    def acknowledge(self, position: Mapping[str, bytes]) -> None:
        """For other members, and for those who watch the group's lag."""
        due = {
            place: int(position[key])
            for place, key in self._keys.items()
            if key in position and int(position[key]) > self._committed.get(key, -1)
        }
        if due:
            offsets = [TopicPartition(*place, offset) for place, offset in due.items()]
            with suppress(KafkaException):
                self._consumer.commit(offsets=offsets, asynchronous=True)
                self._committed |= {self._keys[place]: offset for place, offset in due.items()}

    def close(self) -> None:
        self._consumer.close()

    def _subscribe(self) -> Consumer:
        consumer = self._cluster.connect(
            Consumer,
            # Under a fixed name, a restart after a kill need not wait for its old self to expire.
            {"auto.offset.reset": "earliest", "group.instance.id": f"opsql-{self._member}"},
            {"group.id": self._group, "enable.auto.commit": False, "enable.partition.eof": False},
        )
        self._keys = {}
        consumer.subscribe(self._topics, on_assign=self._assign, on_revoke=self._revoke)
        return consumer

    def _take(self, message: Message, messages: Messages) -> None:
        if error := message.error():
            if self._failure is None and error.code() != KafkaError._MAX_POLL_EXCEEDED:
                self._failure = error
            return
        topic = message.topic() or ""
        key = self._keys.get((topic, message.partition() or 0))
        # A partition that has just been taken away is for its new owner to read.
        if key is not None and self._failure is None:
            self._next[key] = (message.offset() or 0) + 1
            name = message.key()
            text = None if name is None else name.decode(errors="backslashreplace")
            messages.add(message.value() or b"", key, __topic__=topic, __key__=text)

    def _assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        try:
            starts = [self._start(consumer, at) for at in self._group_offsets(consumer, partitions)]
        except KafkaException as error:
            self._failure = error.args[0]
            return
        if self._cluster.is_incremental:
            consumer.incremental_assign(starts)
        else:
            consumer.assign(starts)

    def _revoke(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        for partition in partitions:
            self._keys.pop((partition.topic, partition.partition), None)

    def _group_offsets(
        self, consumer: Consumer, partitions: list[TopicPartition]
    ) -> list[TopicPartition]:
        if not partitions:
            return []
        topics = TopicCollection(sorted({partition.topic for partition in partitions}))
        described = self._admin.describe_topics(topics, request_timeout=_REQUEST_SECONDS)
        for partition in partitions:
            # A topic that is made again has a new id, and counts its offsets afresh.
            topic_id = described[partition.topic].result().topic_id
            key = f"kafka/{partition.topic}/{topic_id}/{partition.partition}"
            self._keys[partition.topic, partition.partition] = key
        return consumer.committed(partitions, _REQUEST_SECONDS)

    def _start(self, consumer: Consumer, committed: TopicPartition) -> TopicPartition:
        """The group is ahead of this pipeline only where another member delivered the rest."""
        if committed.error:
            raise KafkaException(committed.error)
        place = committed.topic, committed.partition
        key = self._keys[place]
        self._committed[key] = committed.offset
        offset = max(committed.offset, self._next.get(key, committed.offset))
        if offset >= 0:
            watermarks = consumer.get_watermark_offsets(committed, _REQUEST_SECONDS)
            if watermarks and offset < watermarks[0]:
                _log.warning(
                    "Kafka removed offsets %d to %d of %s, partition %d, before they were read",
                    *(offset, watermarks[0] - 1, *place),
                )
                offset = OFFSET_BEGINNING
        return TopicPartition(*place, offset)

    def _require_reachable(self, error: KafkaError) -> None:
        """Brokers also close idle connections, which is no failure."""
        try:
            self._consumer.list_topics(timeout=_REQUEST_SECONDS / 5)
        except KafkaException:
            self._cluster.last_error = error
            raise self._cluster.failure(error) from None
