"""A batch of events on its way through a script."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal

import numpy as np
import polars as pl
import pyarrow as pa

from opsql.engine.pipeline import values
from opsql.engine.pipeline.columns import Column, join, to_arrow
from opsql.engine.pipeline.values import Flags, Rows, Value
from opsql.errors import DataError

TEMPORARY_PREFIX = "__tmp__:"

Mode = Literal["overwrite", "overwrite-auto", "fill", "fill-auto", "add", "add-auto"]


class TooLargeError(DataError):
    """What a statement would make of this batch needs too much memory. Fewer rows may not."""

    def __init__(self, reason: str, pieces: int) -> None:
        super().__init__(reason)
        self.pieces = pieces


class Events:
    """Statements change `columns` in place. Those that change the rows return new `Events`."""

    def __init__(self, columns: dict[str, Column], origins: Rows, places: Rows) -> None:
        self.columns = columns
        self.origins = origins
        """The input row behind each event."""
        self.places = places
        """Each event's row when it entered the innermost branch, by which branches rejoin."""
        self.failures: dict[int, Exception] = {}
        self.unmatched = 0
        self.sent: list[tuple[str, Events]] = []
        self.memory: pl.DataFrame | None = None
        """What the statement wants back with the next batch."""

    @classmethod
    def from_batch(cls, batch: pa.RecordBatch) -> Events:
        fields = zip(batch.schema, batch.columns, strict=True)
        rows = np.arange(batch.num_rows)
        return cls({field.name: Column(data, field.metadata) for field, data in fields}, rows, rows)

    def to_batch(self) -> pa.RecordBatch:
        if not self.columns:
            return pa.RecordBatch.from_struct_array(pa.repeat(pa.scalar({}), len(self)))
        fields, arrays = to_arrow(self.columns)
        return pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields))

    def to_dicts(self) -> list[dict[str, str]]:
        events: list[dict[str, str]] = [{} for _ in range(len(self))]
        for name, column in self.columns.items():
            for event, text in zip(events, column.text.to_list(), strict=True):
                if text is not None:
                    event[name] = text
        return events

    def __len__(self) -> int:
        return len(self.origins)

    def copy(self) -> Events:
        return Events(dict(self.columns), self.origins, self.places)

    def take(self, rows: Rows) -> Events:
        index = values.index(rows)
        columns = {name: c.take(index) for name, c in self.columns.items()} if len(rows) else {}
        return Events(columns, self.origins[rows], self.places[rows])

    def where(self, wanted: Flags) -> Events:
        return self.copy() if wanted.all() else self.take(np.flatnonzero(wanted))

    def blank(self) -> Events:
        """As many events, with no fields."""
        return Events({}, self.origins, self.places)

    def count_unmatched(self, matched: Flags) -> None:
        self.unmatched += len(self) - int(np.count_nonzero(matched))

    def fail(self, rows: Rows, error: Exception) -> None:
        """An event's first failure is the one reported."""
        for row in rows.tolist():
            self.failures.setdefault(row, error)

    def evaluate(self, expression: Expression, rows: Rows) -> Value:
        """The value for some rows only, so that the others cannot fail by it."""
        if len(rows) == len(self) or isinstance(expression, values.Constant):
            return expression(self)
        if not len(rows):
            return values.NONE
        some = self.take(rows)
        value = expression(some)
        for row, error in some.failures.items():
            self.failures.setdefault(int(rows[row]), error)
        return value

    def find(self, name: str) -> Column | None:
        """A field, or a member of an object by its dotted name."""
        found = self.columns.get(name)
        if "." in name:
            for member in _members_named(self.columns, name):
                found = member if found is None else found.over(member)
        return found

    def text(self, name: str) -> pl.Series:
        return (self.find(name) or Column.absent(len(self))).text

    def select(self, is_wanted: Callable[[str], object]) -> list[str]:
        """The wanted names. A wanted member of an object first becomes a field of its own."""
        for name, column in list(self.columns.items()):
            if column.is_object and not is_wanted(name):
                self.columns[name] = self._detach(name, column, is_wanted)
        return [name for name in self.columns if is_wanted(name)]

    def _detach(self, path: str, parent: Column, is_wanted: Callable[[str], object]) -> Column:
        before, after = dict(parent.members()), {}
        for key, member in before.items():
            if is_wanted(name := f"{path}.{key}"):
                self.columns[name] = self.columns.get(name, member).over(member)
            elif (rest := self._detach(name, member, is_wanted)) is member or any(rest.members()):
                after[key] = rest
        return parent if after == before else parent.with_members(after)

    def write(self, name: str, value: Value | Column, mode: Mode = "overwrite") -> None:
        new = value if isinstance(value, Column) else Column.of(value, len(self))
        if mode.endswith("-auto") and new.is_computed and new.data.dtype == pl.String:
            new = new.without(values.truth(new.text == "", len(self)))
        if "." in name:
            self.select(name.__eq__)
        if (old := self.columns.get(name)) is not None and not mode.startswith("overwrite"):
            taken = values.truth(old.text, len(self)) if "fill" in mode else ~old.is_absent()
            new = new.without(taken)
        if old is not None and self.failures:
            # A failed event is leaving, and its old text must not turn the others' numbers to text.
            old = old.without(np.isin(np.arange(len(self)), list(self.failures)))
        if new.absent_rows < len(self):
            self.columns[name] = new if old is None else new.over(old)


Expression = Callable[[Events], Value]
Step = Callable[[Events], Events | None]
"""Gives the events that go on, or None if those are the ones it was given."""


def reader(name: str) -> Expression:
    return lambda events: events.text(name)


def _members_named(columns: dict[str, Column], name: str) -> Iterator[Column]:
    for key, column in columns.items():
        if name.startswith(key + "."):
            members, rest = dict(column.members()), name[len(key) + 1 :]
            if rest in members:
                yield members[rest]
            yield from _members_named(members, rest)


def merge(parts: Sequence[Events], order: Rows, before: Events | None = None) -> Events:
    """The parts end to end, then rearranged. They are branches of `before`, if that is given."""
    origins = np.concatenate([part.origins for part in parts])[order]
    places = np.concatenate([part.places for part in parts])[order]
    earlier = before.columns if before else {}
    in_place = before is not None and np.array_equal(places, np.arange(len(before)))
    index = values.index(places)
    columns = {}
    for name in dict.fromkeys(name for part in parts for name in part.columns):
        pieces = [part.columns.get(name) or Column.absent(len(part)) for part in parts]
        if (old := earlier.get(name)) and all(piece.lineage is old.lineage for piece in pieces):
            columns[name] = old if in_place else old.take(index)
        else:
            columns[name] = join(pieces, order)
    return Events(columns, origins, places)
