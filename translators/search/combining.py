"""Two ways to make one relation of several: stacked, and side by side."""

from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter

from opsql.schema import POSITION, TIME, Kind
from opsql.translators.search.conversions import common_type, convert, unify
from opsql.translators.search.nodes import MistakeError
from opsql.translators.search.relation import Relation
from opsql.translators.search.select import Branch, Key, Step
from opsql.translators.search.values import NULL, STRING, Value, identifier, literal

_MOST_KEYS = 8


def stack(parts: Sequence[Relation]) -> Relation:
    """All the rows of each part in turn. Fields are matched by name, and null where absent."""
    if len(parts) == 1:
        return parts[0]
    parts = list(map(_as_branch, _with_like_objects(parts)))
    job, absent = parts[0].job, literal(None)
    part_number = job.fresh("part")
    columns = {part_number: [str(number) for number in range(len(parts))]}
    values, taken = {}, set()
    shown = dict.fromkeys(name for part in parts for name in part.shown)
    # Positions in different tables cannot be told apart.
    hidden = (name for part in parts for name in part.values if name != POSITION)
    for name in shown | dict.fromkeys(hidden):
        given = [part.values.get(name, absent) for part in parts]
        try:
            wanted = common_type(value.type for value in given)
        except MistakeError as mistake:
            raise MistakeError(f"field '{name}': {mistake.reason}") from None
        alias = job.fresh("field") if name.lower() in taken else identifier(name)
        taken.add(name.lower())
        columns[alias] = [
            convert(v, wanted, job.context).sql if v.type != NULL else v.sql for v in given
        ]
        mixed = wanted == STRING and any(value.type not in (STRING, NULL) for value in given)
        kind = next((v.kind for v in given if v.kind is not Kind.UNDECLARED), Kind.UNDECLARED)
        values[name] = Value(alias, wanted, kind=Kind.DRIFTED if mixed else kind)
    order = [Key(part_number)]
    for key, sqls in _order_columns(parts):
        order.append(key.on(job.fresh("order")))
        columns[order[-1].sql] = sqls
    branches = tuple(
        Branch([(sqls[number], alias) for alias, sqls in columns.items()], part.rest())
        for number, part in enumerate(parts)
    )
    stacked = parts[0].needing(*parts).reading(Step(job.fresh("step"), branches), values, (*order,))
    return replace(
        stacked,
        shown=tuple(shown),
        events=all(part.events for part in parts),
        sorted=any(part.sorted for part in parts),
        time_name=parts[0].time_name if len({part.time_name for part in parts}) == 1 else TIME,
        aliases=(),
        open_ended=any(part.open_ended for part in parts),
    )


def _as_branch(part: Relation) -> Relation:
    if len(part.order) > _MOST_KEYS:
        return part.numbered()
    # A total is nested, or else a branch that needs none of its columns would not be one row.
    return part.nested() if part.group_by == () else part.unlimited()


def _order_columns(parts: Sequence[Relation]) -> list[tuple[Key, list[str]]]:
    """Each key, with its SQL in each part. Keys that are surely of one type share a column."""
    columns: dict[tuple[int, Key, str], list[str]] = {}
    for number, part in enumerate(parts):
        for place, key in enumerate(part.order):
            identity = place, key, "" if key.sql == POSITION else part.source
            columns.setdefault(identity, ["NULL"] * len(parts))[number] = key.sql
    return [(identity[1], columns[identity]) for identity in sorted(columns, key=itemgetter(0))]


def _with_like_objects(parts: Sequence[Relation]) -> list[Relation]:
    """An object whose members differ between the parts gives way to those members."""
    objects = {name for part in parts for name, v in part.values.items() if v.type.members}
    unlike = {n for n in objects if len({p.values[n].type for p in parts if n in p.values}) > 1}
    return [part.dissolved({n for n in unlike if part.members(n)}) for part in parts]


def join(left: Relation, right: Relation, kind: str, on: Value | None) -> Relation:
    """Both are qualified. The result shows the left's fields; the caller adds the right's."""
    source = f"{left.source} {kind} JOIN {right.source}" + (f" ON {on.sql}" if on else "")
    return replace(
        left.needing(right), source=source, order=left.order and left.order + right.order
    )


def first_present(relation: Relation, preferred: Value, other: Value) -> Value:
    first, second = unify([preferred, other], relation.context)
    return Value(f"coalesce({first.sql}, {second.sql})", first.type, kind=preferred.kind)
