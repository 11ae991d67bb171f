"""Writes each event to a topic as one JSON message."""

from functools import partial

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from opsql.connectors.kafka.clients import Cluster
from opsql.connectors.publishing import ID_HEADER, WAIT_SECONDS, Answer, Failure, Publisher

_DEFAULTS = {"compression.type": "lz4", "partitioner": "murmur2_random"}
_FIXED = {
    # The client then repeats a request without doubling it, and for as long as it takes.
    "enable.idempotence": True,
    "message.timeout.ms": 0,
    "delivery.report.only.error": False,
    # One shipment at a time is all that it ever holds.
    "queue.buffering.max.messages": 0,
}


class KafkaSink(Publisher):
    def __init__(self, cluster: Cluster, topic: str, key_field: str | None) -> None:
        super().__init__(f"Kafka at {cluster.brokers}, topic {topic}", key_field)
        self._cluster, self._topic = cluster, topic
        self._producer = cluster.connect(Producer, _DEFAULTS, _FIXED)

    def close(self) -> None:
        self._producer.purge()

    def _connect(self) -> None:
        error, self._cluster.last_error = self._cluster.last_error, None
        if error and error.fatal():
            self._producer = self._cluster.connect(Producer, _DEFAULTS, _FIXED)

    def _publish(self, body: bytes, key: str | None, message_id: str, answer: Answer) -> None:
        try:
            self._producer.produce(
                self._topic,
                body,
                key,
                headers={ID_HEADER: message_id},
                on_delivery=partial(_delivered, answer),
            )
        except BufferError as error:
            answer(Failure(str(error), is_final=False))
        except KafkaException as error:
            cause = error.args[0]
            answer(Failure(cause.str(), cause.code() == KafkaError.MSG_SIZE_TOO_LARGE))

    def _wait(self) -> str | None:
        unanswered, error = self._producer.flush(WAIT_SECONDS), self._cluster.last_error
        return error.str() if unanswered and error else None


def _delivered(answer: Answer, error: KafkaError | None, _: Message) -> None:
    # A broker refuses a whole batch for one message, so its refusal is never final for any.
    answer(Failure(error.str(), is_final=False) if error else None)
