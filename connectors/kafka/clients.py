"""The settings that consumers and producers share."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from opsql.errors import OperationalError, ProgrammingError

# Its lines would repeat, many times a second, what `Cluster.failure` says once.
_UNHEARD = logging.Logger("librdkafka", logging.CRITICAL + 1)


class Cluster:
    def __init__(self, brokers: str, options: Mapping[str, Any]) -> None:
        """`options` are librdkafka's."""
        self.brokers = brokers
        self.last_error: KafkaError | None = None
        self._options = options

    @property
    def is_incremental(self) -> bool:
        """Whether a group hands a member only the partitions that change."""
        strategy = self._options.get("partition.assignment.strategy", "")
        return self._options.get("group.protocol") == "consumer" or "cooperative" in strategy

    def connect[Client](
        self,
        kind: Callable[[dict[str, Any]], Client],
        defaults: Mapping[str, Any],
        fixed: Mapping[str, Any],
    ) -> Client:
        """Nothing is lost or doubled only under the `fixed` options, so those cannot be set."""
        fixed = {"bootstrap.servers": self.brokers, **fixed}
        for name in fixed.keys() & self._options.keys():
            raise ProgrammingError(f"the Kafka option '{name}' is set by opsql")
        own = {"error_cb": self._note, "logger": _UNHEARD}
        try:
            return kind({"client.id": "opsql", **defaults, **self._options, **fixed, **own})
        except KafkaException as error:
            raise ProgrammingError(f"Kafka options: {error.args[0].str()}") from None

    def failure(self, error: KafkaError | None) -> OperationalError:
        cause = error.str() if error else "no answer"
        return OperationalError(f"Kafka at {self.brokers}: {cause}")

    def _note(self, error: KafkaError) -> None:
        # "All brokers are down" follows the error that says why.
        if self.last_error is None or error.code() != KafkaError._ALL_BROKERS_DOWN:
            self.last_error = error
