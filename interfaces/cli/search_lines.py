"""Writes events one to a line: the time, the message, and the other fields as name=value."""

from collections.abc import Sequence
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from opsql.engine.ingest.file_search import FILE
from opsql.interfaces.formats.cells import as_text, may_hold, printable, printable_column
from opsql.interfaces.highlighting import highlighter
from opsql.schema import MESSAGE_FIELD_NAMES, TIME, TIME_FIELD_NAMES
from opsql.strings import glued
from opsql.tokens import Phrase
from opsql.types import string_buffers

_DIM, _FILE_COLOUR, _PLAIN = "\x1b[2m", "\x1b[35m", "\x1b[0m"
_FOUND = "\x1b[1;31m"


class LineWriter:
    def __init__(self, phrases: Sequence[Phrase], zone: str, *, colour: bool) -> None:
        self._zone = zone
        self._colour = colour
        self._found = highlighter(phrases) if colour else None

    def render(self, events: pa.RecordBatch, *, bare: bool = False) -> memoryview:
        """If `bare`, each message is a whole line of a log, and is all that is shown of it."""
        columns = dict(zip(events.schema.names, events.columns, strict=True))
        times, files = columns.pop(TIME, None), columns.pop(FILE, None)
        message = _take_message(columns)
        bare = bare and message is not None
        parts = []
        if files is not None:
            parts.append(self._tinted(_FILE_COLOUR, glued(printable_column(as_text(files)), ":")))
        if times is not None and not bare:
            parts.append(self._tinted(_DIM, self._times(times)))
        if message is not None:
            parts.append(self._marked(_as_lines(message)))
        for name, values in () if bare else columns.items():
            if name in TIME_FIELD_NAMES and times is not None and values.type == times.type:
                values = pc.if_else(pc.equal(values, times), None, values)
            if values.null_count < len(values):
                parts.append(self._pair(name, values))
        # Arrow leaves out a row in which every part is null.
        present = reduce(pc.or_, map(pc.is_valid, parts), pa.repeat(False, events.num_rows))
        parts.append(pc.if_else(present, pa.scalar(None, pa.string()), ""))
        lines = pc.binary_join_element_wise(*parts, " ", null_handling="skip")
        return string_buffers(glued(lines, "\n"))[0].data

    def _times(self, times: pa.Array) -> pa.Array:
        if not pa.types.is_timestamp(times.type):
            return printable_column(as_text(times))
        # Without a zone, Arrow writes times several times faster.
        zone = None if self._zone == "UTC" else self._zone
        milliseconds = times.cast(pa.timestamp("ms", zone), safe=False)
        text = pc.utf8_replace_slice(milliseconds.cast(pa.string()), 10, 11, "T")
        return pc.utf8_replace_slice(text, -2, -2, ":") if zone else glued(text, "Z")

    def _pair(self, name: str, values: pa.Array) -> pa.Array:
        if pa.types.is_timestamp(values.type) and values.type.tz:
            values = values.cast(pa.timestamp(values.type.unit, self._zone))
        text = as_text(values)
        is_string = pa.types.is_string(values.type)
        if is_string and (may_hold(text, ' "=') or pc.equal(text, "").true_count):
            unclear = pc.match_substring_regex(text, '[ "=]|^$')
            if unclear.true_count:
                escaped = pc.replace_substring_regex(text, r'["\\]', r"\\\0")
                text = pc.if_else(unclear, glued('"', escaped, '"'), text)
        key = f"{printable(name)}="
        key = f"{_DIM}{key}{_PLAIN}" if self._colour else key
        return glued(key, self._marked(printable_column(text)))

    def _tinted(self, colour: str, text: pa.Array) -> pa.Array:
        return glued(colour, text, _PLAIN) if self._colour else text

    def _marked(self, text: pa.Array) -> pa.Array:
        if (found := self._found) is None:
            return text
        marked = (t and found.sub(rf"{_FOUND}\g<0>{_PLAIN}", t) for t in text.to_pylist())
        return pa.array(marked, pa.string())


def _take_message(columns: dict[str, pa.Array]) -> pa.Array | None:
    """Each event's first field of text, which is then null in `columns`."""
    message = None
    for name in sorted(
        columns.keys() & MESSAGE_FIELD_NAMES, key=lambda name: (name[0] != "m", name)
    ):
        if not pa.types.is_string((text := columns[name]).type):
            continue
        message = pa.nulls(len(text), text.type) if message is None else message
        columns[name] = pc.if_else(message.is_null(), None, text)
        message = pc.coalesce(message, text)
    return message


def _as_lines(messages: pa.Array) -> pa.Array:
    """Tabs and line breaks stay. Later lines are indented, so that none can pass for an event."""
    if not may_hold(messages, "\r\n\t"):
        return printable_column(messages)
    messages = pc.replace_substring_regex(pc.ascii_rtrim(messages, "\r\n"), "\n([^ \t])", "\n  \\1")
    return _printable_between(messages, "\n\t")


def _printable_between(text: pa.Array, separators: str) -> pa.Array:
    if not separators or not may_hold(text, separators):
        return printable_column(text)
    pieces = pc.split_pattern(text.fill_null(""), separators[0])
    inner = _printable_between(pieces.flatten(), separators[1:])
    joined = pc.binary_join(pa.ListArray.from_arrays(pieces.offsets, inner), separators[0])
    return pc.if_else(text.is_valid(), joined, None)
