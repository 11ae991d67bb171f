"""Applies a regex to a column: by the linear engine, and by the other where that may differ."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from opsql.engine.pipeline import values
from opsql.engine.pipeline.calls import per_distinct
from opsql.engine.pipeline.events import Events
from opsql.engine.pipeline.regexes import Regex
from opsql.engine.pipeline.values import Flags, Rows

Template = Sequence[str | int]

# Unicode sets this code point aside for a program's own use, so text almost never holds it.
_MARK = "\ufdd0"
# polars is through with fewer before the compiled automaton has loaded.
_MANY_TEXTS = 4096


class Found(NamedTuple):
    """Any number of results for each event, in order."""

    rows: Rows
    columns: list[pl.Series]

    def ordinals(self) -> Rows:
        """Each result's place among those of its event."""
        return np.arange(len(self.rows)) - np.searchsorted(self.rows, self.rows)

    def nth(self, count: int, size: int) -> list[pl.Series]:
        """From the first column: every event's first result, its second, and so on."""
        places = np.full((count, size), -1)
        wanted = np.flatnonzero((ordinals := self.ordinals()) < count)
        places[ordinals[wanted], self.rows[wanted]] = wanted
        return [self.columns[0].gather(values.index(nth)) for nth in places]

    def counts(self, size: int) -> Rows:
        return np.bincount(self.rows, minlength=size)


def flatten(lists: pl.Series) -> Found:
    lengths = lists.list.len().fill_null(0).to_numpy().astype(np.int64)
    elements = lists.filter(pl.Series(lengths > 0)).explode() if lengths.any() else values.texts([])
    return Found(np.repeat(np.arange(len(lists)), lengths), [elements])


def lists_by_python(
    function: Callable[[str], Sequence[Any]], text: pl.Series, rows: Rows, events: Events
) -> Found:
    """The items that a function gives for some rows, as text."""
    coded = per_distinct(function, [text], events, rows)
    lists = [items or () for items in coded.distinct]
    sizes = np.array(list(map(len, lists)), np.int64)
    lengths = sizes[coded.codes]
    shifts = (np.cumsum(sizes) - sizes)[coded.codes] - (np.cumsum(lengths) - lengths)
    places = np.repeat(shifts, lengths) + np.arange(lengths.sum())
    elements = values.texts(list(chain.from_iterable(lists)))
    return Found(np.repeat(rows, lengths), [elements.gather(places)])


def combine(one: Found, other: Found) -> Found:
    """The results of two ways of finding, each of which took its own rows."""
    if not len(one.rows) or not len(other.rows):
        return one if len(one.rows) else other
    rows = np.concatenate([one.rows, other.rows])
    order = np.argsort(rows, kind="stable")
    pairs = zip(one.columns, other.columns, strict=True)
    return Found(rows[order], [pl.concat(pair).gather(order) for pair in pairs])


def without_rows(text: pl.Series, rows: Rows) -> pl.Series:
    return text.clone().scatter(rows, None) if len(rows) else text


def _doubtful_rows(regex: Regex, text: pl.Series) -> Rows:
    doubts = text.is_not_null() if regex.linear is None else regex.unsure(text)
    return np.arange(0) if doubts is None else values.rows_where(doubts)


def contains(regex: Regex, text: pl.Series, events: Events, *, whole: bool = False) -> Flags:
    found = np.zeros(len(text), bool)
    if regex.linear is not None:
        pattern = rf"\A{regex.linear}\z" if whole else regex.linear
        found = values.truth(text.str.contains(pattern), len(text))
    if len(rows := _doubtful_rows(regex, text)):
        test = regex.fullmatch if whole else regex.search
        found = found.copy()
        found[rows] = values.truth(per_distinct(test, [text], events, rows), len(rows))
    return found


def _extract(pattern: str, text: pl.Series) -> list[pl.Series]:
    return text.str.extract_groups(pattern).struct.unnest().get_columns()


def _groups_at_start(pattern: str, text: pl.Series) -> list[pl.Series]:
    if len(text) - text.null_count() >= _MANY_TEXTS:
        from opsql.engine.pipeline.automaton.machine import match_starts

        if found := match_starts(pattern, text):
            groups, rows = found
            return _patched(groups, rows, _extract(rf"\A({pattern})", text.gather(rows)))
    return _extract(rf"\A({pattern})", text)


def _linear_groups(pattern: str, text: pl.Series) -> list[pl.Series]:
    """The first match and its groups. Most matches are at the start, where they cost least."""
    groups = _groups_at_start(pattern, text)
    if groups[0].null_count() == text.null_count():
        return groups
    rows = values.rows_where(groups[0].is_null() & text.is_not_null())
    return _patched(groups, rows, _extract(f"({pattern})", text.gather(rows)))


def _patched(groups: list[pl.Series], rows: Rows, patches: list[pl.Series]) -> list[pl.Series]:
    if len(rows) in (0, size := len(groups[0])):
        return patches if len(rows) else groups
    places = np.arange(size)
    places[rows] = size + np.arange(len(rows))
    index = values.index(places)
    return [pl.concat(pair).gather(index) for pair in zip(groups, patches, strict=True)]


def first_match(regex: Regex, text: pl.Series, events: Events) -> list[pl.Series]:
    """The match and each group, by number."""
    if regex.linear is None:
        groups = [text.clear(len(text))] * (regex.groups + 1)
    else:
        groups = _linear_groups(regex.linear, text)
    if not len(rows := _doubtful_rows(regex, text)):
        return groups
    coded = per_distinct(regex.search, [text], events, rows)
    exact = [
        values.texts([match and match[number] for match in coded.distinct]).gather(coded.codes)
        for number in range(len(groups))
    ]
    return _patched(groups, rows, exact)


def replacement(template: Template) -> str:
    """A template as the linear engine writes it."""
    return "".join(f"${{{p}}}" if isinstance(p, int) else p.replace("$", "$$") for p in template)


def fill(template: Template, match: Any) -> str:
    return "".join(match[p] or "" if isinstance(p, int) else p for p in template)


def every_match(
    regex: Regex, text: pl.Series, templates: Sequence[Template], events: Events
) -> Found:
    """Each template, filled in for each match."""
    width = len(templates)
    if regex.linear is None or regex.matches_nothing:
        rows = values.rows_where(text.is_not_null())
        quick = Found(np.arange(0), [])
    else:
        marked = values.rows_where(text.str.contains(_MARK, literal=True))
        rows = np.union1d(_doubtful_rows(regex, text), marked)
        filled = _MARK + _MARK.join(map(replacement, templates)) + _MARK
        cut = without_rows(text, rows).str.replace_all(regex.linear, filled).str.split(_MARK)
        pieces = flatten(cut)
        # Each match comes after the text between it and the one before.
        firsts = np.flatnonzero(pieces.ordinals() % (width + 1) == 1)
        columns = [pieces.columns[0].gather(firsts + place) for place in range(width)]
        quick = Found(pieces.rows[firsts], columns)
        if not len(rows):
            return quick

    def by_python(value: str) -> list[str]:
        return [fill(template, match) for match in regex.finditer(value) for template in templates]

    exact = lists_by_python(by_python, text, rows, events)
    columns = [exact.columns[0].gather_every(width, place) for place in range(width)]
    return combine(quick, Found(exact.rows[::width], columns))
