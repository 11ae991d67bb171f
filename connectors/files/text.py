"""Files of lines: JSON objects, plain text, or both."""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from opsql.connectors.files import traces
from opsql.connectors.files.blocks import Data, Offsets
from opsql.connectors.files.json_lines import (
    OPENS_OBJECT,
    any_opens_object,
    holds_only_objects,
    parse_json_lines,
    parse_json_texts,
)
from opsql.connectors.files.lines import MESSAGE, after_byte_order_mark, line_starts, split_lines

# An event of several lines may be cut once it is this long.
_LONGEST_JOINED_BYTES = 2**20
_FIRST_LOOK_BYTES = 2**14


class Lines:
    """Each line that is not blank is an event."""

    def __init__(self, head: bytes) -> None:
        self.first = after_byte_order_mark(head)

    def cut(self, data: Data, *, idle: bool = False) -> int:
        return data.rfind(b"\n") + 1

    def starts(self, data: Data) -> Offsets:
        return line_starts(data)

    def parse(self, data: Data) -> Iterator[pa.RecordBatch]:
        return parse_json_lines(data)


class JoinedLines(Lines):
    """Events may have several lines, so only the start of the next shows that one is whole."""

    def cut(self, data: Data, *, idle: bool = False) -> int:
        end = super().cut(data)
        if idle:
            return end
        for window in (_FIRST_LOOK_BYTES, _LONGEST_JOINED_BYTES):
            begin = data.rfind(b"\n", 0, max(end - window, 0)) + 1
            starts = self.starts(data[begin:end])
            if len(starts) > 1:
                return begin + int(starts[-1])
            if not begin:
                return int(starts[0]) if len(starts) else end
        return end


class LinesWithTraces(JoinedLines):
    """A stack trace belongs to the line of text before it."""

    def cut(self, data: Data, *, idle: bool = False) -> int:
        end = data.rfind(b"\n") + 1
        last_line = data.rfind(b"\n", 0, max(end - 1, 0)) + 1
        return end if OPENS_OBJECT.match(data, last_line, end) else super().cut(data, idle=idle)

    def starts(self, data: Data) -> Offsets:
        return line_starts(data)[traces.opens_event(split_lines(data))]

    def parse(self, data: Data) -> Iterator[pa.RecordBatch]:
        batches = parse_json_lines(data) if OPENS_OBJECT.match(data) else None
        first = list(islice(batches or (), 2))
        if len(first) == 1 and holds_only_objects(first[0]):
            return iter(first)
        lines = split_lines(data)
        opens = traces.opens_event(lines)
        if opens.all() and batches:
            return chain(first, batches)
        edges = np.append(np.flatnonzero(opens), len(lines))
        if not any_opens_object(lines):
            return iter([pa.record_batch({MESSAGE: _joined(lines, edges)})])
        if opens.all():
            return parse_json_lines(data)
        events = _joined(lines, edges)
        joined = np.diff(edges) > 1
        objects = [orjson.dumps({MESSAGE: text}) for text in events.filter(joined).to_pylist()]
        return parse_json_texts(
            pc.replace_with_mask(events, joined, pa.array(objects, pa.string()))
        )


def _joined(lines: pa.Array, edges: Offsets) -> pa.Array:
    if len(edges) > len(lines):
        return lines
    return pc.binary_join(pa.ListArray.from_arrays(edges.astype(np.int32), lines), "\n")
