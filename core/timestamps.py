"""Reads times as logs spell them, a column at a time."""

import time
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from opsql.errors import ProgrammingError
from opsql.schema import TIME_TYPE

_Integers = NDArray[np.int64]
_Flags = NDArray[np.bool_]

_SECOND_NS = 10**9
_DAY_SECONDS = 86_400
_LAST_SECOND = 2**63 // _SECOND_NS - 2 * _DAY_SECONDS
# An epoch number below 1e11 counts seconds, below 1e14 milliseconds, and so on. As seconds, 1e11
# is past the year 5000; as milliseconds it is in 1973.
_EPOCH_LIMITS = np.array([10**11, 10**14, 10**17])
_EPOCH_UNITS_NS = np.array([10**9, 10**6, 10**3, 1])

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_YEAR = r"(?P<year>\d{4})"
_MONTH = r"(?P<month>\d\d?)"
_NAMED_MONTH = rf"(?P<month_name>{'|'.join(_MONTHS)})[a-z]*\.?"
_DAY = r"(?P<day>\d\d?)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
_FRACTION = r"(?:[.,](?P<fraction>\d{1,9})\d*)?"
_CLOCK = rf"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d){_FRACTION})?(?: ?(?P<half>[ap])m)?"
# Abbreviations such as CST and IST name several zones, so one is accepted only after an offset.
_OFFSET = (
    r"(?: ?(?P<utc>z|utc|gmt)?"
    r"(?:(?P<sign>[+-])(?P<offset_hours>\d\d)(?::?(?P<offset_minutes>\d\d))?"
    r"(?: \(?[a-z ]+\)?|\[[\w/+-]+\])?)?)"
)
_TIME_OF_DAY = rf"(?:(?:[t_:]|,? +(?:@ |at )?){_CLOCK}{_OFFSET})?"

# 01/02/2024 is missing on purpose: it is two different days on the two sides of the Atlantic.
_SPELLINGS = (
    rf"{_YEAR}[-/.]{_MONTH}[-/.]{_DAY}{_TIME_OF_DAY}",
    rf"{_WEEKDAY}{_DAY}[-/ ]{_NAMED_MONTH}[-/ ]{_YEAR}{_TIME_OF_DAY}",
    rf"{_WEEKDAY}{_NAMED_MONTH} +{_DAY} {_CLOCK}{_OFFSET}(?: {_YEAR})?",
    rf"{_WEEKDAY}{_NAMED_MONTH} +{_DAY},? {_YEAR}{_TIME_OF_DAY}",
    rf"{_DAY}\.{_MONTH}\.{_YEAR}{_TIME_OF_DAY}",
    r"(?P<year>(?:19|20)\d\d)(?P<month>[01]\d)(?P<day>[0-3]\d)"
    rf"(?:[t _-]?(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d){_FRACTION}{_OFFSET})?",
)
_EPOCH_TEXT = r"^(?P<sign>-?)(?P<whole>\d{1,18}|[1-8]\d{18})(?:\.(?P<fraction>\d{1,9})\d*)?$"


def check_zone(zone: str) -> None:
    """Refuse a name that is neither in the IANA database nor an offset such as +02:00."""
    try:
        pc.assume_timezone(pa.array([0], pa.timestamp("s")), zone)
    except pa.ArrowInvalid:
        raise ProgrammingError(
            f"unknown time zone {zone!r}; give a name such as Europe/Paris, or an offset"
        ) from None


def parse_timestamps(values: pa.Array, zone: str = "UTC", *, now_ns: int | None = None) -> pa.Array:
    """Text, epoch numbers, dates or timestamps as `TIME_TYPE`; null where there is no such time.

    A time without an offset is in `zone`. One without a year gets the latest year that does not
    put it more than a day after `now_ns`. The years that fit are 1678 to 2261.
    """
    if pa.types.is_dictionary(values.type):
        return parse_timestamps(values.dictionary, zone, now_ns=now_ns).take(values.indices)
    if values.type in (pa.string(), pa.large_string(), pa.string_view()):
        return _from_text(values.cast(pa.string()), zone, now_ns)
    if pa.types.is_integer(values.type):
        whole = values.cast(pa.int64(), safe=False).fill_null(0).to_numpy()
        return _from_epoch(whole, np.zeros_like(whole), _flags(values.is_valid()))
    if pa.types.is_floating(values.type):
        return _from_floats(values)
    if pa.types.is_decimal(values.type):
        return _from_epoch_text(values.cast(pa.string()))
    if pa.types.is_date(values.type):
        values = values.cast(pa.timestamp("ms"))
    if pa.types.is_timestamp(values.type):
        return _from_timestamps(values, zone)
    return pa.nulls(len(values), TIME_TYPE)


def _flags(values: pa.Array) -> _Flags:
    return np.asarray(values.to_numpy(zero_copy_only=False))


def _times(nanoseconds: _Integers, valid: _Flags) -> pa.Array:
    return pa.array(nanoseconds, mask=~valid).view(TIME_TYPE)


def _in_zone(wall_clock: pa.Array, zone: str) -> pa.Array:
    """Clocks that go back repeat an hour: its first pass is taken. A skipped hour ends at once."""
    if zone == "UTC":
        return wall_clock.view(TIME_TYPE)
    check_zone(zone)
    zoneless = wall_clock.view(pa.timestamp("ns"))
    zoned = pc.assume_timezone(zoneless, zone, ambiguous="earliest", nonexistent="latest")
    return zoned.view(TIME_TYPE)


def _from_timestamps(values: pa.Array, zone: str) -> pa.Array:
    unit_ns = int(np.timedelta64(1, values.type.unit) / np.timedelta64(1, "ns"))
    counts = values.view(pa.int64()).fill_null(0).to_numpy()
    limit = _LAST_SECOND * _SECOND_NS // unit_ns
    fits = (-limit <= counts) & (counts <= limit)
    times = _times(counts * unit_ns, fits & _flags(values.is_valid()))
    return times if values.type.tz else _in_zone(times, zone)


def _epoch_unit_ns(whole: _Integers) -> _Integers:
    return _EPOCH_UNITS_NS[np.searchsorted(_EPOCH_LIMITS, np.abs(whole), side="right")]


def _from_epoch(whole: _Integers, billionths: _Integers, valid: _Flags) -> pa.Array:
    unit_ns = _epoch_unit_ns(whole)
    limit = _LAST_SECOND * _SECOND_NS // unit_ns
    fits = (-limit <= whole) & (whole <= limit)
    return _times(whole * unit_ns + billionths * unit_ns // _SECOND_NS, valid & fits)


def _from_floats(values: pa.Array) -> pa.Array:
    numbers = values.cast(pa.float64()).to_numpy(zero_copy_only=False)
    valid = np.abs(numbers) < 2.0**63
    fraction, whole = np.modf(np.where(valid, numbers, 0))
    unit_ns = _epoch_unit_ns(whole.astype(np.int64))
    # A double holds today's date to a quarter of a microsecond; finer digits are noise.
    microseconds = np.rint(fraction * unit_ns / 1000).astype(np.int64)
    return _from_epoch(whole.astype(np.int64), microseconds * 1000 * _SECOND_NS // unit_ns, valid)


def _from_text(text: pa.Array, zone: str, now_ns: int | None) -> pa.Array:
    if text.null_count == len(text):
        return pa.nulls(len(text), TIME_TYPE)
    # Arrow reads ISO 8601 fifty times faster than a regex, but only if every value is alike.
    with suppress(pa.ArrowInvalid):
        return _cast(text, TIME_TYPE)
    with suppress(pa.ArrowInvalid):
        return _in_zone(_cast(text, pa.timestamp("ns")), zone)
    encoded = text.dictionary_encode()
    unread = pc.utf8_trim(encoded.dictionary, " \t\r")
    times = pa.nulls(len(unread), TIME_TYPE)
    for spelling in (*_SPELLINGS, None):
        if unread.null_count == len(unread):
            break
        found = (
            _from_parts(unread, spelling, zone, now_ns) if spelling else _from_epoch_text(unread)
        )
        times = pc.coalesce(times, found)
        unread = pc.if_else(found.is_valid(), None, unread)
    return times.take(encoded.indices)


def _cast(text: pa.Array, target: pa.DataType) -> pa.Array:
    # A failing cast still visits every value, and slowly, so a few are tried first.
    text[:4].cast(target)
    return text.cast(target)


class _Parts:
    """The named groups of one regex, over a column."""

    def __init__(self, text: pa.Array, pattern: str) -> None:
        groups = pc.extract_regex(text, pattern)
        self.matched = _flags(groups.is_valid())
        self._groups = dict(zip(groups.type.names, groups.flatten(), strict=True))

    def _read(self, name: str, read: Callable[[pa.Array], pa.Array], default: int) -> _Integers:
        if name not in self._groups:
            return np.full(len(self.matched), default)
        text = self._groups[name]
        numbers = read(pc.if_else(pc.equal(text, ""), None, text))
        return np.asarray(numbers.cast(pa.int64()).fill_null(default))

    def number(self, name: str, default: int = 0) -> _Integers:
        return self._read(name, lambda text: text, default)

    def choice(self, name: str, *choices: str) -> _Integers:
        """The place of the group's text among the choices, or -1."""
        return self._read(name, lambda t: pc.index_in(pc.ascii_lower(t), pa.array(choices)), -1)

    def billionths(self) -> _Integers:
        return self._read("fraction", lambda text: pc.ascii_rpad(text, 9, "0"), 0)

    def sign(self) -> _Integers:
        return np.where(self.choice("sign", "-") == 0, -1, 1)


def _from_epoch_text(text: pa.Array) -> pa.Array:
    parts = _Parts(text, _EPOCH_TEXT)
    sign = parts.sign()
    return _from_epoch(sign * parts.number("whole"), sign * parts.billionths(), parts.matched)


def _days_since_epoch(year: _Integers, month: _Integers, day: _Integers | int) -> _Integers:
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    return np.asarray(months.astype("datetime64[D]").astype(np.int64) + day - 1)


def _latest_year(month: _Integers, day: _Integers, now_ns: int) -> _Integers:
    tomorrow = time.gmtime(now_ns // _SECOND_NS + _DAY_SECONDS)
    year = tomorrow.tm_year - (month * 32 + day > tomorrow.tm_mon * 32 + tomorrow.tm_mday)
    return np.where((month == 2) & (day == 29), year - year % 4, year)


def _from_parts(text: pa.Array, spelling: str, zone: str, now_ns: int | None) -> pa.Array:
    parts = _Parts(text, rf"(?i)^\[?{spelling}\]?$")
    if not parts.matched.any():
        return pa.nulls(len(text), TIME_TYPE)
    month = parts.number("month") + parts.choice("month_name", *_MONTHS) + 1
    year, day = parts.number("year", -1), parts.number("day")
    year = np.where(year < 0, _latest_year(month, day, now_ns or time.time_ns()), year)
    hour, minute, second = (parts.number(name) for name in ("hour", "minute", "second"))
    half = parts.choice("half", "a", "p")
    offset_minutes = parts.number("offset_hours") * 60 + parts.number("offset_minutes")
    days = _days_since_epoch(year, month, day)
    valid = parts.matched & (month >= 1) & (month <= 12) & (day >= 1)
    valid &= days < _days_since_epoch(year, month + 1, 1)
    valid &= (hour < np.where(half < 0, 24, 13)) & (minute < 60) & (second <= 60)
    valid &= offset_minutes <= 18 * 60

    hour = np.where(half < 0, hour, hour % 12 + 12 * half)
    seconds = days * _DAY_SECONDS + hour * 3600 + minute * 60 + second
    seconds -= parts.sign() * offset_minutes * 60
    valid &= np.abs(seconds) <= _LAST_SECOND
    times = _times(seconds * _SECOND_NS + parts.billionths(), valid)
    has_offset = (parts.choice("sign", "+", "-") >= 0) | (
        parts.choice("utc", "z", "utc", "gmt") >= 0
    )
    return pc.if_else(has_offset, times, _in_zone(times, zone))
