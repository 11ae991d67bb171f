"""Takes one batch through a program: branches, counts, failures and targets."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from opsql.engine.pipeline import values
from opsql.engine.pipeline.compiler import Program
from opsql.engine.pipeline.declared import apply_types
from opsql.engine.pipeline.events import TEMPORARY_PREFIX, Events, TooLargeError, merge
from opsql.engine.pipeline.statements.flow import DEFAULT
from opsql.translators.processing.graph import Action, Block, Branch, Statement

Observer = Callable[[Action, Events, Events, Events], None]
"""Is shown each action with the events before it, those after it, and those that it worked on."""


@dataclass
class Counts:
    rows_in: int = 0
    rows_out: int = 0
    """Events that went on to the next statement."""
    unmatched: int = 0
    """Events in which it found nothing, or for which no condition held."""
    failed: int = 0

    def add(self, other: Counts) -> None:
        for name, count in vars(other).items():
            setattr(self, name, getattr(self, name) + count)


class Run:
    def __init__(self, program: Program, observe: Observer | None, *, can_split: bool) -> None:
        self._program = program
        self._can_split = can_split
        self.memory: dict[int, pl.DataFrame] = {}
        """Kept aside until the batch is through, since it may have to run again in pieces."""
        self._observe = observe
        self._sent: dict[str, list[Events]] = defaultdict(list)
        self.counts: dict[int, Counts] = defaultdict(Counts)
        self.failures: dict[int, tuple[Statement, Exception]] = {}
        """By input row."""

    def route(self, block: Block, events: Events) -> dict[str, Events]:
        """Each target's events, in the order of the input."""
        remaining = self._block(block, events)
        self._sent[DEFAULT].append(remaining)
        targets = {}
        for target, parts in self._sent.items():
            # A failure also takes back the copies and pieces that were sent before it.
            if parts := [kept for part in parts if len(kept := self._without_failed(part))]:
                order = np.argsort(np.concatenate([part.origins for part in parts]), kind="stable")
                routed = parts[0] if len(parts) == 1 else merge(parts, order)
                targets[target] = self._finish(target, routed)
        return targets

    def _finish(self, target: str, events: Events) -> Events:
        for name in [name for name in events.columns if name.startswith(TEMPORARY_PREFIX)]:
            del events.columns[name]
        declared = self._program.declarations.types
        apply_types(events, declared.get(None, {}) | declared.get(target, {}), self._program.zone)
        return events

    def _without_failed(self, events: Events) -> Events:
        if not self.failures:
            return events
        return events.where(~np.isin(events.origins, np.fromiter(self.failures, np.int64)))

    def _block(self, block: Block, events: Events) -> Events:
        for statement in block:
            if not len(events):
                break
            counts, failed_before = self.counts[statement.number], len(self.failures)
            counts.rows_in += len(events)
            if isinstance(statement, Branch):
                events = self._branch(statement, events)
            else:
                events = self._action(statement, events)
            if len(self.failures) > failed_before:
                events = self._without_failed(events)
            counts.rows_out += len(events)
        return events

    def _record_failures(self, statement: Statement, events: Events) -> None:
        self.counts[statement.number].failed += len(events.failures)
        for row, error in events.failures.items():
            self.failures.setdefault(int(events.origins[row]), (statement, error))

    def _action(self, action: Action, before: Events) -> Events:
        events = before.copy()
        try:
            after = self._program.steps[action.number](events)
        except TooLargeError as error:
            if self._can_split:
                raise
            events.fail(np.arange(len(events)), error)
            after = None
        if events.memory is not None:
            self.memory[action.number] = events.memory
        after = events if after is None else after
        self._record_failures(action, events)
        self.counts[action.number].unmatched += events.unmatched
        for target, sent in events.sent:
            self._sent[target].append(sent)
        if self._observe:
            self._observe(action, before, after, events)
        return after

    def _branch(self, branch: Branch, before: Events) -> Events:
        events = Events(before.columns, before.origins, np.arange(len(before)))
        undecided = np.ones(len(events), bool)
        arms = []
        conditions = self._program.conditions[branch.number]
        for condition, (_, body) in zip(conditions, branch.arms, strict=True):
            rows = np.flatnonzero(undecided)
            chosen = np.zeros(len(events), bool)
            chosen[rows] = values.truth(events.evaluate(condition, rows), len(rows))
            chosen[list(events.failures)] = undecided[list(events.failures)] = False
            undecided &= ~chosen
            arms.append((body, chosen))
        self._record_failures(branch, events)
        self.counts[branch.number].unmatched += int(undecided.sum())
        arms.append((branch.otherwise, undecided))
        results = (self._block(body, events.where(chosen)) for body, chosen in arms if chosen.any())
        parts = [part for part in results if len(part)]
        if not parts:
            return events.take(np.arange(0))
        order = np.argsort(np.concatenate([part.places for part in parts]), kind="stable")
        after = parts[0] if len(parts) == 1 else merge(parts, order, events)
        return Events(after.columns, after.origins, before.places[after.places])
