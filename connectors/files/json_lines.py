"""Reads lines that are JSON objects, plain text, or a mix of the two."""

import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from opsql.connectors.files.json_values import load_json, parse_each_line
from opsql.connectors.files.lines import MESSAGE, escape_stray_bytes, is_utf8, split_lines
from opsql.strings import run_together

# Python reads this much in less time than it takes to load the compiled scanner.
_SMALL_BYTES = 6 * 2**20
_TINY_BYTES = 2**14
OPENS_OBJECT = re.compile(rb"[ \t\r]*\{")

_bytes_seen = 0


def parse_json_lines(data: bytes | bytearray) -> Iterator[pa.RecordBatch]:
    if not is_utf8(data):
        data = b"\n".join(map(_escape_line, data.split(b"\n")))
    if not OPENS_OBJECT.match(data):
        lines = split_lines(data)
        if b"{" not in data or not any_opens_object(lines):
            return iter([pa.record_batch({MESSAGE: lines})])
    global _bytes_seen
    _bytes_seen += len(data)
    if len(data) <= _TINY_BYTES or _bytes_seen <= _SMALL_BYTES:
        return parse_each_line(data)
    from opsql.connectors.files.json_columns import scan_json_lines

    return scan_json_lines(data)


def any_opens_object(lines: pa.Array) -> bool:
    return bool(pc.starts_with(pc.ascii_ltrim(lines, " \t\r"), "{").true_count)


def parse_json_texts(lines: pa.Array) -> Iterator[pa.RecordBatch]:
    return parse_json_lines(bytes(run_together(lines, "\n")))


def holds_only_objects(batch: pa.RecordBatch) -> bool:
    """A line of text would leave every field but one null."""
    return any(name != MESSAGE and not batch[name].null_count for name in batch.schema.names)


def _escape_line(line: bytes | bytearray) -> bytes | bytearray:
    if line.isascii():
        return line
    as_json = escape_stray_bytes(line, backslash="\\\\")
    try:
        is_object = isinstance(load_json(as_json.decode()), dict)
    except ValueError, RecursionError:
        is_object = False
    return as_json if is_object else escape_stray_bytes(line)
