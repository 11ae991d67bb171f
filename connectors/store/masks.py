"""Tests on a segment's rows, and how they combine so that the costly ones see few rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from operator import attrgetter

import numpy as np

from opsql.storage.segments.layout import Mask
from opsql.storage.segments.reader import Rows


class Cost(IntEnum):
    INDEX = 0
    NARROW = 1
    """Reads a column that stays in the cache."""
    WIDE = 2
    """Decompresses text."""


@dataclass(frozen=True)
class Test:
    passes: Callable[[Rows], Mask]
    """Gives a new array."""
    cost: Cost
    count: int | None = None
    """How many of all the segment's rows pass, if that is known."""
    coded: tuple[str, Mask] | None = None
    """If it looks only at one coded field: which of its values pass."""
    conjuncts: tuple[Test, ...] = ()


Outcome = Test | bool
"""A bool holds for every row."""


def subset(rows: Rows, mask: Mask) -> Rows:
    places = np.flatnonzero(mask)
    if len(places) == len(rows):
        return rows
    if isinstance(rows, range):
        places += rows.start
        return places
    return rows[places]


def negation(outcome: Outcome, rows: int) -> Outcome:
    if isinstance(outcome, bool):
        return not outcome
    count = None if outcome.count is None else rows - outcome.count
    return Test(lambda rows: ~outcome.passes(rows), outcome.cost, count)


def all_of(outcomes: Iterable[Outcome]) -> Outcome:
    return _combined(outcomes, decisive=False)


def any_of(outcomes: Iterable[Outcome]) -> Outcome:
    return _combined(outcomes, decisive=True)


def _combined(outcomes: Iterable[Outcome], *, decisive: bool) -> Outcome:
    """One operand with the `decisive` value settles a row."""
    tests: list[Test] = []
    for outcome in outcomes:
        if outcome is decisive:
            return decisive
        if isinstance(outcome, Test):
            tests += [outcome] if decisive else outcome.conjuncts or [outcome]
            last = outcome
    if len(tests) < 2:
        return last if tests else not decisive
    tests.sort(key=attrgetter("cost"))
    join = np.logical_or if decisive else np.logical_and

    def passes(rows: Rows) -> Mask:
        mask = tests[0].passes(rows)
        for test in tests[1:]:
            if test.cost is Cost.INDEX:
                join(mask, test.passes(rows), out=mask)
                continue
            undecided = ~mask if decisive else mask.copy()
            if len(rest := subset(rows, undecided)):
                mask[undecided] = test.passes(rest)
        return mask

    return Test(passes, tests[-1].cost, conjuncts=() if decisive else tuple(tests))
