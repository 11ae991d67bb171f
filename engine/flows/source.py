"""What a pipeline asks of its source."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from opsql.engine.ingest.ordered import WORKERS, work_ahead
from opsql.engine.ingest.routes import Sent
from opsql.errors import InternalError, OperationalError
from opsql.storage.outbox import Output, Position

if TYPE_CHECKING:
    from opsql.engine.pipeline import Pipeline


class Round(NamedTuple):
    """One stretch of reading with one script. All that earlier rounds gave is in the outbox."""

    script: Pipeline | None
    position: Position
    prepare: Callable[[Sent, str], list[Output]]
    """Takes the targets' events and the name of their source, on any thread."""
    is_over: Callable[[], bool]
    """Once true, no more is to be read. What has been read must still be given."""

    @property
    def workers(self) -> int:
        return 1 if self.script and self.script.is_stateful else WORKERS


class Taken(NamedTuple):
    outputs: list[Output]
    changes: Position


class Source(ABC):
    can_wait = True
    """Whether its events stay where they are until they are read."""

    @abstractmethod
    def read(self, turn: Round) -> Iterator[Taken]:
        """What there is now, after a short wait if that is nothing."""

    def acknowledge(self, position: Position) -> None:  # noqa: B027
        """All before this position is durable in every sink."""

    def close(self) -> None:  # noqa: B027
        """A source that cannot wait can still be read, for what it had received."""


def in_order(jobs: Iterable[Callable[[], Taken]], workers: int) -> Iterator[Taken]:
    """Do jobs on all cores. A failure to find more comes after the results of those found."""
    failures: list[OperationalError] = []

    def found() -> Iterator[Callable[[], Taken]]:
        try:
            yield from jobs
        except OperationalError as error:
            failures.append(error)

    for _, result in work_ahead(lambda job: job(), found(), workers):
        # Another round would go on behind this job, so its failure must end the pipeline.
        if isinstance(error := result.exception(), OperationalError):
            raise InternalError(f"a batch could not be processed: {error}") from error
        yield result.result()
    if failures:
        raise failures[0]
