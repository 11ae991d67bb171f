"""The connection that consumers and producers share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import pulsar

from opsql.errors import OperationalError, ProgrammingError

_REQUEST_SECONDS = 5


@dataclass(frozen=True)
class Service:
    url: str
    token: str | None = field(default=None, repr=False)
    ca_file: str | None = None

    def __str__(self) -> str:
        return f"Pulsar at {self.url}"

    def connect(self) -> pulsar.Client:
        try:
            return pulsar.Client(
                self.url,
                authentication=pulsar.AuthenticationToken(self.token) if self.token else None,
                operation_timeout_seconds=_REQUEST_SECONDS,
                tls_trust_certs_file_path=self.ca_file,
                tls_validate_hostname=True,
                # The client's own log goes to standard output.
                logger=pulsar.FileLogger(pulsar.LoggerLevel.Error, os.devnull),
            )
        except ValueError:
            raise ProgrammingError("a Pulsar URL looks like pulsar://host:6650") from None

    @contextmanager
    def failures(self) -> Iterator[None]:
        try:
            yield
        except pulsar.PulsarException as error:
            raise OperationalError(f"{self}: {type(error).__name__}") from None
