"""Sets, removes, renames and packs fields."""

from collections.abc import Callable, Sequence

import polars as pl

from opsql.engine.pipeline import moments, values
from opsql.engine.pipeline.arguments import pairs_of, shown
from opsql.engine.pipeline.calls import per_distinct
from opsql.engine.pipeline.columns import TIME_FIELD, Column
from opsql.engine.pipeline.events import TEMPORARY_PREFIX, Events, Expression, Mode, Step
from opsql.engine.pipeline.extraction import as_json_object, check_width, write_rows
from opsql.engine.pipeline.regexes import compile_regex
from opsql.engine.pipeline.values import Constant, Value
from opsql.engine.pipeline.words import statement
from opsql.errors import DataError, ProgrammingError


def name_test(patterns: Sequence[str], *, regex: bool = True) -> Callable[[str], bool]:
    if not regex:
        return frozenset(patterns).__contains__
    compiled = list(map(compile_regex, patterns))
    return lambda name: any(pattern.fullmatch(name) for pattern in compiled)


def _refuse_time(text: str) -> None:
    raise DataError(f"{TIME_FIELD} needs epoch seconds, not {shown(text)}; see dt_parsetimestamp")


def _as_event_time(value: Value, events: Events) -> Value:
    column = values.expand(value, len(events))
    if isinstance(column, pl.Series) and column.dtype in (moments.MOMENT, moments.SECONDS):
        return moments.epoch_seconds(column) if column.dtype == moments.MOMENT else column
    text = values.as_text(column, len(events))
    if len(odd := values.rows_where(~text.str.contains(r"^(-?[0-9]+(\.[0-9]+)?)?$"))):
        per_distinct(_refuse_time, [text], events, odd)
    return column


def _assign(events: Events, name: Value, value: Value, mode: Mode) -> None:
    if isinstance(name, Constant):
        if name.value not in (None, ""):
            field = values.to_text(name.value)
            events.write(
                field, _as_event_time(value, events) if field == TIME_FIELD else value, mode
            )
        return
    names = dict(values.group_rows(values.as_text(name, len(events)), len(events)))
    check_width(names, events)
    for field, rows in names.items():
        if field:
            some = values.take(value, rows)
            if field == TIME_FIELD:
                some = events.evaluate(lambda e, v=some: _as_event_time(v, e), rows)  # type: ignore[misc]
            write_rows(events, field, rows, some, mode)


@statement
def e_set(*pairs: Expression, mode: Mode = "overwrite") -> Step:
    assignments = pairs_of(pairs, "a name and a value")

    def step(events: Events) -> None:
        for name, value in assignments:
            _assign(events, name(events), value(events), mode)

    return step


def _some(patterns: Sequence[str]) -> Sequence[str]:
    if not patterns:
        raise ProgrammingError("at least one field is needed")
    return patterns


@statement
def e_drop_fields(*patterns: str, regex: bool = True) -> Step:
    is_wanted = name_test(_some(patterns), regex=regex)

    def step(events: Events) -> None:
        for name in events.select(is_wanted):
            del events.columns[name]

    return step


@statement
def e_keep_fields(*patterns: str, regex: bool = True) -> Step:
    is_wanted = name_test(_some(patterns), regex=regex)

    def step(events: Events) -> None:
        events.columns = {name: events.columns[name] for name in events.select(is_wanted)}

    return step


def _move(events: Events, old: str, new: str) -> None:
    column = events.columns.pop(old)
    taken = ~(events.find(new) or Column.absent(len(events))).is_absent()
    if (staying := column.without(~taken)).absent_rows < len(events):
        events.columns[old] = staying
    events.write(new, column.without(taken))


@statement
def e_rename(*pairs: str, regex: bool = True) -> Step:
    named = pairs_of(pairs, "an old and a new name")
    moves = [(name_test([old], regex=regex), new) for old, new in named]

    def step(events: Events) -> None:
        for is_wanted, new in moves:
            for old in events.select(is_wanted):
                if old != new:
                    _move(events, old, new)

    return step


@statement
def e_pack_fields(
    output: str, include: str = ".*", exclude: str | None = None, drop_packed: bool = True
) -> Step:
    is_included, is_excluded = name_test([include]), name_test([exclude] if exclude else [])

    def step(events: Events) -> None:
        events.select(is_excluded)  # Takes excluded members out of their objects.
        # Temporary fields are never stored, so they must not get there inside another.
        names = [
            name
            for name in events.select(is_included)
            if not is_excluded(name) and not name.startswith(TEMPORARY_PREFIX)
        ]
        packed = as_json_object({name: events.columns[name].text for name in names}, len(events))
        for name in names if drop_packed else ():
            del events.columns[name]
        events.write(output, packed)

    return step
