"""Dates and times: reading them from text and working on them, as constants and in DuckDB."""

import re
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

from opsql.errors import ProgrammingError
from opsql.translators.sql import types as t
from opsql.translators.sql.plan import Constant
from opsql.translators.sql.templates import floor_remainder, let, quote

NANOS_PER_MILLI = 1_000_000
NANOS_PER_SECOND = 1_000_000_000
MILLIS = {"millisecond": 1, "second": 1000, "minute": 60_000, "hour": 3_600_000, "day": 86_400_000}
MICROS_PER_DAY = 86_400_000_000
MONTHS = {"month": 1, "quarter": 3, "year": 12}
NANOSECOND_RANGE = range(-(2**63) + 86_400 * NANOS_PER_SECOND * 2, 2**63 - 1)
CALENDAR_RANGE = range(-62_135_596_800 * NANOS_PER_SECOND, 253_402_300_800 * NANOS_PER_SECOND)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_OFFSET = re.compile(r"(?:UTC|GMT)?([+-])(\d\d?)(?::?([0-5]\d))?")
_TIMESTAMP = re.compile(
    r"(\d{4})-(\d\d?)-(\d\d?)(?:[ T](\d\d?):(\d\d?)(?::(\d\d?)(?:\.(\d+))?)?)?\s*(.*)"
)


def zone_name(text: str) -> str:
    """A zone as Trino and Arrow spell it."""
    if offset := _OFFSET.fullmatch(text):
        sign, hours, minutes = offset[1], int(offset[2]), int(offset[3] or 0)
        if hours * 60 + minutes <= 14 * 60:
            return f"{sign}{hours:02}:{minutes:02}" if hours or minutes else "UTC"
    if text.upper() in ("Z", "UTC", "GMT", "UT", "ETC/UTC", "ETC/GMT"):
        return "UTC"
    try:
        return ZoneInfo(text).key
    except KeyError, ValueError, OSError:
        raise ProgrammingError(f"unknown time zone '{text}'") from None


@lru_cache(maxsize=256)
def fixed_offset(zone: str) -> int | None:
    """Seconds ahead of UTC, unless the zone has rules. A zoneless time counts as UTC."""
    if offset := _OFFSET.fullmatch(zone):
        return int(offset[1] + "1") * (int(offset[2]) * 3600 + int(offset[3]) * 60)
    return 0 if zone in ("", "UTC") else None


def _rules(zone: str) -> tzinfo:
    offset = fixed_offset(zone)
    return ZoneInfo(zone) if offset is None else timezone(timedelta(seconds=offset))


def to_datetime(nanos: int, zone: str) -> datetime:
    return (_EPOCH + timedelta(microseconds=nanos // 1000)).astimezone(_rules(zone))


def to_nanos(clock: date, zone: str) -> int:
    """The instant at which clocks in a zone show this. Of two such instants, the earlier."""
    if not isinstance(clock, datetime):
        clock = datetime.combine(clock, datetime.min.time())
    return (clock.replace(tzinfo=_rules(zone), fold=0) - _EPOCH) // timedelta(microseconds=1) * 1000


def round_nanos(nanos: int, precision: int) -> int:
    step: int = 10 ** (9 - precision)
    return (nanos + step // 2) // step * step


def read_timestamp(text: str) -> Constant | None:
    """A timestamp with the precision and zone that the text shows."""
    if not (match := _TIMESTAMP.fullmatch(text.strip())):
        return None
    *fields, fraction, zone = match.groups("")
    try:
        zone = zone and zone_name(zone)
        year, month, day, hour, minute, second = (int(field or 0) for field in fields)
        nanos = to_nanos(datetime(year, month, day, hour, minute, second, tzinfo=UTC), zone)
    except ValueError, OverflowError, ProgrammingError:
        return None
    nanos += (int(fraction[:10].ljust(10, "0")) + 5) // 10
    return Constant(nanos, t.timestamp(min(len(fraction), 9), zone))


def read_date(text: str) -> Constant | None:
    midnight = read_timestamp(text.strip() + " 0:0")
    return midnight and Constant(to_datetime(midnight.value, "").date(), t.DATE)


def read_time(text: str) -> Constant | None:
    first_day = read_timestamp("1970-01-01 " + text.strip()) if ":" in text else None
    if first_day is None or first_day.type.zone or first_day.type.precision > 6:
        return None
    return Constant(first_day.value // 1000, t.time(first_day.type.precision))


def local_time(constant: Constant) -> datetime:
    """A date or timestamp as clocks in its zone show it."""
    nanos = to_nanos(constant.value, "") if constant.type == t.DATE else constant.value
    return to_datetime(nanos, constant.type.zone)


def nanos_of(sql: str, of: t.Type) -> str:
    """The nanoseconds beyond the last whole microsecond."""
    return floor_remainder(f"epoch_ns({sql})", 1000) if of.precision > 6 else "0"


def micros(sql: str, of: t.Type) -> str:
    """A date or timestamp as DuckDB's TIMESTAMP, rounded down. DuckDB's own cast rounds up too."""
    if of.precision > 6:
        return f"make_timestamp((epoch_ns({sql}) - {nanos_of(sql, of)}) // 1000)"
    return f"CAST({sql} AS TIMESTAMP)" if of == t.DATE else sql


def widen(sql: str, to: t.Type, nanos: str = "0") -> str:
    """The reverse of `micros`."""
    if to.precision > 6:
        return f"make_timestamp_ns(epoch_us({sql}) * 1000 + {nanos})"
    return f"CAST({sql} AS DATE)" if to == t.DATE else sql


def clock_at(sql: str, zone: str) -> str:
    """What clocks in a zone show at a TIMESTAMP in UTC."""
    if (offset := fixed_offset(zone)) is None:
        return f"timezone({quote(zone)}, make_timestamptz(epoch_us({sql})))"
    return f"({sql} + to_seconds({offset}))" if offset else sql


def instant_at(sql: str, zone: str) -> str:
    """The reverse of `clock_at`."""
    if (offset := fixed_offset(zone)) is not None:
        return f"({sql} - to_seconds({offset}))" if offset else sql
    # When clocks go back, DuckDB takes the later of the two instants and Trino the earlier.
    eve = "(clock - to_days(1))"
    earlier = f"make_timestamp(epoch_us(clock) - epoch_us({clock_at(eve, zone)}) + epoch_us({eve}))"
    later = f"make_timestamp(epoch_us(timezone({quote(zone)}, clock)))"
    choice = f"CASE WHEN {clock_at('earlier', zone)} = clock THEN earlier ELSE {later} END"
    return let(let(choice, earlier=earlier), clock=sql)


def clock(sql: str, of: t.Type) -> str:
    """A date or timestamp as clocks in its zone show it."""
    return clock_at(micros(sql, of), of.zone)


def offset_seconds(sql: str, of: t.Type) -> str:
    if (offset := fixed_offset(of.zone)) is not None:
        return f"CASE WHEN {sql} IS NOT NULL THEN {offset} END"
    return f"((epoch_us({clock(sql, of)}) - epoch_us({micros(sql, of)})) // 1000000)"


def offset_text(sql: str, of: t.Type, separator: str = ":") -> str:
    sign = "CASE WHEN ahead < 0 THEN '-' ELSE '+' END"
    digits = f"printf('%02d{separator}%02d', abs(ahead) // 3600, abs(ahead) // 60 % 60)"
    return let(f"{sign} || {digits}", ahead=offset_seconds(sql, of))


def fraction_digits(sql: str, of: t.Type, count: int) -> str:
    return f"left(strftime({sql}, '%n'), {count})" if of != t.DATE else quote("0" * count)


def clock_text(sql: str, of: t.Type, separator: str = " ") -> str:
    seconds = f"strftime({clock(sql, of)}, '%Y-%m-%d{separator}%H:%M:%S')"
    if not of.precision:
        return seconds
    return f"({seconds} || '.' || {fraction_digits(sql, of, of.precision)})"
