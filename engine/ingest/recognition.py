"""Gives lines of well-known formats their time and fields, when there is no script."""

from collections.abc import Collection
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from opsql.connectors.files.dating import time_pattern, times_of
from opsql.connectors.files.json_lines import parse_json_texts
from opsql.connectors.files.lines import MESSAGE
from opsql.engine.ingest.routes import DEFAULT_TARGET, Route, Routed, unchanged
from opsql.schema import TIME, TIME_FIELD_NAMES
from opsql.storage.events import prepare_events
from opsql.types import as_text

UNDATED_NS = 1
"""Given as the time of arrival, it tells which events have no time of their own."""

_SAMPLE_LINES = 100
_SYSLOG_TIME = r"(?:[A-Z][a-z]{2} +\d\d? \d\d:\d\d:\d\d\S*|\d{4}-\d\d-\d\dT\S+)"
_OBJECT = r"(?s)\s*\{.*\}\s*$"
_LEVEL = r"(?i:trace|debug|info|notice|warn|warning|error|fatal|critical)\b"
_PAIR = r'[\w.@/-]+=(?:"(?:[^"\\]|\\.)*"|\S*)'


class Layout(NamedTuple):
    opening: str
    """A regex that tells its lines from those of other formats."""
    script: str
    adds_words: bool = False
    """Whether a field may hold a word that its line does not, such as a severity's name."""
    unless: str = "^$"


_LAYOUTS = (
    Layout(rf"<\d{{1,3}}>(?:1 |{_SYSLOG_TIME} )", "e_syslog()", adds_words=True),
    Layout(r"(?:\S+ +){0,5}CEF: ?\d\|", "e_syslog()\ne_cef()"),
    Layout(
        rf"{_SYSLOG_TIME} [A-Za-z\d][\w.:-]* [^ :\[]+(?:\[\d+\])?: ",
        "e_syslog()",
        unless=rf"{_SYSLOG_TIME} {_LEVEL}",
    ),
    Layout(r'\S+ \S+ \S+ \[[^\]]+\] ".*" \d{3} ', "e_access_log()"),
    Layout(r"[\d/]{10} [\d:]{8} \[[a-z]+\] \d+#|\[[A-Z]\w\w [^\]]+\] \[[\w:]+\] ", "e_error_log()"),
    Layout(r"[IWEF]\d{4} [\d:.]+ +\d+ \S+\] ", "e_klog()", adds_words=True),
    Layout(rf"{_PAIR} +{_PAIR}(?: |$)", "e_logfmt()"),
)


class Recognised(NamedTuple):
    """What a sample of lines was found to be."""

    layout: Layout | None = None
    time_pattern: str | None = None
    is_json: bool = False
    time_column: str | None = None

    def route(self, zone: str) -> Route:
        """The line stays in `message`, and one that does not fit is left as it is."""
        if self.is_json:
            return _with_json_fields
        return _compiled(self.layout.script, zone) if self.layout else self.time_only(zone)

    def time_only(self, zone: str) -> Route:
        pattern, column = self.time_pattern, self.time_column
        if column:
            return lambda events: unchanged(_timed_by(events, column, zone))
        return lambda events: unchanged(_dated(events, pattern, zone) if pattern else events)


def recognise(messages: pa.Array) -> Recognised:
    sample = messages[:_SAMPLE_LINES].drop_null()

    def count(opening: str) -> int:
        return int(pc.match_substring_regex(sample, f"^(?:{opening})").true_count)

    if 2 * count(_OBJECT) >= len(sample) > 0:
        return Recognised(is_json=True)
    fitting = (f for f in _LAYOUTS if 2 * (count(f.opening) - count(f.unless)) >= len(sample) > 0)
    return Recognised(next(fitting, None), time_pattern(sample))


def recognise_header(names: Collection[str]) -> Recognised:
    """People write `Timestamp` at the head of a column where a program writes `timestamp`."""
    if {TIME, *TIME_FIELD_NAMES}.isdisjoint(names):
        by_lower_case = {name.lower(): name for name in names}
        alike = (by_lower_case[name] for name in TIME_FIELD_NAMES if name in by_lower_case)
        return Recognised(time_column=next(alike, None))
    return Recognised()


@cache
def _compiled(script: str, zone: str) -> Route:
    from opsql.engine.pipeline import Pipeline

    return Pipeline(script, zone=zone).process


def _dated(events: pa.RecordBatch, pattern: str, zone: str) -> pa.RecordBatch:
    names = events.schema.names
    if MESSAGE in names and TIME not in names and pa.types.is_string(events[MESSAGE].type):
        events = events.append_column(TIME, times_of(events[MESSAGE], pattern, zone))
    return events


def _timed_by(events: pa.RecordBatch, column: str, zone: str) -> pa.RecordBatch:
    if column not in events.schema.names:
        return events
    # Through the store's own rule, which knows a duration from a time.
    named = pa.record_batch({column.lower(): events[column]})
    times = prepare_events(named, zone=zone, arrival_ns=UNDATED_NS)[TIME]
    return events.append_column(
        TIME, pc.if_else(pc.equal(times.view(pa.int64()), UNDATED_NS), None, times)
    )


def _with_json_fields(events: pa.RecordBatch) -> list[Routed]:
    """An object's fields take the place of its text, as they do in a file of JSON lines."""
    texts, first, routed = events[MESSAGE], 0, []
    is_object = pc.match_substring_regex(texts, f"^{_OBJECT}").fill_null(False)
    one_line = pc.replace_substring(pc.if_else(is_object, texts, "{}"), "\n", " ")
    for fields in parse_json_texts(one_line):
        rows = slice(first, first + fields.num_rows)
        first = rows.stop
        batch = events[rows].drop_columns(MESSAGE)
        message = pc.if_else(is_object[rows], None, texts[rows])
        for field, values in zip(fields.schema, fields.columns, strict=True):
            if field.name == MESSAGE:
                message = pc.coalesce(message, as_text(values))
            else:
                name = (
                    f"{MESSAGE}.{field.name}" if field.name in events.schema.names else field.name
                )
                batch = batch.append_column(field.with_name(name), values)
        batch = batch.append_column(MESSAGE, message)
        routed.append((DEFAULT_TARGET, batch, np.arange(rows.start, rows.stop)))
    return routed
