"""The explorer's answers as the search page draws them. Values are text, so none is rounded."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa

from opsql.interfaces.formats.cells import as_text, is_number
from opsql.interfaces.highlighting import highlighter
from opsql.interfaces.series import series_of
from opsql.interfaces.server.explore.events import events_of, leaves, nanoseconds
from opsql.interfaces.server.explore.explorer import PATTERN_SAMPLE, Explorer
from opsql.schema import POSITION, TIME

Json = dict[str, Any]

MAX_TABLE_ROWS = 10_000
_TOP_VALUES = 5


def shown_events(rows: pa.Table, explorer: Explorer) -> list[Json]:
    """A field with a match is also in `marked`, cut into pieces that match by turns."""
    translation = explorer.translation
    found = highlighter(translation.phrases if translation else ())
    shown = []
    for event in events_of(rows):
        place = {"time_ns": event.time_ns, "position": event.position}
        pieces = {name: found.split(text) for name, text in event.fields.items()} if found else {}
        shown.append(
            {
                "place": {key: str(number) for key, number in place.items() if number is not None},
                "level": event.level,
                "message_field": event.message_field,
                "fields": event.fields,
                "marked": {name: cut for name, cut in pieces.items() if len(cut) > 1},
            }
        )
    return shown


def _table(rows: pa.Table) -> Json:
    columns = [{"name": field.name, "is_number": is_number(field.type)} for field in rows.schema]
    cells = (as_text(column.combine_chunks()).to_pylist() for column in rows.columns)
    return {"columns": columns, "rows": list(zip(*cells, strict=True))}


def answer(explorer: Explorer) -> Json:
    if explorer.has_events:
        rows, has_more = explorer.events()
        return {
            "events": shown_events(rows, explorer),
            "has_more": has_more,
            "period": explorer.given_period,
            "fields": [name for name in leaves(rows).column_names if name not in (TIME, POSITION)],
        }
    rows = explorer.rows(MAX_TABLE_ROWS)
    if len(rows) > MAX_TABLE_ROWS:
        explorer.warn(f"only the first {MAX_TABLE_ROWS:,} rows are shown; export has all")

    rows = rows[:MAX_TABLE_ROWS]
    series = [
        {
            "name": found.title,
            "times": [(time or 0) // 10**6 for time in nanoseconds(found.times)],
            "values": found.values.to_pylist(),
        }
        for found in series_of(rows, explorer.keys)
    ]
    return {"table": _table(rows), "series": series, "keys": explorer.keys}


def volume(explorer: Explorer) -> Json:
    counts, width_ms, period = explorer.volume()
    times = [(time or 0) // 10**6 for time in nanoseconds(counts["time"])]
    bars = zip(times, counts["level"].to_pylist(), counts["count"].to_pylist(), strict=True)
    ends = [end and end.timestamp() * 1000 for end in period]
    return {"bars": list(bars), "width_ms": width_ms, "period": ends}


def context(explorer: Explorer) -> Json:
    before, after = (shown_events(rows, explorer) for rows in explorer.context())
    return {"events": after[::-1] + before}


VIEWS: dict[str, Callable[[Explorer], Json]] = {
    "answer": answer,
    "volume": volume,
    "context": context,
    "facets": lambda explorer: {"facets": explorer.facets(_TOP_VALUES).to_pylist()},
    "patterns": lambda explorer: {
        "patterns": explorer.patterns().to_pylist(),
        "of": PATTERN_SAMPLE,
    },
    "plan": lambda explorer: {"plan": explorer.explanation()},
}
