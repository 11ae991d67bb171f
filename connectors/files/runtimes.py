"""The logs of container runtimes, which wrap each line of a program and split long ones."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from opsql.connectors.files import traces
from opsql.connectors.files.blocks import Data, Offsets
from opsql.connectors.files.lines import MESSAGE, line_starts, split_lines
from opsql.connectors.files.text import JoinedLines, Lines
from opsql.strings import glued
from opsql.types import as_text

_CRI = r"^(?P<time>\d{4}-\d\d-\d\dT\S+) (?P<stream>stdout|stderr) (?P<tag>[FP])\S* ?(?P<log>.*)"
_DOCKER = r'^\{"log": ?".*", ?"stream": ?"std(?:out|err)",.*"time": ?"'
_DOCKER_TEXT = "log"

_Unwrapped = tuple[pa.RecordBatch, pa.Array, NDArray[np.bool_]]
"""The runtime's own fields, the program's text, and whether the next line carries that on."""


def is_runtime_log(head: bytes) -> bool:
    return re.match(f"{_CRI}|{_DOCKER}", head.decode("utf-8-sig", "replace")) is not None


class RuntimeLines(JoinedLines):
    """CRI or Docker. The program's text is the `message`, with its stack trace if it has one."""

    def __init__(self, head: bytes) -> None:
        super().__init__(head)
        self._is_docker = head[self.first :].startswith(b"{")

    def starts(self, data: Data) -> Offsets:
        opens = [_opens(*unwrapped) for unwrapped in self._unwrap(data)]
        return line_starts(data).compress(np.concatenate([np.empty(0, np.bool_), *opens]))

    def parse(self, data: Data) -> Iterator[pa.RecordBatch]:
        for fields, text, is_split in self._unwrap(data):
            opens = _opens(fields, text, is_split)
            if not opens.all():
                breaks = pc.if_else(np.roll(is_split, 1) | opens, "", "\n")
                edges = np.append(np.flatnonzero(opens), len(opens)).astype(np.int32)
                text = glued(breaks, text.fill_null(""))
                text = pc.binary_join(pa.ListArray.from_arrays(edges, text), "")
                text = pc.ascii_rtrim(text, "\n")
            yield fields.filter(opens).append_column(MESSAGE, text)

    def _unwrap(self, data: Data) -> Iterator[_Unwrapped]:
        if self._is_docker:
            yield from map(_from_docker, Lines.parse(self, data))
        elif len(lines := split_lines(data)):
            time, stream, tag, text = pc.extract_regex(lines, _CRI).flatten()
            is_split = np.asarray(pc.equal(tag, "P").fill_null(False))
            fields = pa.record_batch({"time": time, "stream": stream})
            yield fields, pc.coalesce(text, lines), is_split


def _from_docker(batch: pa.RecordBatch) -> _Unwrapped:
    names = [name for name in (_DOCKER_TEXT, MESSAGE) if name in batch.schema.names]
    absent = pa.nulls(batch.num_rows, pa.string())
    wrapped = as_text(batch[_DOCKER_TEXT]) if _DOCKER_TEXT in names else absent
    is_split = np.asarray(pc.invert(pc.ends_with(wrapped, "\n")).fill_null(False))
    stray = as_text(batch[MESSAGE]) if MESSAGE in names else absent
    return batch.drop_columns(names), pc.coalesce(pc.ascii_rtrim(wrapped, "\r\n"), stray), is_split


def _opens(
    fields: pa.RecordBatch, text: pa.Array, is_split: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    opens: NDArray[np.bool_] = ~np.roll(is_split, 1) & np.asarray(
        pc.not_equal(text, "").fill_null(True)
    )
    opens[0] = True
    opens[opens] = traces.opens_event(text.fill_null("").filter(opens))
    if "stream" in fields.schema.names:
        stream = as_text(fields["stream"]).fill_null("")
        opens[1:] |= np.asarray(pc.not_equal(stream[1:], stream[:-1]))
    return opens
