"""Adds fields by looking events up in a dict or a table."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from opsql.engine.pipeline import addresses, values
from opsql.engine.pipeline.arguments import Aliases, Table, Texts
from opsql.engine.pipeline.calls import per_distinct
from opsql.engine.pipeline.columns import Column
from opsql.engine.pipeline.events import Events, Mode, Step
from opsql.engine.pipeline.functions.conditions import searcher
from opsql.engine.pipeline.values import Constant, Rows
from opsql.engine.pipeline.words import statement
from opsql.errors import DataError, ProgrammingError

_ANYTHING = "*"
_NOT_FOUND, _NO_KEY = -1, -2

_Outputs = Sequence[tuple[str, Sequence[Any]]]
"""Each new field, with its value for each row of the lookup data."""


def _step(find: Callable[[Events], Rows], outputs: _Outputs, missing: Any, mode: Mode) -> Step:
    """`find` gives each event its row of the lookup data, or one of the two negative marks."""
    columns = []
    for name, cells in outputs:
        column = Column.of(values.pack(list(cells), np.arange(len(cells))), len(cells))
        columns.append((name, column))

    def step(events: Events) -> None:
        places = find(events)
        for name, column in columns:
            found = column.placed(places)
            if missing is not None:
                default = Column.of(Constant(missing), len(events))
                found = found.over(default.without(places != _NOT_FOUND))
            events.write(name, found, mode)
        events.count_unmatched(places >= 0)

    return step


def _places(look_up: Callable[..., int], events: Events, fields: Sequence[str]) -> Rows:
    coded = per_distinct(look_up, [events.text(field) for field in fields], events)
    return np.array(coded.distinct, np.int64)[coded.codes]


def _outputs(table: Table, outs: Sequence[tuple[str, str]]) -> _Outputs:
    return [(name, table.column(column)) for column, name in outs]


@statement
def e_dict_map(
    data: dict[Any, Any],
    field: Texts,
    output_field: str,
    case_insensitive: bool = True,
    missing: Any = None,
    mode: Mode = "overwrite",
) -> Step:
    exact = {values.to_text(key): place for place, key in enumerate(data)}
    folded = {key.lower(): place for key, place in reversed(exact.items()) if case_insensitive}

    def look_up(*keys: str | None) -> int:
        present = [key for key in keys if key is not None]
        for key in present:
            if (place := exact.get(key, folded.get(key.lower()))) is not None:
                return place
        return exact.get(_ANYTHING, _NOT_FOUND) if present else _NO_KEY

    outputs = [(output_field, list(data.values()))]
    return _step(lambda events: _places(look_up, events, field), outputs, missing, mode)


@statement
def e_table_map(
    data: Table,
    field: Aliases,
    output_fields: Aliases,
    missing: Any = None,
    mode: Mode = "fill-auto",
) -> Step:
    def folded(key: Sequence[Any]) -> Sequence[str]:
        return [part.lower() for part in key] if data.ignores_case else key

    # One index for each set of columns that some row fills with anything but a star.
    indexes: dict[tuple[bool, ...], dict[tuple[str, ...], int]] = defaultdict(dict)
    for place, key in enumerate(zip(*(data.column(column) for _, column in field), strict=True)):
        if None not in key:
            fixed = tuple(part != _ANYTHING for part in key)
            indexes[fixed].setdefault(tuple(compress(folded(key), fixed)), place)

    def look_up(*key: str | None) -> int:
        if None in key:
            return _NO_KEY
        parts = folded(key)
        hits = (index.get(tuple(compress(parts, fixed))) for fixed, index in indexes.items())
        return min((place for place in hits if place is not None), default=_NOT_FOUND)

    names, outputs = [name for name, _ in field], _outputs(data, output_fields)
    return _step(lambda events: _places(look_up, events, names), outputs, missing, mode)


@statement
def e_cidr_map(
    data: Table,
    field: str,
    network_column: str,
    output_fields: Aliases,
    missing: Any = None,
    mode: Mode = "fill-auto",
) -> Step:
    try:
        networks = addresses.Networks(data.column(network_column))
    except DataError as error:
        raise ProgrammingError(f"column '{network_column}': {error}") from None

    def find(events: Events) -> Rows:
        text = events.text(field)
        return np.where(values.is_none(text, len(text)), _NO_KEY, networks.narrowest(text))

    return _step(find, _outputs(data, output_fields), missing, mode)


def _search_step(
    queries: Sequence[str | None], outputs: _Outputs, joiner: str | None, missing: Any, mode: Mode
) -> Step:
    """With a `joiner`, the values of all queries that hold are joined."""
    tests = {place: searcher(query) for place, query in enumerate(queries) if query}

    def first(events: Events) -> Rows:
        places = np.full(len(events), _NOT_FOUND)
        for place, test in reversed(tests.items()):
            places[test(events)] = place
        return places

    if joiner is None:
        return _step(first, outputs, missing, mode)

    def step(events: Events) -> None:
        hits = {place: test(events) for place, test in tests.items()}
        matched = np.any([np.zeros(len(events), bool), *hits.values()], axis=0)
        for name, cells in outputs if hits else ():
            texts = values.texts(cells)
            parts = [
                pl.when(pl.Series(hit)).then(pl.lit(texts[p], pl.String)) for p, hit in hits.items()
            ]
            joined = pl.select(pl.concat_str(parts, separator=joiner, ignore_nulls=True))
            found = Column(joined.to_series()).without(~matched)
            events.write(name, found.over(Column.of(Constant(missing), len(events))), mode)
        events.count_unmatched(matched)

    return step


@statement
def e_search_dict_map(
    data: dict[str, Any],
    output_field: str,
    multi_match: bool = False,
    multi_join: str = " ",
    missing: Any = None,
    mode: Mode = "overwrite",
) -> Step:
    queries, outputs = list(map(values.to_text, data)), [(output_field, list(data.values()))]
    return _search_step(queries, outputs, multi_join if multi_match else None, missing, mode)


@statement
def e_search_table_map(
    data: Table,
    query_column: str,
    output_fields: Aliases,
    multi_match: bool = False,
    multi_join: str = " ",
    missing: Any = None,
    mode: Mode = "fill-auto",
) -> Step:
    joiner = multi_join if multi_match else None
    return _search_step(
        data.column(query_column), _outputs(data, output_fields), joiner, missing, mode
    )
