"""The explorer's answers as Grafana's data frames, by its data-plane contract."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_hexdigest

from opsql.errors import NotSupportedError, ProgrammingError
from opsql.interfaces.formats.cells import as_text, is_number
from opsql.interfaces.series import series_of, time_column
from opsql.interfaces.server.explore.events import (
    Event,
    events_of,
    leaves,
    message_field,
    nanoseconds,
)
from opsql.interfaces.server.explore.explorer import MAX_ROWS, Explorer

Json = dict[str, Any]
Field = tuple[Json, Sequence[Any]]
"""Its description and its values. Times are nanoseconds."""

MAX_SERIES = 1000
_FILTER_VALUES = 200
_GO_TYPES = {
    "time": "time.Time",
    "number": "float64",
    "string": "string",
    "boolean": "bool",
    "other": "json.RawMessage",
}
_COLOURS = {"critical": "purple", "error": "red", "warning": "yellow", "info": "green"}


def _field(name: str, kind: str, values: Sequence[Any], **more: Any) -> Field:
    about = {"frame": _GO_TYPES[kind], "nullable": kind == "number" or None in values}
    return {"name": name, "type": kind, "typeInfo": about, **more}, values


def _frame(fields: Sequence[Field], **meta: Any) -> Json:
    values, nanos = [], []
    for about, own in fields:
        is_time = about["type"] == "time"
        values.append([time and time // 10**6 for time in own] if is_time else own)
        nanos.append([(time or 0) % 10**6 for time in own] if is_time else None)
    data = {"values": values, **({"nanos": nanos} if any(map(any, filter(None, nanos))) else {})}
    return {"schema": {"meta": meta, "fields": [about for about, _ in fields]}, "data": data}


def _column(name: str, values: pa.ChunkedArray) -> Field:
    if time_column(pa.schema([(name, values.type)])) is not None:
        return _field(name, "time", nanoseconds(values))
    if pa.types.is_boolean(values.type):
        return _field(name, "boolean", values.to_pylist())
    # JavaScript would round a greater integer, which is more often an id than an amount.
    is_vast = pa.types.is_int64(values.type) and pc.any(pc.greater(pc.abs(values), 2**53)).as_py()
    if is_number(values.type) and not is_vast:
        return _field(name, "number", values.cast(pa.float64(), safe=False).to_pylist())
    return _field(name, "string", as_text(values.combine_chunks()).to_pylist())


def _all_rows(explorer: Explorer) -> pa.Table:
    if len(rows := explorer.rows()) > MAX_ROWS:
        raise ProgrammingError(f"the answer has over {MAX_ROWS:,} rows; summarise it, or limit it")
    return rows


def _as_table(rows: pa.Table) -> list[Json]:
    fields = list(map(_column, leaves(rows).column_names, leaves(rows).columns, strict=True))
    return [_frame(fields, preferredVisualisationType="table")]


def _as_series(rows: pa.Table, explorer: Explorer) -> list[Json]:
    if len(found := series_of(rows, explorer.keys)) > MAX_SERIES:
        raise ProgrammingError(f"the answer has over {MAX_SERIES:,} series; group by less")
    if len(rows) and not found:
        raise NotSupportedError("a time series needs a column of times and one of numbers")
    frames = []
    for name, labels, title, times, values in found:
        shown = {"labels": labels, "config": {"displayNameFromDS": title}}
        fields = [_column("time", times), _field(name, "number", values.to_pylist(), **shown)]
        frames.append(_frame(fields, type="timeseries-multi", typeVersion=[0, 1]))
    return frames or [_frame([], type="timeseries-multi", typeVersion=[0, 1])]


def _body(event: Event) -> str:
    if event.message_field:
        return event.fields[event.message_field]
    return " ".join(f"{name}={text}" for name, text in event.fields.items())


def _as_logs(events: list[Event], explorer: Explorer) -> list[Json]:
    events, ids = [event for event in events if event.time_ns is not None], []
    repeats: Counter[str] = Counter()
    for event in events:
        # An id opens with the row's place, which is how its context is asked for.
        content = xxh3_64_hexdigest(orjson.dumps(event.fields))
        key = f"{event.time_ns}_{'' if event.position is None else event.position}_{content}"
        ids.append(f"{key}_{repeats[key]}")
        repeats[key] += 1
    labels = [{n: text for n, text in e.fields.items() if n != e.message_field} for e in events]
    fields = [
        _field("timestamp", "time", [event.time_ns for event in events]),
        _field("body", "string", list(map(_body, events))),
        _field("severity", "string", [event.level for event in events]),
        _field("id", "string", ids),
        _field("labels", "other", labels),
    ]
    phrases = explorer.translation.phrases if explorer.translation else ()
    custom = {"searchWords": [p.text.strip("*") for p in phrases], "limit": explorer.question.limit}
    kind = {"type": "log-lines", "typeVersion": [0, 0], "preferredVisualisationType": "logs"}
    return [_frame(fields, **kind, custom=custom)]


def _events(explorer: Explorer) -> list[Event]:
    if explorer.has_events:
        return events_of(explorer.events().rows)
    rows = _all_rows(explorer)
    if (time := time_column(rows.schema)) is None:
        raise NotSupportedError("logs need a column of times")
    return events_of(rows, rows.column_names[time])


def automatic(explorer: Explorer) -> list[Json]:
    if explorer.has_events:
        return _as_logs(_events(explorer), explorer)
    rows = _all_rows(explorer)
    if (time := time_column(rows.schema)) is None:
        return _as_table(rows)
    if explorer.question.is_sql and message_field(rows.column_names):
        return _as_logs(events_of(rows, rows.column_names[time]), explorer)
    has_numbers = any(map(is_number, rows.schema.types))
    return _as_series(rows, explorer) if has_numbers else _as_table(rows)


def table(explorer: Explorer) -> list[Json]:
    return _as_table(explorer.events().rows if explorer.has_events else _all_rows(explorer))


def volume(explorer: Explorer) -> list[Json]:
    if not explorer.has_events:
        return []
    counts, width_ms, (start, end) = explorer.volume()
    ends = {"from": start and start.timestamp() * 1000, "to": end and end.timestamp() * 1000}
    custom = {"logsVolumeType": "FullRange", "absoluteRange": ends}
    frames = []
    for _, labels, level, times, values in series_of(counts):
        bars = {"drawStyle": "bars", "fillOpacity": 100, "stacking": {"mode": "normal"}}
        colour = {"mode": "fixed", "fixedColor": _COLOURS.get(level, "gray")}
        config = {"displayNameFromDS": level, "color": colour, "custom": bars}
        fields = [
            _field("time", "time", nanoseconds(times), config={"interval": width_ms}),
            _field("count", "number", values.to_pylist(), labels=labels, config=config),
        ]
        frames.append(_frame(fields, type="timeseries-multi", typeVersion=[0, 1], custom=custom))
    return frames


def _context(explorer: Explorer, side: int) -> list[Json]:
    events, place = events_of(explorer.context()[side]), explorer.question.place
    assert place is not None
    # Grafana draws the row itself.
    others = [
        event for event in events if place.position is None or event.position != place.position
    ]
    return _as_logs(others, explorer)


def annotations(explorer: Explorer) -> list[Json]:
    if not explorer.has_events:
        return _as_table(_all_rows(explorer))
    events = [event for event in _events(explorer) if event.time_ns is not None]
    times = _field("time", "time", [event.time_ns for event in events])
    return [_frame([times, _field("text", "string", list(map(_body, events)))])]


def _choices(texts: Sequence[str | None]) -> list[Json]:
    return [_frame([_field("text", "string", [t for t in dict.fromkeys(texts) if t is not None])])]


def variable(explorer: Explorer) -> list[Json]:
    """The first column, or after `stats count() by F` the first key."""
    rows = _all_rows(explorer)
    names = [n for n in rows.column_names if n in explorer.keys or n[0] != "_"] or rows.column_names
    chosen = next((name for name in names if name in explorer.keys), names[0])
    return _choices(as_text(rows[rows.column_names.index(chosen)].combine_chunks()).to_pylist())


def _keys(explorer: Explorer) -> list[Json]:
    return _choices([name for name in leaves(explorer.rows(0)).column_names if name[0] != "_"])


FRAMES: dict[str, Callable[[Explorer], list[Json]]] = {
    "auto": automatic,
    "logs": lambda explorer: _as_logs(_events(explorer), explorer),
    "timeseries": lambda explorer: _as_series(_all_rows(explorer), explorer),
    "table": table,
    "volume": volume,
    "before": lambda explorer: _context(explorer, 0),
    "after": lambda explorer: _context(explorer, 1),
    "annotations": annotations,
    "variable": variable,
    "keys": _keys,
    "values": lambda explorer: _choices(explorer.facets(_FILTER_VALUES)["value"].to_pylist()),
}
