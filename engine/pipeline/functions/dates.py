"""Reads, shifts and writes times. A parameter annotated `datetime` takes any spelling of one."""

import re
import time
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal

import polars as pl

from opsql.engine.pipeline import moments, times, values
from opsql.engine.pipeline.arguments import Texts
from opsql.engine.pipeline.calls import Partly, Scalar
from opsql.engine.pipeline.events import Events, Expression
from opsql.engine.pipeline.values import NONE, Constant
from opsql.engine.pipeline.words import Site, form, scalar
from opsql.errors import ProgrammingError

_DEFAULT_FORMAT = "%Y-%m-%d %H:%M:%S"
_UNIT_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400}
_UNIT_MONTHS = {"month": 1, "quarter": 3, "half_year": 6, "year": 12}
_UNIT = re.compile(
    rf"(?:([1-9]\d{{0,5}})_)?({'|'.join([*_UNIT_SECONDS, 'week', *_UNIT_MONTHS])})s?"
)
_WEEKDAYS = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")

_Property = Literal[
    "year", "month", "day", "hour", "minute", "second", "microsecond",
    "weekday", "weekdayname", "weekdayshortname", "monthname", "monthshortname",
    "dayofyear", "dayofweek", "weekofyear", "weekofyear_m", "tzname", "quarter",
]  # fmt: skip
_PROPERTY_FORMATS = {
    "year": "%Y", "month": "%m", "day": "%d", "hour": "%H", "minute": "%M", "second": "%S",
    "microsecond": "%f", "dayofyear": "%j", "dayofweek": "%w", "weekofyear": "%U",
    "weekofyear_m": "%W", "weekdayname": "%A", "weekdayshortname": "%a", "monthname": "%B",
    "monthshortname": "%b", "tzname": "%Z",
}  # fmt: skip


def _is_times(value: Any) -> bool:
    return isinstance(value, pl.Series) and value.dtype == moments.MOMENT


@form()
def dt_parse(
    value: Expression, tz: Expression = NONE, formats: Texts | None = None, *, site: Site
) -> Expression:
    return site.time_reader(formats or ()).reading(value, tz)


@form()
def dt_strptime(value: Expression, fmt: Texts, tz: Expression = NONE, *, site: Site) -> Expression:
    return dt_parse(value, tz, fmt, site=site)


@form()
def dt_fromtimestamp(value: Expression, tz: Expression = NONE, *, site: Site) -> Expression:
    return dt_parse(value, tz, ["%s"], site=site)


@form()
def dt_utcfromtimestamp(value: Expression) -> Expression:
    return times.TimeReader("UTC", None, ["%s"]).reading(value, NONE)


@form()
def dt_parsetimestamp(
    value: Expression, tz: Expression = NONE, formats: Texts | None = None, *, site: Site
) -> Expression:
    read = site.time_reader(formats or (), needs_offsets=False).reading(value, tz)
    return lambda events: times.as_seconds(read(events), events)


@form()
def dt_totimestamp(value: Expression, *, site: Site) -> Expression:
    return dt_parsetimestamp(value, site=site)


def _clock(_events: Events) -> Constant:
    return Constant(time.time_ns() // 1000 * 1000)


@form(is_pure=False)
def dt_now(tz: Expression = NONE, *, site: Site) -> Expression:
    return dt_parse(_clock, tz, site=site)


@form(is_pure=False)
def dt_utcnow() -> Expression:
    return dt_utcfromtimestamp(_clock)


@form(is_pure=False)
def dt_today(tz: Expression = NONE, *, site: Site) -> Expression:
    return dt_str(_clock, "%Y-%m-%d", tz, site=site)


@form(is_pure=False)
def dt_currentstamp() -> Expression:
    return lambda _events: Constant(int(time.time()))


def _format_columns(value: Any, fmt: Any) -> pl.Series | None:
    """Only for the directives that chrono, which polars uses, writes as Python does."""
    if not _is_times(value) or not re.fullmatch(r"(?:[^%\0]|%[YymdHMSIpjaAbBUWwf%])+", fmt):
        return None
    chrono = re.sub("%.", lambda directive: directive[0].replace("f", "6f"), fmt)
    return moments.wall_clock(value).dt.to_string(chrono)


def _format(value: datetime, fmt: str) -> str:
    # The C library would take %s to be in the machine's own zone.
    seconds = str(moments.epoch_ns(value) // moments.SECOND_NS)
    return value.strftime(re.sub("%.", lambda m: seconds if m[0] == "%s" else m[0], fmt))


@form()
def dt_str(
    value: Expression, fmt: str = _DEFAULT_FORMAT, tz: Expression = NONE, *, site: Site
) -> Expression:
    return Scalar(_format, _format_columns)(dt_parse(value, tz, site=site), Constant(fmt))


form("dt_strftime")(dt_str)
form("dt_strftimestamp")(dt_str)


def _property_columns(value: Any, name: str) -> pl.Series | None:
    if not _is_times(value) or name not in ("year", "month", "day", "hour", "minute", "second"):
        return None
    part: pl.Series = getattr(moments.wall_clock(value).dt, name)()
    return part.cast(pl.Int64)


def _property(value: datetime, name: str) -> int | str:
    if name not in _PROPERTY_FORMATS:
        return value.weekday() if name == "weekday" else (value.month + 2) // 3
    text = value.strftime(_PROPERTY_FORMATS[name])
    return text if name.endswith("name") else int(text)


@form()
def dt_prop(value: Expression, name: _Property, tz: Expression = NONE, *, site: Site) -> Expression:
    return Scalar(_property, _property_columns)(dt_parse(value, tz, site=site), Constant(name))


def _check_unit(value: Any) -> str:
    if not _UNIT.fullmatch(unit := values.to_text(value)):
        raise ProgrammingError(f"'{unit}' is not a unit such as day, week, month or 5_minute")
    return unit


def _split_unit(unit: str) -> tuple[int, str]:
    count, name = _UNIT.findall(unit)[0]
    return int(count or 1), name


def _shifted(value: pl.Series, shift_ns: pl.Series | int) -> Partly:
    """In a named zone the offset may change on the way, which only Python works out."""
    members = value.struct.unnest().with_columns(utc_ns=moments.instants(value) + shift_ns)
    moved = pl.when(pl.col("utc_ns").is_not_null()).then(pl.struct(pl.all()))
    far = moments.instants(value).abs() > 2**62
    return Partly(members.select(moved).to_series(), members["zone"].is_not_null() | far)


def _truncate_columns(value: Any, unit: Any = "day") -> Partly | None:
    if not _is_times(value) or not isinstance(unit, str):
        return None
    count, name = _split_unit(unit)
    if not (seconds := count * _UNIT_SECONDS.get(name, 0)) or seconds > 10**9:
        return None
    return _shifted(value, -(moments.wall_clock(value).cast(pl.Int64) % (seconds * 10**9)))


@scalar(kernel=_truncate_columns)
def dt_truncate(value: datetime, unit: Annotated[str, _check_unit] = "day") -> datetime:
    count, name = _split_unit(unit)
    if name in _UNIT_MONTHS:
        months = value.year * 12 + value.month - 1
        year, month = divmod(months - months % (count * _UNIT_MONTHS[name]), 12)
        return datetime(year, month + 1, 1, tzinfo=value.tzinfo)
    first_day = 5 if name == "week" else 1  # 5 January 1970 was a Monday.
    step = timedelta(seconds=count * _UNIT_SECONDS.get(name, 7 * 86_400))
    since = value.replace(tzinfo=UTC) - datetime(1970, 1, first_day, tzinfo=UTC)
    return (value - since % step).replace(fold=value.fold)


_SHIFTS = {"weeks": 604_800, **{f"{unit}s": seconds for unit, seconds in _UNIT_SECONDS.items()}}


def _add_columns(value: Any, **amounts: Any) -> Partly | None:
    if not _is_times(value) or not all(k in _SHIFTS and type(n) is int for k, n in amounts.items()):
        return None
    shift_ns = sum(_SHIFTS[unit] * amount for unit, amount in amounts.items()) * 10**9
    return _shifted(value, shift_ns) if abs(shift_ns) < 2**61 else None


@scalar(kernel=_add_columns)
def dt_add(
    value: datetime,
    *,
    years: int = 0,
    months: int = 0,
    weeks: float = 0,
    days: float = 0,
    hours: float = 0,
    minutes: float = 0,
    seconds: float = 0,
    microseconds: float = 0,
    year: int | None = None,
    month: int | None = None,
    day: int | None = None,
    hour: int | None = None,
    minute: int | None = None,
    second: int | None = None,
    microsecond: int | None = None,
    weekday: Any = None,
) -> datetime:
    """Days and longer follow the calendar. Hours and shorter are time that passes."""
    from dateutil.relativedelta import relativedelta

    moved: datetime = value + relativedelta(
        years=years, months=months, days=7 * weeks + days, weekday=weekday,
        year=year, month=month, day=day,
        hour=hour, minute=minute, second=second, microsecond=microsecond,
    )  # fmt: skip
    span = timedelta(hours=hours, minutes=minutes, seconds=seconds, microseconds=microseconds)
    return (moved.astimezone(UTC) + span).astimezone(moved.tzinfo) if moved.tzinfo else moved + span


def _add_weekday(name: str) -> None:
    def weekday(n: int | None = None) -> Any:
        from dateutil import relativedelta

        return getattr(relativedelta, name)(n)

    scalar(f"dt_{name}")(weekday)


for _name in _WEEKDAYS:
    _add_weekday(_name)


def _difference_columns(left: Any, right: Any, unit: Any = "second") -> Partly | None:
    if not (_is_times(left) and _is_times(right) and isinstance(unit, str) and unit == "second"):
        return None
    later, earlier = moments.instants(left), moments.instants(right)
    far = (later.abs() > 2**62) | (earlier.abs() > 2**62)
    return Partly((later - earlier).cast(moments.SECONDS), far)


@scalar(kernel=_difference_columns)
def dt_diff(
    left: datetime, right: datetime, unit: Literal["second", "minute", "hour", "day"] = "second"
) -> float:
    nanoseconds = moments.epoch_ns(left) - moments.epoch_ns(right)
    whole, rest = divmod(nanoseconds, unit_ns := _UNIT_SECONDS[unit] * moments.SECOND_NS)
    return nanoseconds / unit_ns if rest else whole


def _rezone_columns(value: Any, tz: Any, reset: Any = False) -> pl.Series | None:
    if not _is_times(value) or not isinstance(tz, str) or not isinstance(reset, bool):
        return None
    return times.relabel(value, tz) if reset else times.in_zone(moments.instants(value), tz)


def _check_zone(value: Any) -> str:
    moments.find_zone(name := values.to_text(value))
    return name


@scalar(kernel=_rezone_columns)
def dt_astimezone(
    value: datetime, tz: Annotated[str, _check_zone], reset: bool = False
) -> datetime:
    zone = moments.find_zone(tz)
    if reset:
        return value.replace(tzinfo=zone)
    return value.replace(tzinfo=value.tzinfo or UTC).astimezone(zone)
