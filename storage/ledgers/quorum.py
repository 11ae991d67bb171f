"""Writing, reading and recovering one ledger across its bookies, after Apache BookKeeper.

One machine is the case of one bookie and quorums of one. Recording a ledger's state is the
caller's job.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from opsql.errors import CorruptionError, OperationalError
from opsql.storage.ledgers.bookie import Bookie, Entry, Progress

_Answer = TypeVar("_Answer")


@dataclass(frozen=True)
class Placement:
    write_quorum: int
    ack_quorum: int
    fragments: Sequence[tuple[int, Sequence[str]]]
    """Each first entry, ascending from 0, with the ensemble that holds the entries from there."""

    def __post_init__(self) -> None:
        # One spelling, so that a placement equals itself when it is read back from JSON.
        fragments = tuple((first, tuple(nodes)) for first, nodes in self.fragments)
        object.__setattr__(self, "fragments", fragments)

    @property
    def ensemble(self) -> Sequence[str]:
        return self.fragments[-1][1]

    def write_set(self, entry: int) -> list[str]:
        nodes = next(nodes for first, nodes in reversed(self.fragments) if first <= entry)
        return [nodes[(entry + slot) % len(nodes)] for slot in range(self.write_quorum)]


class Quorum:
    def __init__(self, ledger: str, placement: Placement, bookies: Mapping[str, Bookie]) -> None:
        self.ledger = ledger
        self._placement = placement
        self._bookies = bookies
        # So many nodes of a write set leave too few others to acknowledge anything.
        self._veto = placement.write_quorum - placement.ack_quorum + 1

    def create(self) -> None:
        ensemble = self._placement.ensemble
        self._ask(ensemble, len(ensemble), lambda bookie: bookie.create(self.ledger))

    def add(self, entries: Sequence[Entry], *, recovery: bool = False) -> None:
        """Send each node its share as one group, and return once every entry has its quorum."""
        write_sets = [self._placement.write_set(entry.number) for entry in entries]
        shares: dict[Bookie, list[Entry]] = {}
        for entry, nodes in zip(entries, write_sets, strict=True):
            for node in nodes:
                shares.setdefault(self._bookies[node], []).append(entry)
        answers, failures = self._try(
            sorted(set().union(*write_sets)),
            lambda bookie: bookie.add(self.ledger, shares[bookie], recovery=recovery),
        )
        if any(len(answers.keys() & nodes) < self._placement.ack_quorum for nodes in write_sets):
            raise failures[0]

    def confirm(self, entry: int) -> None:
        nodes, needed = self._placement.ensemble, self._placement.ack_quorum
        self._ask(nodes, needed, lambda bookie: bookie.confirm(self.ledger, entry))

    def progress(self) -> Progress:
        nodes = self._placement.ensemble
        needed = len(nodes) - self._placement.ack_quorum + 1
        answers = self._ask(nodes, needed, lambda bookie: bookie.progress(self.ledger))
        confirmed = max(answer.confirmed for answer in answers)
        return Progress(confirmed, any(answer.has_tail for answer in answers))

    def read(self, number: int, *, body: bool = True) -> Entry:
        """An entry that is known to be acknowledged."""
        failure: Exception | None = None
        for node in self._placement.write_set(number):
            try:
                if entry := self._bookies[node].read(self.ledger, number, body=body):
                    return entry
            except (OSError, OperationalError) as error:
                failure = error
        raise failure or CorruptionError(f"ledger {self.ledger} is damaged: entry {number} is gone")

    def recover(self) -> int:
        """Stop the writer, make durable all that it may have acknowledged, and give the end."""
        placement = self._placement
        first = placement.fragments[-1][0]
        fenced, failures = self._try(placement.ensemble, lambda bookie: bookie.fence(self.ledger))
        for entry in range(first, first + len(placement.ensemble)):
            if len(fenced.keys() & placement.write_set(entry)) < self._veto:
                raise failures[0]
        last = max(*fenced.values(), first - 1)
        while found := self._seek(last + 1, fenced):
            self.add([found], recovery=True)
            last += 1
        return last

    def release(self) -> None:
        for node in self._all_nodes():
            self._bookies[node].release(self.ledger)

    def delete(self) -> None:
        nodes = self._all_nodes()
        self._ask(nodes, len(nodes), lambda bookie: bookie.delete(self.ledger))

    def _seek(self, number: int, fenced: Mapping[str, int]) -> Entry | None:
        """One valid copy makes an entry present, a veto of denials absent. Else it is unknown."""

        def read(bookie: Bookie) -> Entry | None:
            # A node that missed the fence could deny the entry and accept it afterwards.
            if all(self._bookies[node] is not bookie for node in fenced):
                bookie.fence(self.ledger)
            return bookie.read(self.ledger, number)

        answers, failures = self._try(self._placement.write_set(number), read)
        found = next(filter(None, answers.values()), None)
        if found is None and len(answers) < self._veto:
            raise failures[0]
        return found

    def _all_nodes(self) -> set[str]:
        return {node for _, nodes in self._placement.fragments for node in nodes}

    def _ask(
        self, nodes: Iterable[str], needed: int, call: Callable[[Bookie], _Answer]
    ) -> list[_Answer]:
        answers, failures = self._try(nodes, call)
        if len(answers) < needed:
            raise failures[0]
        return list(answers.values())

    def _try(
        self, nodes: Iterable[str], call: Callable[[Bookie], _Answer]
    ) -> tuple[dict[str, _Answer], list[Exception]]:
        answers: dict[str, _Answer] = {}
        failures: list[Exception] = []
        for node in nodes:
            try:
                answers[node] = call(self._bookies[node])
            except (OSError, OperationalError) as error:
                failures.append(error)
        return answers, failures
