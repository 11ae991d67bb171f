"""Time modifiers such as `-1d@d`, and spans such as `5m`."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from typing import Any
from zoneinfo import ZoneInfo

from dateutil.relativedelta import relativedelta

from opsql.errors import unknown_name
from opsql.translators.search.conversions import read_moment, read_number
from opsql.translators.search.nodes import MistakeError
from opsql.translators.search.values import (
    DOUBLE,
    INTEGER,
    TIMESTAMP,
    Binding,
    FineMoment,
    Value,
    literal,
    nanosecond_of,
    quote,
)

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)

_SPELLINGS = {
    "millisecond": "ms millis millisecond milliseconds",
    "second": "s sec secs second seconds",
    "minute": "m min mins minute minutes",
    "hour": "h hr hrs hour hours",
    "day": "d day days",
    "week": "w wk wks week weeks",
    "month": "mon month months",
    "quarter": "q qtr qtrs quarter quarters",
    "year": "y yr yrs year years",
}
_UNITS = {
    spelling: unit for unit, spellings in _SPELLINGS.items() for spelling in spellings.split()
}
_FRACTIONS = {"us": Fraction(1, 1000), "cs": Fraction(10), "ds": Fraction(100)}
_MILLISECONDS = {
    "millisecond": 1,
    "second": 1000,
    "minute": 60_000,
    "hour": 3_600_000,
    "day": 86_400_000,
    "week": 604_800_000,
}
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_STEP = re.compile(r"([+-])(\d{0,12})([a-z]+)|@w([0-7])|@([a-z]+)")
_MONTH = re.compile(r"(?<![A-Za-z])M(?![A-Za-z])")
_SPAN = re.compile(r"(\d{1,12}(?:\.\d{1,12})?)?\s*([A-Za-z]+)", re.ASCII)
_LONGEST_SPAN = 1200 * 31 * _MILLISECONDS["day"]
_SMALLER_FIELDS = ("microsecond", "second", "minute", "hour")


def _unit(spelling: str) -> str:
    if spelling not in _UNITS:
        raise MistakeError(unknown_name("time unit", spelling, _UNITS))
    return _UNITS[spelling]


@dataclass(frozen=True)
class Period:
    """Both ends are included, and either may be open."""

    earliest: datetime | None = None
    latest: datetime | None = None

    def within(self, other: Period) -> Period:
        starts = filter(None, (self.earliest, other.earliest))
        ends = filter(None, (self.latest, other.latest))
        return Period(max(starts, default=None), min(ends, default=None))


ALL_TIME = Period()


@dataclass(frozen=True)
class Span:
    count: int
    unit: str

    @classmethod
    def read(cls, text: str) -> Span:
        found = _SPAN.fullmatch(text)
        if not found or not (count := Fraction(found[1] or 1)):
            raise MistakeError(f"'{text}' is not a length of time such as 30s, 5m, 1h or 1d")
        spelling = _MONTH.sub("mon", found[2]).lower()
        unit = "millisecond" if spelling in _FRACTIONS else _unit(spelling)
        count *= _FRACTIONS.get(spelling, 1)
        if count.denominator > 1 and unit in _MILLISECONDS:
            count, unit = count * _MILLISECONDS[unit], "millisecond"
        if count.denominator > 1:
            raise MistakeError("a span is a whole number of milliseconds or of months")
        span = cls(int(count), unit)
        if span.longest > _LONGEST_SPAN:
            raise MistakeError("a span may be at most 100 years")
        return span

    @property
    def longest(self) -> int:
        """In milliseconds."""
        return self.milliseconds or self.count * _MONTHS[self.unit] * 31 * _MILLISECONDS["day"]

    @property
    def milliseconds(self) -> int | None:
        """None for months and years, which vary."""
        return self.count * _MILLISECONDS[self.unit] if self.unit in _MILLISECONDS else None

    def bucket(self, time: Value, zone: str) -> Value:
        """The start of the span that holds the time. Spans count from 1970, weeks from a Monday."""
        if self.count == 1:
            return Value(f"date_trunc('{self.unit}', {time.sql})", time.type)
        if self.milliseconds is None:
            months = f"(year({time.sql}) - 1970) * 12 + month({time.sql}) - 1"
            size, start = self.count * _MONTHS[self.unit], Span(1, "month").bucket(time, zone)
            back = f"-((({months}) % {size} + {size}) % {size})"
            return Value(f"date_add('month', {back}, {start.sql})", time.type)
        # Longer spans follow the wall clock. Shorter ones must not merge the hour that repeats.
        local = zone != "UTC" and self.milliseconds > _MILLISECONDS["hour"]
        arguments = [self._interval, f"CAST({time.sql} AS TIMESTAMP(9))" if local else time.sql]
        arguments += ["TIMESTAMP '1970-01-05 00:00:00'"] * (self.unit == "week")
        start = Value(f"time_bucket({', '.join(arguments)})", time.type)
        return Value(f"with_timezone({start}, {quote(zone)})", time.type) if local else start

    def aligned_bucket(self, time: Value, origin: datetime) -> Value:
        return Value(f"time_bucket({self._interval}, {time.sql}, {literal(origin)})", time.type)

    @property
    def _interval(self) -> str:
        if self.unit == "millisecond":
            return f"INTERVAL '{self.count / 1000:.3f}' SECOND"
        if self.unit == "week":
            return f"INTERVAL '{self.count * 7}' DAY"
        return f"INTERVAL '{self.count}' {self.unit.upper()}"

    def shift(self, time: Value, times: Value | None = None) -> Value:
        """The time moved on by this span, or by a number of them."""
        amount = f"{self.count} * {times}" if times else self.count
        return Value(f"date_add('{self.unit}', {amount}, {time.sql})", time.type)

    def seconds(self, start: Value, zone: str) -> Value:
        """The length of the span that starts then. Where clocks change, days vary too."""
        if self.milliseconds and (zone == "UTC" or self.unit not in ("day", "week")):
            return Value(f"{self.milliseconds / 1000!r}e0", DOUBLE)
        end = self.shift(Value(start.sql, TIMESTAMP))
        return Value(f"to_unixtime({end.sql}) - to_unixtime({start.sql})", DOUBLE, Binding.SUM)

    def after(self, moment: datetime, sign: int = 1) -> datetime:
        count = sign * self.count
        if self.unit in _MONTHS:
            moved: datetime = moment + relativedelta(months=count * _MONTHS[self.unit])
            return moved
        step = timedelta(milliseconds=count * _MILLISECONDS[self.unit])
        # Days follow the wall clock; an hour is an hour even when clocks change.
        if self.unit in ("day", "week"):
            return moment + step
        return (moment.astimezone(UTC) + step).astimezone(moment.tzinfo)


def epoch_milliseconds(time: Value) -> Value:
    return Value(f"date_diff('millisecond', {literal(EPOCH)}, {time.sql})", INTEGER)


def read_time_modifier(text: str, now: Callable[[], datetime], zone: str) -> datetime:
    """An absolute time, epoch seconds, or offsets and snaps applied to the present."""
    try:
        moment = _absolute(text, zone) or _relative(_MONTH.sub("mon", text).lower(), now, zone)
        if moment:
            return FineMoment.of(moment.astimezone(UTC), nanosecond_of(moment))
    except OverflowError, ValueError, OSError:
        raise MistakeError(f"the time '{text}' is out of range") from None
    raise MistakeError(f"'{text}' is not a time such as -15m, -1d@d, now or '2024-02-01 09:13:00'")


def _absolute(text: str, zone: str) -> datetime | None:
    if text[:1].isdigit() and (seconds := read_number(text)) is not None:
        return datetime.fromtimestamp(seconds, UTC)
    return read_moment(re.sub(r"^(\d\d)/(\d\d)/(\d{4}):", r"\3-\1-\2 ", text), zone)


def _relative(text: str, now: Callable[[], datetime], zone: str) -> datetime | None:
    steps = text.removeprefix("now").removeprefix("()")
    if not text or _STEP.sub("", steps):
        return None
    moment = now().astimezone(ZoneInfo(zone))
    for sign, count, unit, weekday, snap in _STEP.findall(steps):
        if sign:
            moment = Span(int(count or 1), _unit(unit)).after(moment, int(f"{sign}1"))
        else:
            moment = _snapped(moment, _unit(snap or "w"), int(weekday or 0))
    return moment


def _snapped(moment: datetime, unit: str, weekday: int) -> datetime:
    if unit == "millisecond":
        return moment.replace(microsecond=moment.microsecond // 1000 * 1000)
    cleared = _SMALLER_FIELDS.index(unit) if unit in _SMALLER_FIELDS else len(_SMALLER_FIELDS)
    zeros: dict[str, Any] = dict.fromkeys(_SMALLER_FIELDS[:cleared], 0)
    moment = moment.replace(**zeros)
    if unit == "week":
        return moment - timedelta(days=(moment.isoweekday() - weekday) % 7)
    if unit in _MONTHS:
        return moment.replace(month=moment.month - (moment.month - 1) % _MONTHS[unit], day=1)
    return moment
