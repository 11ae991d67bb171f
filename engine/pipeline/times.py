"""Reads a column as times, by one rule for zones, formats and missing years."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from opsql.engine.pipeline import moments, values
from opsql.engine.pipeline.arguments import shown
from opsql.engine.pipeline.calls import packed, per_distinct, repair
from opsql.engine.pipeline.events import Events, Expression
from opsql.engine.pipeline.values import Constant, Value
from opsql.errors import DataError, ProgrammingError
from opsql.timestamps import parse_timestamps

_HALF_YEAR_NS = 182 * 86_400 * moments.SECOND_NS
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_NAME = rf"(?P<month_name>{'|'.join(_MONTHS)})[a-z]*"
_WEEKDAY = "(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
_DAY = " ?(?P<day>3[01]|[12][0-9]|0?[1-9])"
_OFFSET = r"(?P<offset>z|utc|gmt|[+-][0-9]{2}(?::?[0-9]{2})?)"
_DIRECTIVES = {
    "Y": "(?P<year>[0-9]{4})",
    "y": "(?P<short_year>[0-9]{2})",
    "m": "(?P<month>1[0-2]|0?[1-9])",
    **dict.fromkeys("bBh", _MONTH_NAME),
    **dict.fromkeys("de", _DAY),
    **dict.fromkeys("aA", _WEEKDAY),
    "H": "(?P<hour>2[0-3]|[01]?[0-9])",
    "I": "(?P<short_hour>1[0-2]|0?[1-9])",
    "p": "(?P<half>[ap])m",
    "M": "(?P<minute>[0-5]?[0-9])",
    "S": "(?P<second>60|[0-5]?[0-9])",
    "f": "(?P<fraction>[0-9]{1,9})",
    "z": _OFFSET,
    "Z": "(?P<offset>z|utc|gmt)",
    "s": r"(?P<epoch>-?[0-9]+(?:\.[0-9]+)?)",
    "%": "%",
}
_SHORTHANDS = {"%T": "%H:%M:%S", "%F": "%Y-%m-%d", "%X": "%H:%M:%S", "%D": "%m/%d/%y"}
_RARE_DIRECTIVES = "cjuwxGUVW"
_WRITTEN_OFFSET = (
    rf"(?i)(?:[0-9]:[0-9]{{2}}|[t _][0-9]{{6}}|[0-9]{{14}})(?:[.,][0-9]+)?(?: ?[ap]m)? ?"
    rf"(?:utc|gmt)??{_OFFSET}(?:$|[^+\-])"
)


@lru_cache(256)
def layout(format_: str) -> str | None:
    """A regex for a `strptime` format, or None if only Python can read that format."""
    tokens = re.findall(r"%.?|\s+|.", re.sub("%.", lambda m: _SHORTHANDS.get(m[0], m[0]), format_))
    directives = [token[1:] for token in tokens if token[0] == "%"]
    for directive in directives:
        if not directive or directive not in (*_DIRECTIVES, *_RARE_DIRECTIVES):
            raise ProgrammingError(f"'%{directive}' is not a directive of time formats")
    if not set(directives) <= set(_DIRECTIVES):
        return None
    pieces = (
        _DIRECTIVES[t[1]] if t[0] == "%" else r"\s+" if t.isspace() else f"\\x{{{ord(t):x}}}"
        for t in tokens
    )
    pattern = rf"(?i)^\s*{''.join(pieces)}\s*$"
    groups = re.findall(r"\?P<(\w+)>", pattern)
    if not groups or len(set(groups)) < len(groups):
        raise ProgrammingError("a time format must name each part of a time at most once")
    return pattern


def _respell(text: pl.Series, pattern: str) -> pl.Series:
    """Text in a given layout, in a spelling that `parse_timestamps` reads."""
    parts = text.str.extract_groups(pattern).struct.unnest()
    if "epoch" in parts:
        return parts["epoch"]

    def part(name: str, default: str) -> pl.Expr:
        return pl.col(name) if name in parts else pl.lit(default)

    numbers = [f"{number:02}" for number in range(1, 13)]
    month, hour = part("month", "1").str.zfill(2), part("hour", "0")
    if "month_name" in parts:
        month = pl.col("month_name").str.to_lowercase().replace(_MONTHS, numbers)
    if "short_hour" in parts:
        afternoon = part("half", "a").str.to_lowercase() == "p"
        hour = (pl.col("short_hour").cast(pl.Int32) % 12 + afternoon * 12).cast(pl.String)
    day = part("day", "1").str.zfill(2)
    if "year" in parts:
        calendar = [pl.col("year"), "-", month, "-", day]
    elif "short_year" in parts:
        century = pl.when(pl.col("short_year") < "69").then(pl.lit("20")).otherwise(pl.lit("19"))
        calendar = [century, pl.col("short_year"), "-", month, "-", day]
    else:
        calendar = [month.replace(numbers, _MONTHS), " ", day]
    minute, second = (part(name, "0").str.zfill(2) for name in ("minute", "second"))
    clock = [" ", hour.str.zfill(2), ":", minute, ":", second, ".", part("fraction", "0")]
    pieces = [pl.lit(p) if isinstance(p, str) else p for p in (*calendar, *clock)]
    return parts.with_columns(text=pl.concat_str([*pieces, part("offset", "")]))["text"]


def _written_offsets(text: pl.Series) -> pl.Series:
    offset = pl.lit(text).str.extract(_WRITTEN_OFFSET).str.replace(":", "", literal=True)
    hhmm = offset.str.pad_end(5, "0").cast(pl.Int64, strict=False)
    seconds = hhmm.sign() * (hhmm.abs() // 100 * 3600 + hhmm.abs() % 100 * 60)
    return pl.select(pl.when(offset.is_not_null()).then(seconds.fill_null(0))).to_series()


def in_zone(utc_ns: pl.Series, zone: str) -> pl.Series:
    local = pc.local_timestamp(utc_ns.to_arrow().view(pa.timestamp("ns", zone)))
    offsets = (pl.Series(local.view(pa.int64())) - utc_ns) // moments.SECOND_NS
    return moments.build(utc_ns, offsets, None if zone[0] in "+-" else zone)


def relabel(times: pl.Series, zone: str) -> pl.Series:
    """The same clock readings, taken to be in another zone."""
    return in_zone(_instants(moments.wall_clock(times), zone, None), zone)


def _instants(column: pl.Series, zone: str, latest_ns: int | None) -> pl.Series:
    return pl.Series(parse_timestamps(column.to_arrow(), zone, now_ns=latest_ns).view(pa.int64()))


def check_fixed_zone(zone: Expression) -> None:
    if isinstance(zone, Constant) and zone.value:
        moments.find_zone(values.to_text(zone.value))


def as_seconds(times: Value, events: Events) -> Value:
    if isinstance(times, pl.Series) and times.dtype == moments.MOMENT:
        return moments.epoch_seconds(times)
    return packed(
        per_distinct(lambda t: t and moments.seconds_of(moments.epoch_ns(t)), [times], events)
    )


@dataclass(frozen=True)
class TimeReader:
    """Zoneless text is in the zone given, else in `default_zone`. A given zone is also shown."""

    default_zone: str
    reference: datetime | None
    formats: Sequence[str] = ()
    needs_offsets: bool = True
    """False when only the instant will be used."""

    def reading(self, value: Expression, zone: Expression) -> Expression:
        """The expression that reads another's value. Formats and a fixed zone are checked now."""
        for format_ in self.formats:
            layout(format_)
        check_fixed_zone(zone)
        return lambda events: self.read(value(events), zone(events), events)

    def read(self, value: Value, zone: Value, events: Events) -> Value:
        if isinstance(zone, Constant):
            return self._read_in(value, zone.value, events)
        # A zone that differs by event: the events of each zone are read together.
        parts = []
        for name, rows in values.group_rows(values.as_text(zone, len(events)), len(events)):
            some = values.take(value, rows)
            times = events.evaluate(lambda e, v=some, z=name: self._read_in(v, z, e), rows)  # type: ignore[misc]
            parts.append((rows, times))
        return values.choose(parts, len(events))

    def _read_in(self, value: Value, zone: str | None, events: Events) -> Value:
        try:
            if zone:
                moments.find_zone(zone)
        except ProgrammingError as error:
            events.fail(np.arange(len(events)), error)
            return values.NONE
        column = values.expand(value, len(events))
        if isinstance(column, pl.Series) and column.dtype == moments.MOMENT:
            return self._place(column, zone) if zone else column
        is_number = isinstance(column, pl.Series) and column.dtype.is_numeric()
        source = column if is_number and not self.formats else values.as_text(column, len(events))
        assert isinstance(source, pl.Series)
        examples, codes = values.number_distinct(source.to_arrow())
        times = self._parse(source.gather(examples), zone).gather(codes)
        if times.null_count() == source.null_count():
            return times
        unread = values.rows_where(times.is_null() & source.is_not_null())
        return repair(times, unread, lambda odd: self._parse_one(odd, zone), [column], events)

    def _place(self, times: pl.Series, zone: str) -> pl.Series:
        zoneless = times.struct.field("offset_seconds").is_null()
        return relabel(times, zone).zip_with(zoneless, in_zone(moments.instants(times), zone))

    def _parse(self, source: pl.Series, zone: str | None) -> pl.Series:
        latest_ns = moments.epoch_ns(self.reference) + _HALF_YEAR_NS if self.reference else None
        assumed = zone or self.default_zone
        utc_ns, text = pl.Series([], dtype=pl.Int64).clear(len(source)), source.clear(len(source))
        for format_ in self.formats or [""]:
            pattern = layout(format_) if format_ else ""
            if pattern is None or not utc_ns.has_nulls():
                break
            spelled = _respell(source, pattern) if pattern else source
            unread = utc_ns.is_null()
            utc_ns = _instants(spelled, assumed, latest_ns).zip_with(unread, utc_ns)
            text = spelled.zip_with(unread, text)
        if not self.needs_offsets:
            return moments.build(utc_ns, None, None)
        if zone:
            return in_zone(utc_ns, zone)
        offsets = _written_offsets(text.cast(pl.String))
        written = moments.build(utc_ns, offsets, None)
        if assumed == "UTC":
            return written
        return written.zip_with(offsets.is_not_null(), in_zone(utc_ns, assumed))

    def _parse_one(self, value: Any, zone: str | None) -> datetime:
        """Rare formats and spellings, and years that a column of nanoseconds cannot hold."""
        parsed = value if isinstance(value, datetime) else self._guess(values.to_text(value))
        if parsed is None:
            wanted = f" in the format {' or '.join(self.formats)}" if self.formats else ""
            raise DataError(f"{shown(value)} is not a time{wanted}")
        if parsed.tzinfo:
            return parsed.astimezone(moments.find_zone(zone)) if zone else parsed
        if zone or self.default_zone != "UTC":
            return parsed.replace(tzinfo=moments.find_zone(zone or self.default_zone))
        return parsed

    def _guess(self, text: str) -> datetime | None:
        for format_ in self.formats:
            # From Python 3.15 on, a day cannot be read without a year.
            year, code = ("", "") if re.search("%[YyGcx]", format_) else ("1900 ", "%Y ")
            try:
                return datetime.strptime(year + text, code + format_)  # noqa: DTZ007
            except ValueError:
                continue
        return None if self.formats else _read_freely(text)


def _read_freely(text: str) -> datetime | None:
    """Only text that spells a whole date out, in a zone that leaves no doubt."""
    from dateutil import parser

    def known_zone(name: str | None, offset: int | None) -> int | None:
        if name and offset is None:
            raise ValueError(name)
        return offset

    if len(text) > 100 or not re.search(r"\d{4}", text):
        return None
    try:
        # What the text leaves out comes from `default`, so the two differ unless it is whole.
        one, other = (
            parser.parse(text, default=datetime(n, n, n), tzinfos=known_zone)  # noqa: DTZ001
            for n in (1, 3)
        )
    except ValueError, OverflowError:
        return None
    return one if one == other else None
