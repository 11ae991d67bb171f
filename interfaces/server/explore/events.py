"""Rows as events: each with its time, level and message, and every other value as text."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from opsql.interfaces.formats.cells import as_text
from opsql.schema import MESSAGE_FIELD_NAMES, NANOSECONDS_IN, POSITION, TIME

_LEVEL_FIELDS = ("level", "log.level", "severity", "severity_text", "loglevel", "levelname", "lvl")
_SPELLINGS = {
    "critical": "critical crit fatal emerg emergency alert panic",
    "error": "error err severe e",
    "warning": "warning warn w",
    "info": "info information informational notice i",
    "debug": "debug dbg fine d",
    "trace": "trace finer finest",
}
"""By the names that Grafana has colours for."""
_LEVELS = {word: level for level, words in _SPELLINGS.items() for word in words.split()}


class Event(NamedTuple):
    time_ns: int | None
    position: int | None
    level: str
    message_field: str | None
    fields: dict[str, str]


def level_field(names: Collection[str]) -> str | None:
    return next((name for name in _LEVEL_FIELDS if name in names), None)


def message_field(names: Collection[str]) -> str | None:
    found = (name for name in MESSAGE_FIELD_NAMES if name in names)
    return min(found, key=lambda name: (name[0] != "m", name), default=None)


def usual_levels(written: pa.ChunkedArray) -> pa.Array:
    places = pc.index_in(pc.utf8_lower(as_text(written.combine_chunks())), pa.array(_LEVELS))
    return pa.array(_LEVELS.values()).take(places).fill_null("unknown")


def nanoseconds(times: pa.ChunkedArray) -> list[int | None]:
    if not pa.types.is_timestamp(times.type):
        times = times.cast(pa.timestamp("us"))
    scale = NANOSECONDS_IN[times.type.unit]
    return [ticks and ticks * scale for ticks in times.cast(pa.int64()).to_pylist()]


def leaves(rows: pa.Table) -> pa.Table:
    while any(map(pa.types.is_struct, rows.schema.types)):
        rows = rows.flatten()
    return rows


def events_of(rows: pa.Table, time_field: str = TIME) -> list[Event]:
    """For one page of rows."""
    flat = leaves(rows)
    columns = dict(zip(flat.column_names, flat.columns, strict=True))
    times = nanoseconds(columns[time_field])
    columns.pop(TIME, None)
    unknown: Sequence[Any] = [None] * len(rows)
    positions = columns.pop(POSITION).to_pylist() if POSITION in columns else unknown
    level = level_field(columns)
    levels = usual_levels(columns[level]).to_pylist() if level else ["unknown"] * len(rows)
    fields: list[dict[str, str]] = [{} for _ in times]
    for name, column in columns.items():
        if column.null_count < len(column):
            for own, text in zip(fields, as_text(column.combine_chunks()).to_pylist(), strict=True):
                if text is not None:
                    own[name] = text
    return list(
        map(Event, times, positions, levels, map(message_field, fields), fields, strict=True)
    )
