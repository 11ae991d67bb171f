"""Gives CSV columns their types. A column stays text unless every value in it clearly fits one."""

import re
import warnings
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from opsql import errors
from opsql.connectors.files.reading import DateOrder, Reading
from opsql.schema import TIME_FIELD_NAMES, TIME_TYPE
from opsql.storage.declared import KINDS, TYPES

_MISSING = ("", "-", "NULL", "null", "NA", "N/A", "n/a", "#N/A", "\\N")
_NOT_FINITE = "NaN|nan|-?(?:inf|Infinity)"
_PADDING = " \t\u00a0"
# A leading zero or plus marks a code, not a number.
_INTEGER = r"0|-?[1-9]\d{0,17}"
_WHOLE = r"-?(?:0|[1-9]\d*)"
_EXPONENT = r"(?:[eE][+-]\d\d?)?"
_GAP = "[ '\u2019\u00a0\u202f]"
_EXACT_DIGITS = 17
_DECIMAL_COMMA = r"-?(?:0,\d+|[1-9][\d.]*,(?:\d\d?|\d{4,})|[1-9]\d{0,2}(?:\.\d{3})+,\d+)"
_SLASHED = r"^(?P<one>\d\d?)[/-](?P<two>\d\d?)[/-](?P<year>\d{4}|\d\d\b)"


class Typing:
    """Learns a file's habits from its first rows, so that all of its blocks are read alike."""

    def __init__(self, sample: Iterable[pa.RecordBatch], delimiter: str, reading: Reading) -> None:
        columns = [pair for b in sample for pair in zip(b.schema.names, b.columns, strict=True)]
        self._decimal_comma = delimiter != "," and any(_has_decimal_comma(c) for _, c in columns)
        self._reading = reading
        times = (column for name, column in columns if self._is_time(name))
        self._date_order = reading.date_order or _evident_order(times)
        self._text_fields = {name for name, kind in reading.declared.items() if kind in KINDS}
        self._typed_fields: set[str] = set()
        for name, column in columns:
            if column.null_count < len(column) and name not in self._text_fields:
                is_text = pa.types.is_string(self._typed(name, column).type)
                (self._text_fields if is_text else self._typed_fields).add(name)

    def apply(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = {}
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            if self._is_time(name) and _any_match(column[:100], f"{_SLASHED}.*"):
                columns[name] = self._year_first(name, column)
            else:
                columns[name] = column if name in self._text_fields else self._typed(name, column)
        return pa.record_batch(columns)

    def _is_time(self, name: str) -> bool:
        is_named = name == self._reading.time_field or name.lower() in TIME_FIELD_NAMES
        return is_named or TYPES.get(self._reading.declared.get(name, "")) == TIME_TYPE

    def _typed(self, name: str, column: pa.Array) -> pa.Array:
        if column.null_count == len(column):
            return pa.nulls(len(column))
        text = pc.utf8_trim(column, _PADDING)
        text = pc.if_else(pc.is_in(text, pa.array(_MISSING)), None, text)
        if text.null_count == len(text):
            return pa.nulls(len(text)) if name in self._typed_fields else column
        if _all_match(text, _INTEGER):
            return text.cast(pa.int64())
        if _all_match(text, "(?i:true|false)"):
            return text.cast(pa.bool_())
        plain = self._plain_numbers(name, text)
        if plain is None or _any_match(plain, rf"-?[0.]*(?:\d\.?){{{_EXACT_DIGITS}}}\d.*"):
            return column
        return plain.cast(pa.int64() if _all_match(plain, _INTEGER) else pa.float64())

    def _plain_numbers(self, name: str, text: pa.Array) -> pa.Array | None:
        if not self._decimal_comma and _all_match(text, rf"{_WHOLE}(?:\.\d+)?{_EXPONENT}"):
            return text
        point, group = (",", r"\.") if self._decimal_comma else (r"\.", ",")
        grouped = rf"[-\x{{2212}}]?[1-9]\d{{0,2}}(?:(?:{group}|{_GAP})\d{{3}})*"
        number = rf"(?:{_WHOLE}|\x{{2212}}\d+|{grouped})(?:{point}\d+)?{_EXPONENT}|{_NOT_FINITE}"
        if not _all_match(text, number):
            _warn_of_odd_value(name, text, number)
            return None
        # Without a fraction anywhere, 80,443 may as well be two ports, and 10.100.200.250 a host.
        unclear = r".*(?:\..*){3}" if self._decimal_comma else ".*,.*"
        is_settled = name in self._reading.declared or _any_match(text, f".*{point}.*")
        if not is_settled and len(odd := text.filter(_matches(text, unclear))):
            _warn(name, f"{odd[0].as_py()!r} may not be one number; declare its type if it is")
            return None
        text = pc.replace_substring_regex(text, f"{group}|{_GAP}", "")
        return pc.replace_substring(pc.replace_substring(text, ",", "."), "\u2212", "-")

    def _year_first(self, name: str, column: pa.Array) -> pa.Array:
        order = self._date_order or _evident_order([column])
        if order is None:
            value = column.filter(pc.match_substring_regex(column, _SLASHED))[0].as_py()
            raise errors.DataError(
                f"{value!r} in column {name!r} may have the day or the month first;"
                " give --date-order dmy or --date-order mdy"
            )
        column = pc.replace_substring_regex(column, r"^(\d\d?[/-]\d\d?[/-])(\d\d)\b", r"\120\2")
        rewritten = r"\3/\2/\1" if order == "dmy" else r"\3/\1/\2"
        return pc.replace_substring_regex(column, _SLASHED, rewritten)


def _matches(text: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(text, f"^(?:{pattern})$")


def _all_match(text: pa.Array, pattern: str) -> bool:
    return not _matches(text[:8], pattern).false_count and not _matches(text, pattern).false_count


def _any_match(text: pa.Array, pattern: str) -> bool:
    return bool(_matches(text, pattern).true_count)


def _warn(name: str, reason: str) -> None:
    warnings.warn(f"column {name!r} is kept as text: {reason}", errors.Warning, stacklevel=1)


def _warn_of_odd_value(name: str, text: pa.Array, number: str) -> None:
    """Only if most values are numbers, and the others are not codes such as 007."""
    fits = _matches(text, rf"{number}|\+?\d+")
    if fits.true_count > 2 * fits.false_count > 0:
        _warn(name, f"{text.filter(pc.invert(fits))[0].as_py()[:40]!r} is not a number")


def _has_decimal_comma(column: pa.Array) -> bool:
    return _any_match(column, _DECIMAL_COMMA) and _all_match(column, rf"(?:[-\d.,]|{_GAP})*")


def _evident_order(columns: Iterable[pa.Array]) -> DateOrder | None:
    found = (re.match(_SLASHED, value or "") for c in columns for value in c.unique().to_pylist())
    for date in filter(None, found):
        if max(int(date["one"]), int(date["two"])) > 12:
            return "dmy" if int(date["one"]) > 12 else "mdy"
    return None
