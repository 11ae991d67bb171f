"""A store's bookies: which there are, and how several are asked at once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

from opsql.errors import OperationalError
from opsql.storage.ledgers.bookie import FAILURES, Bookie
from opsql.storage.ledgers.placement import Placement

type Enough[Answer] = Callable[[Mapping[str, Answer]], bool]
Lanes = dict[str, Any]
"""Calls made with the same lanes reach each node in order, and go on after `ask` has returned."""


class NotOnlineError(OperationalError):
    """A node was taken out of service after it had been chosen."""


class Replies[Answer](NamedTuple):
    answers: dict[str, Answer]
    failures: list[Exception]


class Bookies(ABC):
    sweeps = False
    """Whether a node finds out by itself about a deletion that it missed."""

    @abstractmethod
    def __getitem__(self, node: str) -> Bookie: ...

    @abstractmethod
    def new_placement(self) -> Placement: ...

    def spare(self, excluded: Collection[str]) -> str | None:
        """A node that could take the place of one that has failed."""
        return None

    def conditions(self, nodes: Iterable[str]) -> dict[str, int]:
        """The metadata's versions under which these nodes may be given data."""
        return {}

    def is_suspect(self, node: str) -> bool:
        """Whether it failed to answer when it was last asked."""
        return False

    def ask[Answer](
        self,
        nodes: Iterable[str],
        call: Callable[[str], Answer],
        enough: Enough[Answer],
        lanes: Lanes | None = None,
    ) -> Replies[Answer]:
        """Call every node. Once the answers are `enough`, the others need not be waited for."""
        replies: Replies[Answer] = Replies({}, [])
        for node in nodes:
            try:
                replies.answers[node] = call(node)
            except FAILURES as error:
                replies.failures.append(error)
        return replies

    def close(self) -> None:
        return
