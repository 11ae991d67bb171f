"""Turns bytes into an Arrow array of lines."""

import codecs
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MESSAGE = "message"
"""The field that holds a line of plain text."""

_STRAY_BYTE = re.compile("[\udc80-\udcff]")


def as_strings(data: bytes | bytearray, offsets: np.ndarray) -> pa.Array:
    bounds = pa.py_buffer(offsets.astype(np.int32))
    return pa.StringArray.from_buffers(len(offsets) - 1, bounds, pa.py_buffer(data))


def after_byte_order_mark(head: bytes) -> int:
    return len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0


def is_utf8(data: bytes | bytearray) -> bool:
    try:
        as_strings(data, np.array([0, len(data)])).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def escape_stray_bytes(data: bytes | bytearray, *, backslash: str = "\\") -> bytes:
    """Spell each byte that is not UTF-8 as `\\xff`, so that none is lost."""
    text = data.decode(errors="surrogateescape")
    return _STRAY_BYTE.sub(lambda stray: f"{backslash}x{ord(stray[0]) & 0xFF:x}", text).encode()


def line_bounds(data: bytes | bytearray) -> np.ndarray:
    """Where each line starts, and where the last one ends."""
    ends = np.flatnonzero(np.frombuffer(data, np.uint8)[:-1] == ord("\n")) + 1
    return np.concatenate([[0], ends, [len(data)]])


def raw_lines(data: bytes | bytearray) -> pa.Array:
    """Every line with its ending, not copied and not checked for UTF-8."""
    return as_strings(data, line_bounds(data))


def split_lines(data: bytes | bytearray) -> pa.Array:
    """The lines that are not blank, without their endings."""
    lines = pc.ascii_rtrim(raw_lines(data if is_utf8(data) else escape_stray_bytes(data)), "\r\n")
    # Few lines begin with a blank, and only those need a second look.
    if not pc.any(pc.less(lines, "!")).as_py():
        return lines
    return lines.filter(pc.not_equal(pc.ascii_ltrim(lines, " \t\r"), ""))


def line_starts(data: bytes | bytearray) -> np.ndarray:
    """Where each of `split_lines` begins."""
    bounds = line_bounds(data)
    filled = pc.not_equal(pc.ascii_ltrim(as_strings(data, bounds), " \t\r\n"), "")
    return bounds[:-1].compress(np.asarray(filled))
