"""Writing, reading and recovering one ledger across its bookies, after Apache BookKeeper.

One machine is the case of one bookie and quorums of one. Recording a ledger's state is the
caller's job.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from opsql.errors import CorruptionError
from opsql.storage.ledgers.bookie import FAILURES, Entry, FencedError, Progress
from opsql.storage.ledgers.bookies import Bookies, Enough, Lanes, Replies
from opsql.storage.ledgers.placement import Placement

Publish = Callable[[Placement], None]


class End(NamedTuple):
    last_entry: int
    placement: Placement | None = None
    """If closing changes it."""


class Quorum:
    def __init__(self, ledger: str, placement: Placement, bookies: Bookies) -> None:
        self.ledger = ledger
        self.placement = placement
        self._bookies = bookies
        self._failed: dict[str, Exception] = {}
        """The nodes that failed a write, and are sent no more."""
        self._lanes: Lanes = {}

    @property
    def failed_nodes(self) -> list[str]:
        return [node for node in self.placement.ensemble if node in self._failed]

    def create(self) -> None:
        ensemble = self.placement.ensemble
        needed = len(ensemble) - self.placement.veto + 1
        self._write(ensemble, self._create_on, lambda answers: len(answers) >= needed)

    def add(self, entries: Sequence[Entry], publish: Publish = lambda _: None) -> None:
        """Return once each entry has its quorum. `publish` must store a changed placement."""
        self._add(entries, publish, recovery=False)

    def confirm(self, entry: int) -> None:
        self._write(
            self.placement.ensemble,
            lambda node: self._bookies[node].confirm(self.ledger, entry),
            lambda answers: len(answers) >= self.placement.ack_quorum,
        )

    def progress(self) -> Progress:
        first, nodes = self.placement.fragments[-1]
        needed = len(nodes) - self.placement.ack_quorum + 1
        answers = self._require(
            nodes,
            lambda node: self._bookies[node].progress(self.ledger),
            lambda answers: len(answers) >= needed,
        ).values()
        confirmed = max(first - 1, *(answer.confirmed for answer in answers))
        return Progress(
            confirmed,
            max(confirmed, *(answer.last for answer in answers)),
            any(answer.is_stranded and answer.last > confirmed for answer in answers),
        )

    def read(self, numbers: Sequence[int], *, body: bool = True) -> list[Entry]:
        """Entries that are known to be acknowledged."""
        found: dict[int, Entry] = {}
        failures: list[Exception] = []
        for node, share in sorted(
            self.shares(numbers).items(), key=lambda pair: self._bookies.is_suspect(pair[0])
        ):
            if wanted := [number for number in share if number not in found]:
                try:
                    entries = self._bookies[node].read(self.ledger, wanted, body=body)
                    found |= {entry.number: entry for entry in entries}
                except FAILURES as error:
                    failures.append(error)
        for number in numbers:
            if number in found:
                continue
            if len(numbers) == 1 or not any(isinstance(e, CorruptionError) for e in failures):
                gone = f"ledger {self.ledger} is damaged: entry {number} is gone"
                raise _all_of(failures) if failures else CorruptionError(gone)
            # Each node may be damaged in another place.
            (found[number],) = self.read([number], body=body)
        return [found[number] for number in numbers]

    def recover(self) -> End:
        """Stop the writer, make durable all that it may have acknowledged, and give the end."""
        placement = self.placement
        first, ensemble = placement.fragments[-1]
        write_sets = [placement.write_set(first + slot) for slot in range(len(ensemble))]
        fenced = self._require(
            ensemble,
            lambda node: self._bookies[node].fence(self.ledger),
            lambda answers: all(len(answers.keys() & s) >= placement.veto for s in write_sets),
        )
        last, tail = max(*fenced.values(), first - 1), []
        while found := self._seek(last + 1, fenced):
            tail.append(found)
            last += 1
        # Another object, so that this one never asks a replacement for what it cannot have.
        rewriter = Quorum(self.ledger, placement, self._bookies)
        if tail:
            rewriter._add(tail, lambda _: None, recovery=True)
        return End(last, rewriter.placement)

    def release(self) -> None:
        for node in self.placement.nodes:
            with suppress(*FAILURES):
                self._bookies[node].release(self.ledger)

    def delete(self) -> None:
        bookies, nodes = self._bookies, self.placement.nodes
        replies = bookies.ask(
            nodes,
            lambda node: bookies[node].delete(self.ledger),
            lambda answers: all(node in answers or bookies.is_suspect(node) for node in nodes),
        )
        if replies.failures and not bookies.sweeps:
            raise replies.failures[0]

    def _add(self, entries: Sequence[Entry], publish: Publish, *, recovery: bool) -> None:
        first = entries[0].number
        self._change_ensemble(first, publish, recovery=recovery)
        while True:
            try:
                return self._send(entries, recovery=recovery)
            except FAILURES:
                if not self._change_ensemble(first, publish, recovery=recovery):
                    raise

    def _send(self, entries: Sequence[Entry], *, recovery: bool) -> None:
        """Each node gets its share as one group. Only this round's votes count."""
        by_number = {entry.number: entry for entry in entries}
        shares, needed = self.shares(by_number), self.placement.ack_quorum
        write_sets = list(map(self.placement.write_set, by_number))
        self._write(
            shares,
            lambda node: self._bookies[node].add(
                self.ledger, [by_number[number] for number in shares[node]], recovery=recovery
            ),
            lambda answers: all(len(answers.keys() & nodes) >= needed for nodes in write_sets),
        )

    def _change_ensemble(self, first: int, publish: Publish, *, recovery: bool) -> bool:
        """Every entry before `first` is acknowledged. With no spare, the others go on alone."""
        placement = self.placement
        for node in self.failed_nodes:
            while spare := self._bookies.spare({*placement.ensemble, *list(self._failed)}):
                with suppress(*FAILURES):
                    if not recovery:
                        self._write([spare], self._create_on, bool)
                    placement = placement.changed_from(first, node, spare)
                    break
        if placement is self.placement:
            return False
        publish(placement)
        self.placement = placement
        return True

    def _create_on(self, node: str) -> None:
        self._bookies[node].create(self.ledger)

    def _seek(self, number: int, fenced: Mapping[str, int]) -> Entry | None:
        """One valid copy makes an entry present, a veto of denials absent. Else it is unknown."""

        def read(node: str) -> list[Entry]:
            # A node that missed the fence could deny the entry and accept it afterwards.
            if node not in fenced:
                self._bookies[node].fence(self.ledger)
            return self._bookies[node].read(self.ledger, [number])

        answers = self._require(
            self.placement.write_set(number),
            read,
            lambda answers: any(answers.values()) or len(answers) >= self.placement.veto,
        )
        return next((entries[0] for entries in answers.values() if entries), None)

    def shares(self, numbers: Iterable[int]) -> dict[str, list[int]]:
        shares: dict[str, list[int]] = {}
        for number in numbers:
            for node in self.placement.write_set(number):
                shares.setdefault(node, []).append(number)
        return shares

    def _write(
        self, nodes: Iterable[str], call: Callable[[str], None], enough: Enough[None]
    ) -> None:
        def unless_failed(node: str) -> None:
            if failure := self._failed.get(node):
                raise failure.with_traceback(None)
            try:
                call(node)
            except FAILURES as error:
                self._failed[node] = error
                raise

        _sufficient(self._bookies.ask(nodes, unless_failed, enough, self._lanes), enough)

    def _require[Answer](
        self, nodes: Iterable[str], call: Callable[[str], Answer], enough: Enough[Answer]
    ) -> dict[str, Answer]:
        return _sufficient(self._bookies.ask(nodes, call, enough), enough)


def _sufficient[Answer](replies: Replies[Answer], enough: Enough[Answer]) -> dict[str, Answer]:
    if not enough(replies.answers):
        raise _all_of(replies.failures)
    return replies.answers


def _all_of(failures: Sequence[Exception]) -> Exception:
    telling = max(failures, key=lambda error: isinstance(error, FencedError))
    return type(telling)("; ".join(dict.fromkeys(map(str, failures)))) if failures[1:] else telling
