"""Functions that make dates and times, move them between zones, and write them as text."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from opsql.errors import ProgrammingError
from opsql.translators.search.context import SearchContext
from opsql.translators.search.conversions import as_number, convert, local
from opsql.translators.search.functions import date_formats
from opsql.translators.search.functions.date_formats import zoned
from opsql.translators.search.functions.table import (
    Accepts,
    Builder,
    Call,
    Function,
    converted,
    fill,
)
from opsql.translators.search.nodes import MistakeError
from opsql.translators.search.values import (
    DATE,
    DOUBLE,
    INTEGER,
    NUMBERS,
    STRING,
    TIME,
    TIMES,
    TIMESTAMP,
    Value,
    literal,
    null_of,
)
from opsql.translators.sql.moments import zone_name

ANY, NUMBER = Accepts.ANY, Accepts.NUMBER

_OFFSET = re.compile(r"[+-]\d\d?:\d\d")
_FORMATS = {
    "usa": ("%m.%d.%Y", "%h:%i:%s %p", "%Y-%m-%d %H.%i.%s"),
    "jis": ("%Y-%m-%d", "%H:%i:%s", "%Y-%m-%d %H:%i:%s"),
    "iso": ("%Y-%m-%d", "%H:%i:%s", "%Y-%m-%d %H:%i:%s"),
    "eur": ("%d.%m.%Y", "%H.%i.%s", "%Y-%m-%d %H.%i.%s"),
    "internal": ("%Y%m%d", "%H%i%s", "%Y%m%d%H%i%s"),
}
_FORMAT_KINDS = {"date": 0, "time": 1, "timestamp": 2, "datetime": 2}
_OF_SECONDS = "from_unixtime_nanos(CAST(round({0} * 1e6) AS BIGINT) * 1000)"
_TIME_OF_SECONDS = f"CAST(at_timezone({_OF_SECONDS}, 'UTC') AS TIME(6))"
_ALL_DIGITS = (
    "CASE WHEN {0} < 1000000 THEN ({0} + IF({0} < 700000, 20000000, 19000000)) * 1000000 "
    "WHEN {0} < 100000000 THEN {0} * 1000000 "
    "WHEN {0} < 1000000000000 THEN {0} + IF({0} < 700000000000, 20, 19) * 1000000000000 "
    "ELSE {0} END"
)


def _present(part: Callable[[datetime], object], *, in_utc: bool = False) -> Builder:
    def build(call: Call) -> Value:
        digits = call.constant(0) if call.values else 0
        if digits not in range(7):
            raise call.mistake(0, "a second has from 0 to 6 digits")
        zone, now = ZoneInfo(call.context.zone), call.context.now()
        clock = now.astimezone(UTC).replace(tzinfo=zone) if in_utc else now.astimezone(zone)
        fraction = clock.microsecond - clock.microsecond % 10 ** (6 - digits)
        return literal(part(clock.replace(microsecond=fraction)))

    return build


def _whole(moment: datetime) -> datetime:
    return moment


def _converted(call: Call) -> Value:
    return call.values[0]


def from_epoch(number: Value) -> Value:
    """Null before 1970, and past the last second that MySQL or a nanosecond timestamp has."""
    if number.type == INTEGER:
        return fill("IF({0} BETWEEN 0 AND 32536771199, from_unixtime({0}))", TIMESTAMP, number)
    return fill(f"IF({{0}} BETWEEN 0 AND 9e9, {_OF_SECONDS})", TIMESTAMP, number)


def _from_unixtime(call: Call) -> Value:
    time = from_epoch(call.values[0])
    return date_formats.write_mysql(time, call.constant(1)) if call.values[1:] else time


def from_digits(number: Value, context: SearchContext) -> Value:
    """A number that reads YYMMDD or YYYYMMDD, with or without hhmmss after it."""
    whole = fill("CAST({0} AS BIGINT)", INTEGER, convert(number, INTEGER, context))
    digits = convert(fill(_ALL_DIGITS, INTEGER, whole), STRING, context)
    return date_formats.read_mysql(digits, "%Y%m%d%H%i%s")


def _unix_timestamp(call: Call) -> Value:
    if not call.values:
        return literal(call.context.now().timestamp() // 1)
    [value] = call.values
    if value.type in NUMBERS:
        return fill("to_unixtime({0}) + {1} % 1", DOUBLE, from_digits(value, call.context), value)
    return fill("to_unixtime({0})", DOUBLE, convert(value, TIMESTAMP, call.context))


def strftime(value: Value, layout: str, context: SearchContext) -> Value:
    if value.type in TIMES:
        time = local(convert(value, TIMESTAMP, context), context)
    else:
        seconds = fill("IF({0} > 1e11, {0} / 1e3, {0})", DOUBLE, as_number(value, context))
        time = from_epoch(seconds)
        if value.type == STRING and value.constant is None:
            time = fill("coalesce({0}, {1})", TIMESTAMP, time, convert(value, TIMESTAMP, context))
    return date_formats.write_c(time, layout, context.zone)


def _strftime(call: Call) -> Value:
    return strftime(call.values[0], call.constant(1), call.context)


def _date_format(call: Call) -> Value:
    return date_formats.write_mysql(call.values[0], call.constant(1))


def _str_to_date(call: Call) -> Value:
    return date_formats.read_mysql(call.values[0], call.constant(1))


def strptime(text: Value, layout: str) -> Value:
    return fill("to_unixtime({0})", DOUBLE, date_formats.read_c(text, layout))


def _strptime(call: Call) -> Value:
    return strptime(call.values[0], call.constant(1))


def _get_format(call: Call) -> Value:
    return literal(_FORMATS[call.word(1, _FORMATS)][_FORMAT_KINDS[call.word(0, _FORMAT_KINDS)]])


def _zone(call: Call, index: int) -> Value | None:
    """None for an offset outside MySQL's range, -13:59 to +14:00."""
    text = call.constant(index)
    if _OFFSET.fullmatch(text) and not -1359 <= int(text.replace(":", "")) <= 1400:
        return None
    try:
        return literal(zone_name(text))
    except ProgrammingError as error:
        raise call.mistake(index, str(error)) from None


def _in_zone(call: Call) -> Value:
    zones = [_zone(call, index) for index in range(1, len(call.values))]
    try:
        time = converted(call.values[0], TIMESTAMP, call.context)
    except MistakeError:
        if call.values[0].type != STRING:
            raise
        return null_of(TIMESTAMP)
    if None in zones:
        return null_of(TIMESTAMP)
    moment = "with_timezone(CAST({0} AS TIMESTAMP(9)), {1})" if zones[1:] else "{0}"
    clock = f"CAST(at_timezone({moment}, {{{len(zones)}}}) AS TIMESTAMP(9))"
    return zoned(fill(clock, TIMESTAMP, time, *filter(None, zones)))


def _maketime(call: Call) -> Value:
    seconds = fill(
        "IF(round({0}) BETWEEN 0 AND 23 AND round({1}) BETWEEN 0 AND 59 AND {2} >= 0 AND {2} < 60, "
        "round({0}) * 3600 + round({1}) * 60 + {2})",
        DOUBLE,
        *call.values,
    )
    return time_of_day(seconds)


def time_of_day(seconds: Value) -> Value:
    """It wraps around at midnight."""
    return fill(_TIME_OF_SECONDS, TIME, fill("{0} % 86400", DOUBLE, seconds))


ROWS = (
    Function(
        "now sysdate current_timestamp localtimestamp localtime",
        (INTEGER,),
        TIMESTAMP,
        _present(_whole),
        "When the query began, with so many digits of a second.",
        "now() > '2025-01-01' → true",
        defaults=(0,),
    ),
    Function(
        "curdate current_date",
        (),
        DATE,
        _present(datetime.date),
        "Today.",
        "curdate() = date(now()) → true",
    ),
    Function(
        "curtime current_time",
        (),
        TIME,
        _present(datetime.time),
        "The time of day.",
        "curtime() = time(now()) → true",
    ),
    Function(
        "utc_timestamp",
        (),
        TIMESTAMP,
        _present(_whole, in_utc=True),
        "What clocks in UTC show.",
        "utc_timestamp() = datetime(now(), 'UTC') → true",
    ),
    Function(
        "utc_date",
        (),
        DATE,
        _present(datetime.date, in_utc=True),
        "Today in UTC.",
        "utc_date() = date(utc_timestamp()) → true",
    ),
    Function(
        "utc_time",
        (),
        TIME,
        _present(datetime.time, in_utc=True),
        "The time of day in UTC.",
        "utc_time() = time(utc_timestamp()) → true",
    ),
    Function(
        "timestamp datetime",
        (TIMESTAMP,),
        TIMESTAMP,
        _converted,
        "As a timestamp.",
        "timestamp('2024-03-10T18:05:00+01:00') → 2024-03-10 17:05:00",
    ),
    Function(
        "date", (DATE,), DATE, _converted, "The date.", "date('2024-03-10 18:05') → 2024-03-10"
    ),
    Function(
        "time", (TIME,), TIME, _converted, "The time of day.", "time('2024-03-10 18:05') → 18:05:00"
    ),
    Function(
        "makedate",
        (DOUBLE, DOUBLE),
        DATE,
        "IF(round({0}) BETWEEN 0 AND 9999 AND round({1}) BETWEEN 1 AND 3000000, "
        "date_add('day', CAST({1} AS BIGINT) - 1, "
        "date_add('year', "
        "coalesce(nullif(CAST({0} AS BIGINT), 0), 2000) - 2000, DATE '2000-01-01')))",
        "The date from a year and a day of the year.",
        "makedate(2024, 60) → 2024-02-29",
    ),
    Function(
        "maketime",
        (DOUBLE, DOUBLE, DOUBLE),
        TIME,
        _maketime,
        "The time from an hour, a minute and a second.",
        "maketime(18, 5, 9.5) → 18:05:09.500000",
    ),
    Function(
        "sec_to_time",
        (DOUBLE,),
        TIME,
        lambda call: time_of_day(call.values[0]),
        "The time so many seconds after midnight, wrapping around.",
        "sec_to_time(-60) → 23:59:00",
    ),
    Function(
        "from_unixtime",
        (NUMBER,),
        TIMESTAMP,
        _from_unixtime,
        "The time so many seconds after 1970 began.",
        "from_unixtime(1710093909.5) → 2024-03-10 18:05:09.500000",
    ),
    Function(
        "from_unixtime",
        (NUMBER, STRING),
        STRING,
        _from_unixtime,
        "The same, written by `date_format`.",
        "from_unixtime(1710093909, '%H:%i') → '18:05'",
    ),
    Function(
        "unix_timestamp",
        (),
        DOUBLE,
        _unix_timestamp,
        "Seconds since 1970 began.",
        "unix_timestamp() = unix_timestamp(now()) → true",
    ),
    Function(
        "unix_timestamp",
        (ANY,),
        DOUBLE,
        _unix_timestamp,
        "The same for a time, or a number that reads `[YY]YYMMDD[hhmmss]`.",
        "unix_timestamp(700102) → 86400.0",
    ),
    Function(
        "convert_tz",
        (ANY, STRING, STRING),
        TIMESTAMP,
        _in_zone,
        "What clocks in the last zone show when those in the first show this. "
        "Null for a bad date or offset.",
        "convert_tz('2024-07-01 12:00', '+00:00', 'Europe/Oslo') → 2024-07-01 14:00:00",
    ),
    Function(
        "datetime",
        (ANY, STRING),
        TIMESTAMP,
        _in_zone,
        "What clocks in a zone show at this moment.",
        "datetime('2024-07-01 12:00:00+02:00', '-05:00') → 2024-07-01 05:00:00",
    ),
    Function(
        "date_format time_format",
        (TIMESTAMP, STRING),
        STRING,
        _date_format,
        "Written in a format of MySQL's.",
        "date_format('2024-03-02', '%W, %M %D') → 'Saturday, March 2nd'",
    ),
    Function(
        "str_to_date",
        (STRING, STRING),
        TIMESTAMP,
        _str_to_date,
        "Read in a format of MySQL's, or null.",
        "str_to_date('10/Mar/2024', '%d/%b/%Y') → 2024-03-10 00:00:00",
    ),
    Function(
        "get_format",
        (Accepts.SYNTAX, Accepts.SYNTAX),
        STRING,
        _get_format,
        f"MySQL's format for a date, time or timestamp in one of {', '.join(_FORMATS)}.",
        "get_format(date, 'EUR') → '%d.%m.%Y'",
    ),
    Function(
        "strftime",
        (ANY, STRING),
        STRING,
        _strftime,
        "A time, or epoch seconds (milliseconds above 1e11), written in a format of C's.",
        "strftime(1710093909250, '%F %H:%M:%S.%3N%:z') → '2024-03-10 18:05:09.250+00:00'",
    ),
    Function(
        "strptime",
        (STRING, STRING),
        DOUBLE,
        _strptime,
        "Epoch seconds, read in a format of C's. `%z` must come last.",
        "strptime('02/Jan/1970:01:00 +0100', '%d/%b/%Y:%H:%M %z') → 86400.0",
    ),
)
