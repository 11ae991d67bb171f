"""Writes each event to a topic as one JSON message."""

import time
from contextlib import suppress
from functools import partial

import pulsar

from opsql.connectors.publishing import ID_HEADER, WAIT_SECONDS, Answer, Failure, Publisher
from opsql.connectors.pulsar.clients import Service

_PAUSE_SECONDS = 0.005


class PulsarSink(Publisher):
    def __init__(self, service: Service, topic: str, key_field: str | None) -> None:
        super().__init__(f"{service}, topic {topic}", key_field)
        self._service, self._topic = service, topic
        self._client = service.connect()
        self._producer: pulsar.Producer | None = None
        self._has_failed = False

    def close(self) -> None:
        with suppress(pulsar.PulsarException):
            self._client.close()

    def _connect(self) -> None:
        if self._producer and self._has_failed:
            with suppress(pulsar.PulsarException):
                self._producer.close()
            self._producer, self._has_failed = None, False
        with self._service.failures():
            self._producer = self._producer or self._client.create_producer(
                self._topic,
                # Neither a time limit nor a queue limit: it holds one shipment until that is sent.
                send_timeout_millis=0,
                max_pending_messages=0,
                max_pending_messages_across_partitions=0,
                batching_enabled=True,
                compression_type=pulsar.CompressionType.LZ4,
            )

    def _publish(self, body: bytes, key: str | None, message_id: str, answer: Answer) -> None:
        assert self._producer is not None
        self._producer.send_async(
            body, partial(self._sent, answer), {ID_HEADER: message_id}, partition_key=key
        )

    def _sent(self, answer: Answer, result: pulsar.Result, _: object) -> None:
        if result == pulsar.Result.Ok:
            answer(None)
        else:
            self._has_failed = True
            answer(Failure(result.name, is_final=result == pulsar.Result.MessageTooBig))

    def _wait(self) -> None:
        # The client's own flush has no time limit.
        deadline = time.monotonic() + WAIT_SECONDS
        while not self._is_idle and time.monotonic() < deadline:
            time.sleep(_PAUSE_SECONDS)
