"""Gives CSV columns their types. A column stays text unless every value in it clearly fits one."""

import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from opsql.connectors.files.reading import DateOrder, Reading
from opsql.errors import DataError

_MISSING = pa.array(["", "-", "NULL", "null", "NA", "N/A", "n/a", "#N/A", "\\N"])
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
        self._time_fields = reading.time_fields
        times = (column for name, column in columns if name in self._time_fields)
        self._date_order = reading.date_order or _evident_order(times)
        self._text_fields = set(reading.text_fields)
        self._typed_fields: set[str] = set()
        for name, column in columns:
            if column.null_count < len(column):
                is_text = pa.types.is_string(self._typed(name, column).type)
                (self._text_fields if is_text else self._typed_fields).add(name)

    def apply(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = {}
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            if name in self._time_fields and _any_match(column[:100], f"{_SLASHED}.*"):
                columns[name] = self._year_first(name, column)
            else:
                columns[name] = column if name in self._text_fields else self._typed(name, column)
        return pa.record_batch(columns)

    def _typed(self, name: str, column: pa.Array) -> pa.Array:
        if column.null_count == len(column):
            return pa.nulls(len(column))
        text = pc.utf8_trim(column, _PADDING)
        text = pc.if_else(pc.is_in(text, _MISSING), None, text)
        if text.null_count == len(text):
            return pa.nulls(len(text)) if name in self._typed_fields else column
        if _all_match(text, _INTEGER):
            return text.cast(pa.int64())
        if _all_match(text, "(?i:true|false)"):
            return text.cast(pa.bool_())
        plain = self._plain_numbers(text)
        if plain is None or _any_match(plain, rf"-?[0.]*(?:\d\.?){{{_EXACT_DIGITS}}}\d.*"):
            return column
        return plain.cast(pa.int64() if _all_match(plain, _INTEGER) else pa.float64())

    def _plain_numbers(self, text: pa.Array) -> pa.Array | None:
        if not self._decimal_comma and _all_match(text, rf"{_WHOLE}(?:\.\d+)?{_EXPONENT}"):
            return text
        point, group = (",", r"\.") if self._decimal_comma else (r"\.", ",")
        grouped = rf"-?[1-9]\d{{0,2}}(?:(?:{group}|{_GAP})\d{{3}})+"
        if not _all_match(text, rf"(?:{_WHOLE}|{grouped})(?:{point}\d+)?{_EXPONENT}"):
            return None
        # Without a fraction anywhere, 80,443 may as well be two ports, and 10.100.200.250 a host.
        unclear = r".*(?:\..*){3}" if self._decimal_comma else ".*,.*"
        if _any_match(text, unclear) and not _any_match(text, f".*{point}.*"):
            return None
        return pc.replace_substring(
            pc.replace_substring_regex(text, f"{group}|{_GAP}", ""), ",", "."
        )

    def _year_first(self, name: str, column: pa.Array) -> pa.Array:
        order = self._date_order or _evident_order([column])
        if order is None:
            value = column.filter(pc.match_substring_regex(column, _SLASHED))[0].as_py()
            raise DataError(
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


def _has_decimal_comma(column: pa.Array) -> bool:
    return _any_match(column, _DECIMAL_COMMA) and _all_match(column, rf"(?:[-\d.,]|{_GAP})*")


def _evident_order(columns: Iterable[pa.Array]) -> DateOrder | None:
    found = (re.match(_SLASHED, value or "") for c in columns for value in c.unique().to_pylist())
    for date in filter(None, found):
        if max(int(date["one"]), int(date["two"])) > 12:
            return "dmy" if int(date["one"]) > 12 else "mdy"
    return None
