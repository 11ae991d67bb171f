"""A column of any type as text, as JSON, and as text that a terminal only shows."""

import re
from base64 import b64encode
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from opsql.engine.values import elements_of, to_python
from opsql.strings import glued
from opsql.types import string_buffers

# Control characters, and the marks that make a terminal reorder or break a line.
_UNSAFE = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]"
_SHORT_ESCAPES = {"\n": r"\n", "\r": r"\r", "\t": r"\t"}
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


def _escape(found: re.Match[str]) -> str:
    return _SHORT_ESCAPES.get(found[0]) or f"\\u{ord(found[0]):04x}"


def printable(text: str) -> str:
    """Spell control characters as JSON does, so that they cannot drive a terminal."""
    return re.sub(_UNSAFE, _escape, text)


def may_hold(texts: pa.Array, characters: str) -> bool:
    """Of ASCII characters. A look at all the bytes is many times quicker than one at each value."""
    data = string_buffers(texts)[0]
    return any((data == ord(character)).any() for character in characters)


def printable_column(texts: pa.Array) -> pa.Array:
    data = string_buffers(texts)[0]
    if ord(" ") <= data.min(initial=ord(" ")) and data.max(initial=0) <= ord("~"):
        return texts
    unsafe = pc.match_substring_regex(texts, _UNSAFE)
    if not unsafe.true_count:
        return texts
    escaped = pa.array(map(printable, texts.filter(unsafe).to_pylist()), pa.string())
    return pc.replace_with_mask(texts, unsafe, escaped)


def as_text(column: pa.Array) -> pa.Array:
    """Nulls stay null. Times are ISO 8601, bytes are Base64 and nested values are JSON."""
    data_type = column.type
    if pa.types.is_timestamp(data_type):
        iso = r"^(\S+) ([\d:]+)(?:\.0+|(\.\d*?)0*)(Z|[+-]\d\d)?(\d\d)?$"
        text = pc.replace_substring_regex(column.cast(pa.string()), iso, r"\1T\2\3\4:\5")
        return pc.ascii_rtrim(text, ":")
    if pa.types.is_floating(data_type):
        text = column.cast(pa.string())
        for arrow_name, name in _NOT_FINITE.items() if _has_not_finite(column) else ():
            text = pc.if_else(pc.equal(text, arrow_name), name, text)
        return text
    if pa.types.is_nested(data_type):
        return nested_as_json(column, as_json)
    if pa.types.is_binary(data_type):
        return _map(column, lambda data: b64encode(data).decode())
    if pa.types.is_interval(data_type) or pa.types.is_duration(data_type):
        return _map(column, _span)
    return column.cast(pa.string())


def as_json(column: pa.Array) -> pa.Array:
    data_type, text = column.type, as_text(column)
    if pa.types.is_floating(data_type):
        text = pc.if_else(pc.is_finite(column), text, _quoted(text))
    elif not (is_number(data_type) or pa.types.is_boolean(data_type) or data_type.num_fields):
        for special in '\\"':
            if may_hold(text, special):
                text = pc.replace_substring(text, special, f"\\{special}")
        text = _quoted(printable_column(text))
    return text.fill_null("null")


def nested_as_json(column: pa.Array, encode: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """An array, a map or a row, given what writes the values within it. Nulls stay null."""
    if pa.types.is_struct(column.type):
        names = as_json(pa.array(column.type.names, pa.string())).to_pylist()
        pairs = zip(names, column.flatten(), strict=True)
        members = (glued(f"{name}:", encode(values)) for name, values in pairs)
        text = glued("{", pc.binary_join_element_wise(*members, ","), "}")
    else:
        offsets, elements = elements_of(column)
        if pa.types.is_map(column.type):
            keys, items = map(encode, elements.flatten())
            keys = pc.if_else(pc.starts_with(keys, '"'), keys, as_json(keys))
            brackets, elements = "{}", glued(keys, ":", items)
        else:
            brackets, elements = "[]", encode(elements)
        inner = pc.binary_join(pa.ListArray.from_arrays(offsets, elements), ",")
        text = glued(brackets[0], inner, brackets[1])
    return pc.if_else(column.is_valid(), text, None) if column.null_count else text


def is_number(data_type: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return any(test(data_type) for test in tests)


def _has_not_finite(column: pa.Array) -> bool:
    return bool(pc.is_finite(column).false_count)


def _quoted(text: pa.Array) -> pa.Array:
    return glued('"', text, '"')


def _map(column: pa.Array, spell: Callable[[Any], str]) -> pa.Array:
    return pa.array([None if v is None else spell(v) for v in to_python(column)], pa.string())


def _span(value: timedelta | pa.MonthDayNano) -> str:
    if isinstance(value, timedelta):
        return f"PT{value.total_seconds():f}".rstrip("0").rstrip(".") + "S"
    rest = timedelta(value.days, microseconds=value.nanoseconds // 1000)
    return f"P{value.months}M{_span(rest)[1:] if rest else ''}" if value.months else _span(rest)
