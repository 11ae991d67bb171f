"""Reads JSON objects that are not one to a line: those of an array, or indented ones in a row."""

import json
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from opsql.connectors.files.blocks import Data, Offsets
from opsql.connectors.files.json_lines import holds_only_objects, parse_json_lines
from opsql.connectors.files.json_values import load_json
from opsql.connectors.files.lines import after_byte_order_mark
from opsql.connectors.files.traces import OBJECT_LINE
from opsql.errors import DataError

_QUOTE, _OPEN, _CLOSE = b'"{}'
_BETWEEN_OBJECTS = b"[], \t\r\n"
_IS_FILLER = np.zeros(256, np.bool_)
_IS_FILLER[list(_BETWEEN_OBJECTS)] = True
_ON_ONE_LINE = bytes.maketrans(b"\r\n", b"  ")
_OPENING = re.compile(rb'\s*(?:\[\s*\]\s*$|\[\s*\{\s*["}]|\{[ \t\r]*\n\s*")')
_BRACKET_ALONE = re.compile(rb"(?m)^[\[{]\r?$")
_EXCERPT_CHARACTERS = 40


def looks_like_documents(head: bytes, *, named_json: bool) -> bool:
    """A log that merely begins with some JSON does not."""
    data = head[after_byte_order_mark(head) :]
    starts, ends = _objects(data)
    if named_json and _BRACKET_ALONE.search(data) and not OBJECT_LINE.match(data):
        return True
    opens = _OPENING.match(data) is not None
    if not opens and len(ends) and not data[: starts[0]].strip():
        first, following = data[starts[0] : ends[0]], data[ends[0] :].lstrip(b" \t")
        opens = (b"\n" in first or following.startswith((b"{", b","))) and not _fault(first)
    return opens and (named_json or _stray(data, starts, ends) is None)


class JsonDocuments:
    def __init__(self, head: bytes) -> None:
        self.first = after_byte_order_mark(head)

    def cut(self, data: Data, *, idle: bool = False) -> int:
        return int(_objects(data)[1].max(initial=0))

    def starts(self, data: Data) -> Offsets:
        """Each event takes the comma before it along, so that pieces end where objects do."""
        starts, ends = _objects(data)
        return np.concatenate([[0], ends])[: len(starts)]

    def parse(self, data: Data) -> Iterator[pa.RecordBatch]:
        starts, ends = _objects(data)
        if (stray := _stray(data, starts, ends)) is not None:
            raise DataError(f"expected a JSON object at {_excerpt(data[stray:])}")
        if len(starts) > len(ends):
            raise DataError(f"it ends inside the JSON object at {_excerpt(data[starts[-1] :])}")
        if not len(ends):
            return
        lines = bytearray(data.translate(_ON_ONE_LINE))
        np.frombuffer(lines, np.uint8)[_gaps(len(data), starts, ends)] = ord("\n")
        touching = ends[:-1][ends[:-1] == starts[1:]]
        if len(touching):
            lines = bytearray(np.insert(np.frombuffer(lines, np.uint8), touching, ord("\n")).data)
        unchecked = zip(starts.tolist(), ends.tolist(), strict=True)
        for batch in parse_json_lines(lines):
            # What is not JSON has been taken for a line of text.
            for start, end in () if holds_only_objects(batch) else unchecked:
                if fault := _fault(data[start:end]):
                    raise DataError(fault)
            yield batch


def _objects(data: Data) -> tuple[Offsets, Offsets]:
    """Where each outermost object starts and ends. The last one may have no end."""
    if b"\\" in data:
        data = data.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    values = np.frombuffer(data, np.uint8)
    places = np.flatnonzero((values == _QUOTE) | (values == _OPEN) | (values == _CLOSE))
    is_quote = values[places] == _QUOTE
    braces = places[~(is_quote | np.logical_xor.accumulate(is_quote))]
    opens = values[braces] == _OPEN
    depth = np.cumsum(np.where(opens, 1, -1))
    # Nothing after a brace too many can be trusted.
    sound = np.minimum.accumulate(depth) >= 0
    return braces[sound & opens & (depth == 1)], braces[sound & ~opens & (depth == 0)] + 1


def _gaps(size: int, starts: Offsets, ends: Offsets) -> Offsets:
    """The offset of every byte outside the objects."""
    firsts, limits = np.concatenate([[0], ends]), np.append(starts, size)[: len(ends) + 1]
    lengths = limits - firsts
    return np.asarray(np.arange(lengths.sum()) + np.repeat(limits - np.cumsum(lengths), lengths))


def _stray(data: Data, starts: Offsets, ends: Offsets) -> int | None:
    gaps = _gaps(len(data), starts, ends)
    strays = gaps[~_IS_FILLER[np.frombuffer(data, np.uint8)[gaps]]]
    return int(strays[0]) if len(strays) else None


def _fault(document: Data) -> str | None:
    text = document.decode(errors="replace")
    try:
        load_json(text)
    except json.JSONDecodeError as error:
        return f"it is not valid JSON at {_excerpt(text[error.pos :].encode())}: {error.msg}"
    except RecursionError:
        return f"the JSON object at {_excerpt(document)} nests too deeply"
    return None


def _excerpt(data: Data) -> str:
    text = data[: 20 * _EXCERPT_CHARACTERS].decode(errors="replace")
    return repr(" ".join(text.split())[:_EXCERPT_CHARACTERS])
