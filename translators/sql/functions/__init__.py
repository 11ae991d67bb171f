"""The function table. A row gives a function's types, its SQL for DuckDB and its documentation."""

from collections.abc import Iterable

from opsql.translators.sql.functions import (
    aggregates,
    arithmetic,
    arrays,
    binary,
    comparisons,
    conditions,
    formatting,
    json,
    maps,
    network,
    numbers,
    regexes,
    rows,
    strings,
    time_formats,
    times,
)
from opsql.translators.sql.signatures import Function

SCALAR_SECTIONS = {
    "Conditions": comparisons.ROWS + conditions.ROWS,
    "Numbers": arithmetic.ROWS + numbers.ROWS,
    "Text": strings.ROWS + formatting.ROWS,
    "Regular expressions and full-text search": regexes.ROWS,
    "Bytes": binary.ROWS,
    "Dates and times": times.ROWS + time_formats.ROWS,
    "JSON": json.ROWS,
    "URLs and IP addresses": network.ROWS,
    "Arrays": arrays.ROWS,
    "Maps and rows": maps.ROWS + rows.ROWS,
}
SECTIONS = SCALAR_SECTIONS | {
    "Aggregates": aggregates.ROWS,
    "Window functions": aggregates.WINDOW_ROWS,
}


def _by_name(*sections: Iterable[Function]) -> dict[str, list[Function]]:
    """A name's forms are tried in the order of their rows."""
    forms: dict[str, list[Function]] = {}
    for section in sections:
        for function in section:
            for name in function.names:
                forms.setdefault(name, []).append(function)
    return forms


SCALARS = _by_name(*SCALAR_SECTIONS.values())
AGGREGATES = _by_name(aggregates.ROWS)
WINDOW_FUNCTIONS = _by_name(aggregates.WINDOW_ROWS)
REFUSED: frozenset[str] = frozenset()
"""Trino's functions that have no row."""
