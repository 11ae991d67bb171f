"""How columns hold times and spans of seconds, to the nanosecond."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

import polars as pl
import pyarrow as pa

from opsql.timestamps import check_zone

SECOND_NS = 10**9

MOMENT = pl.Struct({"utc_ns": pl.Int64, "offset_seconds": pl.Int64, "zone": pl.String})
"""A zoneless time has no offset and counts as UTC. Only a named zone is in `zone`."""

SECONDS = pl.Duration("ns")
"""A number of seconds, which is an integer to scripts unless it has a fraction."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


@lru_cache(1024)
def find_zone(name: str) -> tzinfo:
    check_zone(name)
    if offset := re.fullmatch(r"([+-])(\d\d):?(\d\d)?", name):
        span = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(span if offset[1] == "+" else -span)
    return ZoneInfo(name)


def build(utc_ns: pl.Series, offset_seconds: pl.Series | None, zone: str | None) -> pl.Series:
    utc = pl.col("utc_ns")
    members = pl.struct(
        utc,
        offset_seconds=pl.lit(offset_seconds).cast(pl.Int64),
        zone=pl.lit(zone, pl.String),
    )
    return utc_ns.to_frame("utc_ns").select(pl.when(utc.is_not_null()).then(members)).to_series()


def instants(times: pl.Series) -> pl.Series:
    return times.struct.field("utc_ns")


def epoch_seconds(times: pl.Series) -> pl.Series:
    return instants(times).cast(SECONDS)


def wall_clock(times: pl.Series) -> pl.Series:
    offsets = times.struct.field("offset_seconds").fill_null(0)
    return (instants(times) + offsets * SECOND_NS).cast(pl.Datetime("ns"))


def epoch_ns(time: datetime) -> int:
    return ((time if time.tzinfo else time.replace(tzinfo=UTC)) - _EPOCH) // _MICROSECOND * 1000


def from_datetimes(times: Sequence[datetime | None]) -> pl.Series:
    """Raises OverflowError for a year outside 1678 to 2261."""

    def members(time: datetime) -> tuple[int, int | None, str | None]:
        offset = time.utcoffset()
        seconds = None if offset is None else int(offset.total_seconds())
        return epoch_ns(time), seconds, getattr(time.tzinfo, "key", None)

    struct = pa.struct({"utc_ns": pa.int64(), "offset_seconds": pa.int64(), "zone": pa.string()})
    return pl.Series(pa.array([time and members(time) for time in times], struct))


def to_datetimes(times: pl.Series) -> list[datetime | None]:
    def convert(utc_ns: int | None, offset: int | None, zone: str | None) -> datetime | None:
        if utc_ns is None:
            return None
        time = _EPOCH + utc_ns // 1000 * _MICROSECOND
        if offset is None:
            return time.replace(tzinfo=None)
        return time.astimezone(find_zone(zone) if zone else timezone(timedelta(seconds=offset)))

    return [convert(*members) for members in times.struct.unnest().iter_rows()]


def as_text(times: pl.Series) -> pl.Series:
    """As Python prints a datetime, with three more digits if there are nanoseconds."""
    clock = pl.lit(wall_clock(times)).dt.to_string("%Y-%m-%d %H:%M:%S%.9f")
    offset = pl.lit(times.struct.field("offset_seconds"))
    hours, minutes = (
        part.cast(pl.String).str.zfill(2)
        for part in (offset.abs() // 3600, offset.abs() // 60 % 60)
    )
    sign = pl.when(offset < 0).then(pl.lit("-")).otherwise(pl.lit("+"))
    suffix = (sign + hours + ":" + minutes).fill_null("")
    return pl.select(
        clock.str.strip_suffix(".000000000").str.strip_suffix("000") + suffix
    ).to_series()


def seconds_of(nanoseconds: int) -> float:
    whole, fraction = divmod(nanoseconds, SECOND_NS)
    return nanoseconds / SECOND_NS if fraction else whole


def seconds_as_numbers(spans: pl.Series) -> list[float | None]:
    return [ns and seconds_of(ns) for ns in spans.cast(pl.Int64).to_list()]


def whole_seconds(spans: pl.Series) -> pl.Series | None:
    """The spans as integers, unless one has a fraction."""
    nanoseconds = spans.cast(pl.Int64)
    return nanoseconds // SECOND_NS if (nanoseconds % SECOND_NS == 0).all() else None


def seconds_as_text(spans: pl.Series) -> pl.Series:
    if (whole := whole_seconds(spans)) is not None:
        return whole.cast(pl.String)
    ns = pl.lit(spans.cast(pl.Int64))
    sign = pl.when(ns < 0).then(pl.lit("-")).otherwise(pl.lit(""))
    fraction = (ns.abs() % SECOND_NS).cast(pl.String).str.zfill(9).str.strip_chars_end("0")
    text = sign + (ns.abs() // SECOND_NS).cast(pl.String) + "." + fraction
    return pl.select(text.str.strip_suffix(".")).to_series()
