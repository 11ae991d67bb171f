"""The rows at one point of a pipeline, as a SELECT that commands add to until it must be nested."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from opsql.schema import TIME, Kind
from opsql.translators.search.context import SearchContext
from opsql.translators.search.job import Job
from opsql.translators.search.nodes import Clause, MistakeError
from opsql.translators.search.select import (
    Branch,
    Key,
    Step,
    clause,
    names_in,
    parsed,
    select_list,
    with_steps,
)
from opsql.translators.search.times import ALL_TIME, Period, Span
from opsql.translators.search.values import (
    DOUBLE,
    INTEGER,
    IP,
    NULL,
    TIMESTAMP,
    Value,
    all_of,
    condition,
    identifier,
)

_LONGEST_INLINED = 200


@dataclass(frozen=True)
class Surroundings:
    """What a search takes from the one around it."""

    source: Clause | None = None
    period: Period = ALL_TIME
    outer: Relation | None = None
    """Supplies the fields that a correlated subsearch lacks."""
    shift: Span | None = None
    """Read the events of this long before, as if they were current."""


@dataclass(frozen=True)
class Summary:
    """The columns that `stats` or `timechart` has just made."""

    keys: tuple[str, ...]
    measures: tuple[str, ...]
    additive: frozenset[str]
    """The measures that are zero for a group with no rows."""
    redo: Callable[[Relation], Relation]
    """Summarises other rows into the same groups."""


@dataclass(frozen=True)
class Relation:
    job: Job
    source: str
    """What follows FROM."""
    values: Mapping[str, Value]
    """All that can be named: the shown fields, members of objects, and hidden fields."""
    shown: tuple[str, ...]
    steps: tuple[Step, ...] = ()
    where: tuple[Value, ...] = ()
    group_by: tuple[str, ...] | None = None
    order: tuple[Key, ...] = ()
    limit: int | None = None
    offset: int = 0
    sealed: bool = False
    """A value is a window function, random or long, so expressions must not repeat its SQL."""
    star: tuple[str, ...] = ()
    """The fields that `*` gives, while the source is a table."""
    search_fields: tuple[str, ...] = ()
    """Where the head looks for words."""
    sorted: bool = False
    """The order was asked for; it is not merely that of arrival."""
    events: bool = True
    time_name: str = TIME
    """The field that `_time` stands for."""
    aliases: tuple[str, ...] = ()
    """Names that may qualify a field."""
    open_ended: bool = False
    """Some fields were found in the data, so one that is absent is null rather than a mistake."""
    period: Period = ALL_TIME
    """No event lies outside it."""
    keys: tuple[str, ...] = ()
    """What the rows were last grouped by."""
    summary: Summary | None = None
    surroundings: Surroundings = Surroundings()

    @property
    def context(self) -> SearchContext:
        return self.job.context

    @property
    def time(self) -> Value:
        if TIME not in self.values:
            raise MistakeError(
                "these rows have no time field; set `time` in the table's configuration, "
                "or make one with `eval _time = ...`"
            )
        return self.values[TIME]

    def members(self, name: str) -> dict[str, Value]:
        """The hidden values below an object, by the rest of their names: `.a`, `.a.b`."""
        if name not in self.values or not self.values[name].type.members:
            return {}
        return {
            other[len(name) :]: value
            for other, value in self.values.items()
            if other.startswith(f"{name}.") and other not in self.shown
        }

    def leaves(self) -> list[str]:
        """The shown fields, with each object's members in its place."""
        names = (name + rest for name in self.shown for rest in ("", *self.members(name)))
        return [name for name in names if not self.members(name)]

    def reusable(self) -> Relation:
        """The same rows, with values that an expression may use."""
        return self.nested() if self.sealed or self.group_by is not None else self

    def plain(self) -> Relation:
        """The same rows, ready to be filtered, grouped or looked at through a window."""
        return self.nested() if self.limit is not None else self.reusable()

    def nested(self) -> Relation:
        """The same rows, read from a step."""
        aliases: dict[str, str] = {}
        taken: set[str] = set()
        for name in dict.fromkeys((*self.shown, *self.values)):
            if (sql := self.values[name].sql) not in aliases:
                # SQL does not tell names apart by case.
                alias = self.job.fresh("field") if name.lower() in taken else identifier(name)
                aliases[sql] = alias
                taken.add(name.lower())
        for key in self.order:
            aliases[key.sql] = aliases.get(key.sql) or self.job.fresh("order")
        order = tuple(key.on(aliases[key.sql]) for key in self.order)
        cut = order if self.limit is not None else ()
        branch = Branch(list(aliases.items()), self.rest(cut), frozenset(key.sql for key in cut))
        step = Step(self.job.fresh("step"), (branch,))
        values = {n: Value(aliases[v.sql], v.type, kind=v.kind) for n, v in self.values.items()}
        return self.reading(step, values=values, order=order)

    def reading(self, step: Step, values: Mapping[str, Value], order: tuple[Key, ...]) -> Relation:
        return replace(
            self,
            source=step.name,
            steps=(*self.steps, step),
            values=values,
            order=order,
            where=(),
            group_by=None,
            limit=None,
            offset=0,
            sealed=False,
            star=(),
        )

    def qualified(self) -> Relation:
        """Nested, with every value naming its step, so that other rows can stand beside it."""
        inner = self.nested()
        values = {n: replace(v, sql=f"{inner.source}.{v.sql}") for n, v in inner.values.items()}
        order = tuple(key.on(f"{inner.source}.{key.sql}") for key in inner.order)
        return replace(inner, values=values, order=order)

    def needing(self, *others: Relation) -> Relation:
        """With the steps of the others too."""
        steps = {step.name: step for relation in (*others, self) for step in relation.steps}
        return replace(self, steps=tuple(steps.values()))

    def filtered(self, *conditions: Value) -> Relation:
        """Call it on a plain relation."""
        return replace(self, where=(*self.where, *conditions))

    def assign(self, assigned: Mapping[str, Value], *, windowed: bool = False) -> Relation:
        """Add or overwrite fields."""
        relation = self.without_members_of(assigned)
        values = {**relation.values, **assigned}
        if self.time_name in assigned and assigned[self.time_name].type == TIMESTAMP:
            values[TIME] = assigned[self.time_name]
        already = set(relation.shown)
        shown = relation.shown + tuple(name for name in assigned if name not in already)
        heavy = any(len(v.sql) > _LONGEST_INLINED or "rand" in v.sql for v in assigned.values())
        return replace(
            relation, values=values, shown=shown, sealed=self.sealed or windowed or heavy
        )

    def taking(self, other: Relation, names: Mapping[str, str]) -> Relation:
        """With fields of the rows beside these, each under a new name, and their members."""
        taken = self.assign({new: other.values[old] for old, new in names.items()})
        members = {
            new + rest: value
            for old, new in names.items()
            for rest, value in other.members(old).items()
        }
        return replace(taken, values={**members, **taken.values})

    def timed_by(self, name: str) -> Relation:
        """Let `_time` stand for this field, if there is one."""
        if name not in self.values:
            return self
        return replace(self, time_name=name, values={TIME: self.values[name], **self.values})

    def working(self, *computed: Value) -> tuple[Relation, list[str]]:
        """Compute hidden values, which may be window functions, in a step. Gives their names."""
        named = {self.job.fresh("value"): value for value in computed}
        return replace(self, values={**self.values, **named}).nested(), list(named)

    def without_members_of(self, names: Iterable[str]) -> Relation:
        stale = {name + rest for name in names for rest in self.members(name)}
        if not stale:
            return self
        return replace(self, values={n: v for n, v in self.values.items() if n not in stale})

    def without(self, names: Iterable[str]) -> Relation:
        """An object that loses a member is replaced by the members that remain."""
        names = set(names)
        relation = self.without_members_of(names)
        values = {n: v for n, v in relation.values.items() if n not in names}
        broken = {n for n in values if any(n + rest in names for rest in self.members(n))}
        shown = tuple(name for name in self.shown if name in values)
        return replace(relation, values=values, shown=shown).dissolved(broken)

    def dissolved(self, objects: set[str]) -> Relation:
        """Show the leaves of these objects in their place."""
        if not objects:
            return self
        shown: list[str] = []
        for name in self.shown:
            members = self.members(name) if name in objects else {}
            shown += [name + rest for rest, value in members.items() if not value.type.members]
            shown += [name] * (name not in objects)
        values = {n: v for n, v in self.values.items() if n not in objects}
        return replace(self, values=values, shown=tuple(shown))

    def grouped(self, keys: Mapping[str, Value], measures: Mapping[str, Value]) -> Relation:
        """One row for each group, in the order of the keys. Call it on a plain relation."""
        keys = {name: _not_a_position(value) for name, value in keys.items()}
        return replace(
            self,
            values={**keys, **measures},
            shown=tuple({**keys, **measures}),
            group_by=tuple(dict.fromkeys(value.sql for value in keys.values())),
            order=tuple(Key(value.sql, nulls_first=True) for value in keys.values()),
            keys=tuple(keys),
            star=(),
            sorted=True,
            events=False,
            time_name=TIME,
            aliases=(),
            open_ended=False,
        )

    def ordered(self, keys: Iterable[Key]) -> Relation:
        """A stable sort. Call it on a relation with no limit."""
        order: dict[str, Key] = {}
        for key in (*keys, *self.order):
            order.setdefault(key.sql, key)
        return replace(self, order=tuple(order.values()), sorted=True)

    def flipped(self) -> Relation:
        return replace(self, order=tuple(key.flipped() for key in self.order))

    def first_of_each(self, names: Sequence[str], count: int) -> Relation:
        """The first rows among those that agree on these values."""
        relation = self.plain()
        over = relation.over(relation.values[name] for name in names)
        relation, [rank] = relation.working(Value(f"row_number() {over}", INTEGER))
        return relation.filtered(condition(f"{relation.values[rank]} <= {count}"))

    def unlimited(self) -> Relation:
        return self if self.limit is None else self.nested()

    def limited(self, count: int, offset: int = 0) -> Relation:
        return replace(self.unlimited(), limit=count, offset=offset)

    def over(self, partition: Iterable[Value] = (), frame: str = "", ordered: bool = True) -> str:
        """A window in the order of the rows."""
        partition_by = clause("PARTITION BY", (_not_a_position(value).sql for value in partition))
        order_by = clause("ORDER BY", self.order if ordered else ())
        return f"OVER ({f'{partition_by}{order_by} {frame}'.strip()})"

    def numbered(self) -> Relation:
        """A plain relation ordered by one key: the number of the row, from 1."""
        relation = self.plain()
        relation, [name] = relation.working(Value(f"row_number() {relation.over()}", INTEGER))
        return replace(relation, order=(Key(relation.values[name].sql),))

    def sequenced(self) -> Relation:
        """A plain relation ordered by one ascending key, which is never null."""
        only_key = len(self.order) == 1 and self.order[0] == Key(self.order[0].sql)
        return self.plain() if only_key else self.numbered()

    def rest(self, order: Sequence[Key] = ()) -> str:
        return "".join((
            f" FROM {self.source}" if self.source else "",
            f" WHERE {all_of(self.where).sql}" if self.where else "",
            clause("GROUP BY", self.group_by or ()),
            clause("ORDER BY", order),
            f" OFFSET {self.offset}" if self.offset else "",
            f" LIMIT {self.limit}" if self.limit is not None else "",
        ))  # fmt: skip

    def select(self, *, ordered: bool = True) -> str:
        """One SELECT, which may read from the steps."""
        if not self.shown:
            raise MistakeError("no field is left to show")
        outputs = [(self.values[name].sql, identifier(name)) for name in self.shown]
        alias_of = dict(reversed(outputs))
        order = self.order if ordered or self.limit is not None else ()
        starred = len(self.star)
        if starred and outputs[:starred] == [(identifier(name),) * 2 for name in self.star]:
            outputs[:starred] = [("*", "*")]
        keys = [key.on(alias_of.get(key.sql, key.sql)) for key in order]
        return f"SELECT {select_list(outputs)}{self.rest(keys)}"

    def sql(self, *, ordered: bool = True) -> str:
        """A whole statement."""
        # In ORDER BY, an output's alias would hide the input field of the same name.
        outputs = {self.values[name].sql: identifier(name) for name in self.shown}
        computed = (n for n in self.shown if self.values[n].sql != identifier(n))
        aliases = {identifier(name).lower().strip('"') for name in computed}
        inputs = " ".join(key.sql for key in self.order if key.sql not in outputs)
        hidden = aliases and aliases & {name.strip('"') for name in names_in(inputs.lower())}
        relation = self.nested() if hidden else self
        return with_steps(relation.steps, relation.select(ordered=ordered))

    def fetch(self) -> pa.Table:
        """Run it now, for a command whose SQL depends on the data."""
        outer, sql = self.surroundings.outer, self.sql()
        if outer and outer.source in names_in(sql):
            raise MistakeError("this command cannot follow a use of the outer search's fields")
        return self.context.fetch(parsed(sql))

    def fetch_row(self, *aggregates: Value) -> list[Any]:
        """Call it on a plain relation."""
        row = self.grouped({}, {f"_{place}": value for place, value in enumerate(aggregates)})
        return [column[0].as_py() for column in row.fetch().columns]


def _not_a_position(value: Value) -> Value:
    """A bare number in GROUP BY or ORDER BY would mean the column at that place."""
    if value.constant is None and value.type != NULL:
        return value
    return Value(f"CAST({value.sql} AS {value.type.sql})", value.type)


def as_double(value: Value) -> Value:
    return Value(f"TRY_CAST({value.sql} AS DOUBLE)", DOUBLE)


def sort_keys(value: Value, descending: bool = False) -> list[Key]:
    """Ascending, nulls come first. In text that may hold numbers, those come next, by value."""
    keys = [Key(_not_a_position(value).sql, nulls_first=True)]
    if value.type == IP:
        keys = [Key(f"TRY_CAST({value.sql} AS IPADDRESS)", nulls_first=True)]
    elif value.kind is Kind.DRIFTED and value.type.element is None:
        keys[:0] = [Key(f"{value} IS NOT NULL"), Key(as_double(value).sql, nulls_first=False)]
    return [key.flipped() for key in keys] if descending else keys
