"""Plans kept by the shape of their text, so that other values in a filter need no planning.

A translator says which tokens are slots. Where a slot's value lands in a plan is learned from two
real plans that differ in that value and in nothing else. Whatever was not learned must be equal
for a plan to be reused, and the source must take the new request as it took the old.
"""

import re
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from opsql.connectors.contract import Table
from opsql.connectors.predicates import And, Compare, In, Match, Not, Or, Predicate
from opsql.engine.planner.comparisons import refit
from opsql.engine.planner.planning import Plan
from opsql.schema import Field, TableName, TableSchema
from opsql.tokens import Phrase
from opsql.translators.slots import Slot

_ATOM = re.compile(r"""("[^"]*"|'[^']*'|[\w.@+*/-]+)""")
_MOST_OUTLINES = 256
_MOST_SHAPES_AN_OUTLINE = 16
_LONGEST_TEXT = 10_000

Described = Mapping[tuple[str, ...], tuple[TableName, TableSchema]]


class Text(NamedTuple):
    """A statement cut into its words, numbers, strings and parameters, and all that is left."""

    outline: Hashable
    atoms: list[Any]
    pieces: list[str]
    now_ns: int

    @classmethod
    def cut(
        cls, text: str, parameters: Sequence[Any], setting: Hashable, now_ns: int
    ) -> Text | None:
        """None for a text too long to be worth keeping."""
        if len(text) > _LONGEST_TEXT:
            return None
        pieces = _ATOM.split(text)
        # Python holds 1, 1.0 and True equal, and one instant in two zones.
        atoms = pieces[1::2] + [Parameter(repr(value), value) for value in parameters]
        return cls((setting, len(atoms), *pieces[::2]), atoms, pieces, now_ns)


class Parameter:
    __slots__ = ("spelling", "value")

    def __init__(self, spelling: str, value: Any) -> None:
        self.spelling, self.value = spelling, value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Parameter) and other.spelling == self.spelling


class _Reader(NamedTuple):
    """A slot, and where its token comes from: an atom, or text that does not vary."""

    read: Callable[[Any, int], Any]
    atom: int | None
    token: str = ""

    def value(self, text: Text) -> Any:
        token = self.token if self.atom is None else text.atoms[self.atom]
        return self.read(token.value if type(token) is Parameter else token, text.now_ns)


class _Place(NamedTuple):
    """One value in the filters of a plan."""

    value: Any
    field: Field | None
    """None for the words of a phrase."""
    sign: str

    def take(self, value: Any) -> Any:
        if self.field is None:
            return value if type(value) is str else None
        return refit(self.field, self.sign, value)


@dataclass(frozen=True)
class _Shape:
    example: Text
    plan: Plan
    described: Described
    readers: Sequence[_Reader]
    values: Sequence[Any]
    places: Sequence[_Place]
    fixed_atoms: Sequence[int]
    learned: Mapping[int, Sequence[int]]
    """For a slot's number, those of the places that its value fills."""

    def fits(self, text: Text) -> bool:
        atoms, mine = text.atoms, self.example.atoms
        return all(atoms[index] == mine[index] for index in self.fixed_atoms)

    def fill(self, text: Text) -> Plan | None:
        filled = None
        for number, (reader, known) in enumerate(zip(self.readers, self.values, strict=True)):
            value = reader.value(text)
            if value is None:
                return None
            if type(value) is type(known) and value == known:
                continue
            if number not in self.learned or type(value) is not type(known):
                return None
            filled = filled or [place.value for place in self.places]
            for index in self.learned[number]:
                if (taken := self.places[index].take(value)) is None:
                    return None
                filled[index] = taken
        return self.plan if filled is None else _with_values(self.plan, iter(filled))


class PlanCache:
    def __init__(self) -> None:
        self._shapes: dict[Hashable, list[_Shape]] = {}
        self._changing = threading.Lock()

    def find(
        self,
        text: Text,
        describe: Callable[[tuple[str, ...]], tuple[TableName, TableSchema]],
        tables: Mapping[TableName, Table],
    ) -> Plan | None:
        """`describe` opens the tables, which then appear in `tables`."""
        shape = next((s for s in self._shapes.get(text.outline, ()) if s.fits(text)), None)
        if shape is None or (plan := shape.fill(text)) is None:
            return None
        if any(describe(parts) != found for parts, found in shape.described.items()):
            return None
        for request in plan.requests.values():
            table, scan = tables.get(request.table), request.scan
            if table is None or tuple(map(table.supports, scan.filters)) != request.ratings:
                return None
            if (scan.grouping or scan.limit is not None) and not table.accepts(scan):
                return None
        return plan

    def add(self, text: Text, slots: Sequence[Slot], plan: Plan, described: Described) -> None:
        readers = _readers(text, slots)
        if readers is None:
            return
        varying = {reader.atom for reader in readers}
        shape = _Shape(
            example=text,
            plan=plan,
            described=dict(described),
            readers=readers,
            values=[reader.value(text) for reader in readers],
            places=list(_places(plan, dict(described.values()))),
            fixed_atoms=[index for index in range(len(text.atoms)) if index not in varying],
            learned={},
        )
        with self._changing:
            shapes = self._shapes.pop(text.outline, [])
            earlier = next((other for other in shapes if other.fits(text)), None)
            if earlier is not None:
                shape = replace(shape, learned=_learn(earlier, shape))
            others = [other for other in shapes if other is not earlier]
            self._shapes[text.outline] = [shape, *others][:_MOST_SHAPES_AN_OUTLINE]
            if len(self._shapes) > _MOST_OUTLINES:
                del self._shapes[next(iter(self._shapes))]


def _readers(text: Text, slots: Sequence[Slot]) -> list[_Reader] | None:
    """None if a slot cannot read its own token, so that what the plan depends on is unknown."""
    whole = "".join(text.pieces)
    atom_at, offset = {}, 0
    for index, piece in enumerate(text.pieces):
        if index % 2:
            atom_at[offset, offset + len(piece)] = index // 2
        offset += len(piece)
    readers = []
    for slot in slots:
        if slot.parameter is None:
            atom = atom_at.get((slot.start, slot.end))
        else:
            atom = len(text.pieces) // 2 + slot.parameter
        readers.append(_Reader(slot.read, atom, whole[slot.start : slot.end]))
    return None if any(reader.value(text) is None for reader in readers) else readers


def _learn(old: _Shape, new: _Shape) -> Mapping[int, Sequence[int]]:
    """Where the slots that differ between two plans of one shape put their values."""
    comparable = (
        new.plan.keeps_constants
        and [r.atom for r in old.readers] == [r.atom for r in new.readers]
        and list(map(type, old.values)) == list(map(type, new.values))
        and old.described == new.described
        and len(old.places) == len(new.places)
        and _with_values(old.plan, (p.value for p in new.places)).requests == new.plan.requests
        and old.plan.local.duckdb_sql == new.plan.local.duckdb_sql
        and old.plan.local.schema == new.plan.local.schema
    )
    if not comparable:
        return {}
    changed = [n for n, (a, b) in enumerate(zip(old.values, new.values, strict=True)) if a != b]
    learned: dict[int, list[int]] = {}
    for index, (before, after) in enumerate(zip(old.places, new.places, strict=True)):
        if before.value != after.value:
            causes = [
                number
                for number in changed
                if before.take(old.values[number]) == before.value
                and after.take(new.values[number]) == after.value
            ]
            if len(causes) != 1:
                return old.learned
            learned.setdefault(causes[0], []).append(index)
    return {**learned, **old.learned}


def _places(plan: Plan, schemas: Mapping[TableName, TableSchema]) -> Iterator[_Place]:
    def within(predicate: Predicate, schema: TableSchema) -> Iterator[_Place]:
        match predicate:
            case And(operands) | Or(operands):
                for operand in operands:
                    yield from within(operand, schema)
            case Not(operand):
                yield from within(operand, schema)
            case In(field, values):
                yield from (_Place(value, schema.by_name[field], "=") for value in values)
            case Compare(field, sign, value):
                yield _Place(value, schema.by_name[field], sign)
            case Match(_, phrase):
                yield _Place(phrase.text, None, "")

    for request in plan.requests.values():
        for predicate in request.scan.filters:
            yield from within(predicate, schemas[request.table])


def _with_values(plan: Plan, values: Iterator[Any]) -> Plan:
    """The plan with other values, which come in the order of `_places`."""

    def refill(predicate: Predicate) -> Predicate:
        match predicate:
            case Match(fields, _):
                return Match(fields, Phrase(next(values)))
            case Compare(field, sign, _):
                return Compare(field, sign, next(values))
            case In(field, old):
                return In(field, tuple(next(values) for _ in old))
            case And(operands) | Or(operands):
                return type(predicate)(tuple(map(refill, operands)))
            case Not(operand):
                return Not(refill(operand))
        return predicate

    requests = {
        name: replace(
            request, scan=replace(request.scan, filters=tuple(map(refill, request.scan.filters)))
        )
        for name, request in plan.requests.items()
    }
    return replace(plan, requests=requests)
