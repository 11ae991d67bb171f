"""What a line of JSON means, in plain Python. Faster readers must agree with this one.

The faster libraries keep only one value of a repeated key, and round long numbers.
"""

import json
import math
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import pyarrow as pa

from opsql.connectors.files.lines import MESSAGE, split_lines
from opsql.records import to_batches

_DOUBLE_DIGITS = 17
_INT64_DIGITS = 19


class _Digits(Decimal):
    """A number that no machine type holds, and that is therefore kept as it was written."""

    def __new__(cls, text: str) -> _Digits:
        digits = super().__new__(cls)
        digits._text = text
        return digits

    _text: str

    def __str__(self) -> str:
        return self._text


def _integer(text: str) -> int | Decimal:
    fits = len(text) <= _INT64_DIGITS + 1 and -(2**63) <= int(text) < 2**63
    return int(text) if fits else _Digits(text)


def _float(text: str) -> float | Decimal:
    number = float(text)
    digits = text.lower().partition("e")[0].replace(".", "").strip("-0")
    in_range = math.isfinite(number) and (number != 0 or not digits)
    return number if in_range and len(digits) <= _DOUBLE_DIGITS else _Digits(text)


def gather_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An object in which a key with several different values holds an array of them."""
    members = dict(pairs)
    if len(members) == len(pairs):
        return members
    distinct: dict[str, dict[str, Any]] = {key: {} for key in members}
    for key, value in pairs:
        if value is not None:
            distinct[key][f"{type(value)}{value}"] = value
    return {
        key: list(values.values()) if len(values) > 1 else next(iter(values.values()), None)
        for key, values in distinct.items()
    }


DECODER = json.JSONDecoder(
    object_pairs_hook=gather_repeats, parse_int=_integer, parse_float=_float, strict=False
)
load_json = DECODER.decode


def _event(line: str) -> dict[str, Any]:
    try:
        event = load_json(line) if line.lstrip().startswith("{") else None
    except ValueError, RecursionError:
        event = None
    return {MESSAGE: line} if event is None else event


def parse_each_line(lines: bytes | bytearray) -> Iterator[pa.RecordBatch]:
    """One event a line: its fields if it is a JSON object, and otherwise its text."""
    return to_batches(map(_event, split_lines(lines).to_pylist()))
