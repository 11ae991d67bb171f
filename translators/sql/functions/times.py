"""The clock, and arithmetic on dates and times.

What can be worked out from constants is, so that `now() - INTERVAL '1' HOUR` reaches a source.
"""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from math import floor, isfinite

from dateutil.relativedelta import relativedelta

from opsql.errors import ProgrammingError, unknown_name
from opsql.translators.sql import moments
from opsql.translators.sql import types as t
from opsql.translators.sql.casts import cast
from opsql.translators.sql.moments import MICROS_PER_DAY, MILLIS, MONTHS, NANOS_PER_MILLI
from opsql.translators.sql.plan import Call, Constant, Expression
from opsql.translators.sql.signatures import Function, Site
from opsql.translators.sql.templates import floor_remainder, let, unless

_DAYS = {"day": 1, "week": 7}
_UNITS = (*MILLIS, "week", *MONTHS)
_FIELDS = {
    "year": ("year", "The year."),
    "quarter": ("quarter", "The quarter, from 1 to 4."),
    "month": ("month", "The month, from 1 to 12."),
    "week|week_of_year": ("week", "The ISO week, from 1 to 53."),
    "year_of_week|yow": ("isoyear", "The year of the ISO week."),
    "day|day_of_month": ("day", "The day of the month."),
    "day_of_week|dow": ("isodow", "The day of the week, from 1 for Monday to 7."),
    "day_of_year|doy": ("dayofyear", "The day of the year."),
    "hour": ("hour", "The hour."),
    "minute": ("minute", "The minute."),
    "second": ("second", "The second."),
}
_CLOCK_FIELDS = {"hour": 24, "minute": 60, "second": 60, "millisecond": 1000}


def _now(site: Site) -> Expression:
    precision = int(site.text(0, "precision")) if site.arguments else 3
    if precision not in range(7 if site.name == "localtime" else 10):
        raise ProgrammingError(f"{site.name} cannot have {precision} digits")
    build = site.build
    now = Constant(
        build.now - build.now % 10 ** (9 - precision), t.timestamp(precision, build.zone)
    )
    local = {
        "current_date": t.DATE,
        "localtimestamp": t.timestamp(precision),
        "localtime": t.time(precision),
    }
    return build.cast(now, local.get(site.name, now.type))


def _unit(site: Site) -> str:
    unit, of = site.text(0, "unit").lower(), site.types[-1]
    if unit not in _UNITS:
        raise ProgrammingError(unknown_name("unit of time", unit, _UNITS))
    if of.name == ("date" if unit in _CLOCK_FIELDS else "time"):
        raise ProgrammingError(f"a {of.name} has no {unit}")
    return unit


def _on_clock(
    site: Site,
    index: int,
    sql: Callable[[str], str],
    fold: Callable[[datetime], datetime] | None,
    *,
    keep_nanos: bool,
) -> str | Expression:
    """Change what clocks show at the moment that is argument `index`."""
    moment, of, slot = site.arguments[index], site.type, f"${index}"
    if fold and isinstance(moment, Constant) and moment.value is not None:
        with suppress(OverflowError, ValueError):
            clock = fold(moments.local_time(moment))
            if of == t.DATE:
                return Constant(clock.date(), of)
            return Constant(moments.to_nanos(clock, of.zone) + moment.value % 1000 * keep_nanos, of)
    changed = moments.instant_at(sql(moments.clock(slot, of)), of.zone)
    return moments.widen(changed, of, moments.nanos_of(slot, of) if keep_nanos else "0")


def _add(site: Site, unit: str, amount: int, moment: int, sign: int = 1) -> str | Expression:
    """`amount` and `moment` are the numbers of those arguments."""
    of, known, count = site.type, site.known(amount), f"{sign} * ${amount}"
    if of.name == "time":
        return floor_remainder(f"${moment} + {count} * {MILLIS[unit] * 1000}", MICROS_PER_DAY)
    if unit in _CLOCK_FIELDS:
        nanos = MILLIS[unit] * NANOS_PER_MILLI
        if None not in (known, site.known(moment)):
            result = site.known(moment) + sign * known * nanos
            if result not in moments.CALENDAR_RANGE:
                raise ProgrammingError("this time is outside the years 1 to 9999")
            return Constant(result, of)
        if of.precision > 6:
            return f"make_timestamp_ns(epoch_ns(${moment}) + {count} * {nanos})"
        return f"make_timestamp(epoch_us(${moment}) + {count} * {nanos // 1000})"
    name, size = ("months", MONTHS[unit]) if unit in MONTHS else ("days", _DAYS[unit])
    return _on_clock(
        site,
        moment,
        lambda clock: f"({clock} + to_{name}(CAST({count} * {size} AS INT)))",
        None if known is None else lambda at: at + relativedelta(**{name: sign * known * size}),
        keep_nanos=True,
    )


def _with_millis(site: Site, index: int) -> Site:
    """The call with its time widened to hold milliseconds."""
    of = site.type._replace(precision=max(site.type.precision, 3))
    arguments = list(site.arguments)
    arguments[index] = site.build.cast(arguments[index], of)
    return site._replace(arguments=tuple(arguments), type=of)


def _shift(site: Site) -> str | Expression:
    """A time plus or minus an interval."""
    amount = int(site.types[1] in (t.DAY_INTERVAL, t.MONTH_INTERVAL))
    moment, sign = 1 - amount, -1 if site.name == "-" else 1
    if site.types[amount] == t.MONTH_INTERVAL:
        return _add(site, "month", amount, moment, sign)
    if site.type == t.DATE:
        known, day = site.known(amount), MILLIS["day"]
        if known is not None and known % day == 0:
            days = Constant(sign * known // day, t.BIGINT)
            return site.build.call(
                "date_add", Constant("day", t.VARCHAR), days, site.arguments[moment]
            )
        sql = f"${moment} {site.name} CAST(${amount} // {day} AS INT)"
        return unless(f"${amount} % {day} <> 0", "only whole days can be added to a date", sql)
    site = _with_millis(site, moment)
    result = _add(site, "millisecond", amount, moment, sign)
    return site.returning(site.type, result) if isinstance(result, str) else result


def _date_add(site: Site) -> str | Expression:
    unit = _unit(site)
    if unit != "millisecond" or site.type.precision >= 3:
        return _add(site, unit, 1, 2)
    wider = _with_millis(site, 2)
    return site.build.cast(site.build.call("date_add", *wider.arguments), site.type)


def _millis(slot: str, of: t.Type) -> str:
    micros = slot if of.name == "time" else f"epoch_us({moments.micros(slot, of)})"
    return f"({micros} - {floor_remainder(micros, 1000)}) // 1000"


def _date_diff(site: Site) -> str:
    unit, of = _unit(site), site.types[1]
    if unit in _CLOCK_FIELDS:
        return f"({_millis('$2', of)} - {_millis('$1', of)}) // {MILLIS[unit]}"
    start, end = (f"date_trunc('millisecond', {moments.clock(slot, of)})" for slot in ("$1", "$2"))
    if unit in _DAYS:
        return f"(epoch_us({end}) - epoch_us({start})) // {_DAYS[unit] * MICROS_PER_DAY}"
    return f"date_sub('month', {start}, {end}) // {MONTHS[unit]}"


def _difference(site: Site) -> str:
    of = site.types[0]
    if of.name == "time":
        return "($0 - $1) // 1000"
    left, right = (f"epoch_us({moments.micros(slot, of)})" for slot in ("$0", "$1"))
    return let(f"(gap - {floor_remainder('gap', 1000)}) // 1000", gap=f"{left} - {right} + 500")


def _start_of(unit: str, at: datetime) -> datetime:
    at = at.replace(hour=0, minute=0, second=0, microsecond=0)
    if unit in MONTHS:
        return at.replace(month=at.month - (at.month - 1) % MONTHS[unit], day=1)
    return at - timedelta(days=at.weekday() * (unit == "week"))


def _floored(slot: str, of: t.Type, width_micros: int, ahead_micros: int | str) -> str:
    """Rounded down to a step of a clock that is so far ahead of UTC."""
    if of.precision > 6:
        excess = floor_remainder(f"epoch_ns({slot}) + 1000 * {ahead_micros}", width_micros * 1000)
        return f"make_timestamp_ns(epoch_ns({slot}) - {excess})"
    excess = floor_remainder(f"epoch_us({slot}) + {ahead_micros}", width_micros)
    return f"make_timestamp(epoch_us({slot}) - {excess})"


def _date_trunc(site: Site) -> str | Expression:
    unit, of, moment = _unit(site), site.type, site.arguments[1]
    offset = moments.fixed_offset(of.zone)
    if of.name == "time":
        return f"$1 - $1 % {MILLIS[unit] * 1000}"
    if unit in _CLOCK_FIELDS or (unit == "day" and offset is not None and of != t.DATE):
        width = MILLIS[unit] * 1000
        if isinstance(moment, Constant) and moment.value is not None:
            with suppress(OverflowError):
                local = moments.to_nanos(moments.local_time(moment), "") + moment.value % 1000
                return Constant(moment.value - local % (width * 1000), of)
        seconds = moments.offset_seconds("$1", of) if offset is None else offset
        return _floored("$1", of, width, f"CAST({seconds} AS BIGINT) * 1000000")
    return _on_clock(
        site,
        1,
        lambda clock: f"date_trunc('{unit}', {clock})",
        lambda at: _start_of(unit, at),
        keep_nanos=False,
    )


def _time_bucket(site: Site) -> str:
    width = int(site.text(0, "width")) * 1000
    origin = int(site.text(2, "origin")) if site.arguments[2:] else 0
    if width <= 0 or origin % 1000:
        raise ProgrammingError("time_bucket needs a positive width, and an origin in microseconds")
    return _floored("$1", site.type, width, f"CAST({-origin // 1000 % width} AS BIGINT)")


def _zone(site: Site) -> str:
    if site.types[1] == t.DAY_INTERVAL:
        hours, minutes = divmod(abs(millis := int(site.text(1, "zone"))) // 60_000, 60)
        return moments.zone_name(f"{'-' if millis < 0 else '+'}{hours:02}:{minutes:02}")
    return moments.zone_name(site.text(1, "zone"))


def _at_timezone(site: Site) -> Expression:
    return site.build.cast(site.arguments[0], t.timestamp(site.type.precision, _zone(site)))


def _with_timezone(site: Site) -> Expression:
    if site.type.zone:
        raise ProgrammingError("with_timezone takes a timestamp that has no zone; use at_timezone")
    zone = _zone(site)
    return cast(site.arguments[0], t.timestamp(site.type.precision, zone), zone)


def _from_unixtime(site: Site) -> Expression:
    of = t.timestamp(3, _zone(site) if site.arguments[1:] else site.build.zone)
    if (seconds := site.known(0)) is not None and isfinite(seconds) and abs(seconds) < 1e11:
        return Constant(floor(seconds * 1000 + 0.5) * NANOS_PER_MILLI, of)
    return site.returning(of, "make_timestamp(CAST(floor($0 * 1000 + 0.5) AS BIGINT) * 1000)")


def _from_unixtime_nanos(site: Site) -> Expression:
    return site.returning(t.timestamp(9, site.build.zone), "make_timestamp_ns(CAST($0 AS BIGINT))")


def _zoned(site: Site) -> Expression:
    """The first argument as an instant."""
    of = site.types[0]
    return site.build.cast(site.arguments[0], t.timestamp(of.precision, of.zone or site.build.zone))


def _to_unixtime(site: Site) -> Expression:
    moment = _zoned(site)
    micros = f"epoch_us({moments.micros('$0', moment.type)})"
    fraction = floor_remainder(micros, 1_000_000)
    sql = f"{micros} / 1e6"
    if moment.type.precision > 6:
        nanos = f"{fraction} * 1000 + {moments.nanos_of('$0', moment.type)}"
        sql = f"({micros} - {fraction}) // 1000000 + ({nanos}) / 1e9"
    return Call(site.name, (moment,), t.DOUBLE, sql)


def _offset(part: str) -> Callable[[Site], Expression]:
    def translate(site: Site) -> Expression:
        moment = _zoned(site)
        sql = f"CAST({moments.offset_seconds('$0', moment.type)} {part} AS BIGINT)"
        return Call(site.name, (moment,), t.BIGINT, sql)

    return translate


def _field(function: str, rest: str = "") -> Callable[[Site], str]:
    return lambda site: f"{function}({moments.clock('$0', site.types[0])}){rest}"


def _to_date(site: Site) -> Expression:
    return site.build.cast(site.arguments[0], t.DATE)


ROWS = (
    Function(
        "now|current_timestamp() -> timestamp", _now, "The start of the query, in its time zone."
    ),
    Function("now|current_timestamp(integer) -> timestamp", _now),
    Function("current_date() -> date", _now, "Today."),
    Function("localtimestamp() -> timestamp", _now, "The start of the query, without a zone."),
    Function("localtimestamp(integer) -> timestamp", _now),
    Function("localtime() -> time", _now, "The time of day at the start of the query."),
    Function("localtime(integer) -> time", _now),
    Function(
        "current_timezone() -> varchar",
        lambda site: Constant(site.build.zone, t.VARCHAR),
        "The query's time zone.",
    ),
    *(
        Function(f"{sign}({kind}, interval) -> {kind}", _shift)
        for sign in "+-"
        for kind in ("moment", "time")
    ),
    *(Function(f"{sign}(moment, months) -> moment", _shift) for sign in "+-"),
    Function("+(interval, moment) -> moment", _shift),
    Function("+(months, moment) -> moment", _shift),
    Function("-(moment, moment) -> interval", _difference),
    Function("-(time, time) -> interval", _difference),
    Function("date(moment) -> date", _to_date, "As a cast to DATE."),
    Function("date(varchar) -> date", _to_date),
    Function(
        "date_add(varchar, bigint, moment) -> moment",
        _date_add,
        "Adds so many of a constant unit: millisecond, second, minute, hour, day, week, month, "
        "quarter or year.",
    ),
    Function("date_add(varchar, bigint, time) -> time", _date_add),
    Function(
        "date_diff(varchar, moment, moment) -> bigint",
        _date_diff,
        "How many whole units pass from the first time to the second.",
    ),
    Function("date_diff(varchar, time, time) -> bigint", _date_diff),
    Function(
        "date_trunc(varchar, moment) -> moment",
        _date_trunc,
        "Rounds down to a unit, in the value's zone. Weeks start on Monday.",
    ),
    Function("date_trunc(varchar, time) -> time", _date_trunc),
    Function(
        "time_bucket(interval, timestamp) -> timestamp",
        _time_bucket,
        "Rounds down to even steps from 1970 in UTC, or from an origin. Trino lacks it.",
    ),
    Function("time_bucket(interval, timestamp, timestamp) -> timestamp", _time_bucket),
    Function("last_day_of_month(moment) -> date", _field("last_day"), "The last day of its month."),
    Function(
        "at_timezone(timestamp, varchar) -> timestamp",
        _at_timezone,
        "The same instant in a constant zone, as `AT TIME ZONE`.",
    ),
    Function("at_timezone(timestamp, interval) -> timestamp", _at_timezone),
    Function(
        "with_timezone(timestamp, varchar) -> timestamp",
        _with_timezone,
        "The instant at which clocks in a constant zone show this.",
    ),
    Function(
        "from_unixtime(double) -> timestamp",
        _from_unixtime,
        "The time at so many seconds since 1970, in the query's zone or this one.",
    ),
    Function("from_unixtime(double, varchar) -> timestamp", _from_unixtime),
    Function(
        "from_unixtime_nanos(bigint) -> timestamp",
        _from_unixtime_nanos,
        "The time at so many nanoseconds since 1970.",
    ),
    Function("from_unixtime_nanos(decimal) -> timestamp", _from_unixtime_nanos),
    Function("to_unixtime(moment) -> double", _to_unixtime, "Seconds since 1970."),
    Function("to_milliseconds(interval) -> bigint", "$0", "The interval's length in milliseconds."),
    Function(
        "timezone_hour(timestamp) -> bigint", _offset("// 3600"), "The hours of the zone's offset."
    ),
    Function(
        "timezone_minute(timestamp) -> bigint",
        _offset("// 60 % 60"),
        "The minutes of the zone's offset.",
    ),
    *(
        Function(f"{names}(moment) -> bigint", _field(part), doc)
        for names, (part, doc) in _FIELDS.items()
    ),
    Function(
        "millisecond(moment) -> bigint",
        _field("millisecond", " % 1000"),
        "The millisecond of the second.",
    ),
    *(
        Function(f"{unit}(time) -> bigint", f"$0 // {MILLIS[unit] * 1000} % {count}")
        for unit, count in _CLOCK_FIELDS.items()
    ),
    *(
        Function(f"{unit}(interval) -> bigint", f"$0 // {MILLIS[unit]} % {count}")
        for unit, count in _CLOCK_FIELDS.items()
    ),
    Function("day|day_of_month(interval) -> bigint", f"$0 // {MILLIS['day']}"),
    Function("month(months) -> bigint", "$0 % 12"),
    Function("year(months) -> bigint", "$0 // 12"),
)
