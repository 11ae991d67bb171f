"""The parts of dates and times, in the query's time zone."""

from itertools import combinations

from opsql.translators.search.conversions import fraction_digits
from opsql.translators.search.functions.table import Accepts, Call, Function, fill
from opsql.translators.search.values import INTEGER, STRING, TIME, TIMESTAMP, Value

DAY, CLOCK = (Accepts.DAY,), (Accepts.CLOCK,)
SECONDS_OF_DAY = "hour({0}) * 3600 + minute({0}) * 60 + second({0})"

_UNITS = ("day", "hour", "minute", "second", "microsecond")


def _run_of_digits(first: int, last: int) -> str:
    digits = f"{_UNITS[first]}({{0}})"
    for unit in _UNITS[first + 1 : last + 1]:
        later = f"1000000 + {_MICROSECOND}" if unit == "microsecond" else f"100 + {unit}({{0}})"
        digits = f"({digits}) * {later}"
    return digits


_MICROSECOND = f"CAST({fraction_digits(6)} AS BIGINT)"
_PARTS = {
    **{unit: f"{unit}({{0}})" for unit in ("year", "quarter", "month", "week", *_UNITS[:-1])},
    "microsecond": _MICROSECOND,
    "year_month": "year({0}) * 100 + month({0})",
    **{
        f"{_UNITS[first]}_{_UNITS[last]}": _run_of_digits(first, last)
        for first, last in combinations(range(len(_UNITS)), 2)
    },
}


def _days_to_anchor(mode: int) -> str:
    """A week belongs to the year of its anchor: its first day, or its fourth."""
    since_start = "(day_of_week({0}) - 1)" if mode % 2 else "day_of_week({0}) % 7"
    return f"{3 if mode in (1, 3, 4, 6) else 0} - {since_start}"


def week_year(mode: int) -> str:
    return f"year(date_add('day', {_days_to_anchor(mode)}, {{0}}))"


def week_number(mode: int, *, from_one: bool = False) -> str:
    """A template for the week in one of MySQL's modes."""
    if from_one or mode in (2, 3, 6, 7):
        return f"(day_of_year(date_add('day', {_days_to_anchor(mode)}, {{0}})) + 6) / 7"
    return f"(day_of_year({{0}}) + {_days_to_anchor(mode)} + 6) / 7"


def _week(call: Call) -> Value:
    if (mode := call.constant(1)) not in range(8):
        raise call.mistake(1, "a mode is from 0 to 7")
    with_year = f"{week_year(mode)} * 100 + {week_number(mode, from_one=True)}"
    return fill(
        with_year if call.name == "yearweek" else week_number(mode), INTEGER, call.values[0]
    )


def _extract(call: Call) -> Value:
    return fill(_PARTS[call.word(0, _PARTS)], INTEGER, call.values[1])


def _microsecond(call: Call) -> Value:
    [value] = call.values
    if value.type == TIME:
        return fill(
            "CAST(substr(CAST(CAST({0} AS TIME(6)) AS VARCHAR), 10) AS BIGINT)", INTEGER, value
        )
    return fill(_MICROSECOND, INTEGER, value)


ROWS = (
    Function("year", DAY, INTEGER, "year({0})", "The year.", "year('2024-03-10') → 2024"),
    Function("quarter", DAY, INTEGER, "quarter({0})", "1 to 4.", "quarter('2024-04-01') → 2"),
    Function(
        "month month_of_year", DAY, INTEGER, "month({0})", "1 to 12.", "month('2024-03-10') → 3"
    ),
    Function(
        "monthname",
        DAY,
        STRING,
        "date_format(CAST({0} AS TIMESTAMP(6)), '%M')",
        "The month in English.",
        "monthname('2024-03-10') → 'March'",
    ),
    Function(
        "day dayofmonth day_of_month",
        DAY,
        INTEGER,
        "day({0})",
        "1 to 31.",
        "day('2024-03-10') → 10",
    ),
    Function(
        "dayofyear day_of_year",
        DAY,
        INTEGER,
        "day_of_year({0})",
        "1 to 366.",
        "dayofyear('2024-03-10') → 70",
    ),
    Function(
        "dayofweek day_of_week",
        DAY,
        INTEGER,
        "day_of_week({0}) % 7 + 1",
        "1 for Sunday to 7 for Saturday.",
        "dayofweek('2024-03-10') → 1",
    ),
    Function(
        "weekday",
        DAY,
        INTEGER,
        "day_of_week({0}) - 1",
        "0 for Monday to 6 for Sunday.",
        "weekday('2024-03-10') → 6",
    ),
    Function(
        "dayname",
        DAY,
        STRING,
        "date_format(CAST({0} AS TIMESTAMP(6)), '%W')",
        "The weekday in English.",
        "dayname('2024-03-10') → 'Sunday'",
    ),
    Function(
        "week week_of_year weekofyear",
        (Accepts.DAY, INTEGER),
        INTEGER,
        _week,
        "The week in one of MySQL's modes, 0 to 7. "
        "In 0, week 1 starts on the first Sunday; 3 is ISO 8601.",
        "week('2021-01-01', 3) → 53",
        defaults=(0,),
    ),
    Function(
        "yearweek",
        (Accepts.DAY, INTEGER),
        INTEGER,
        _week,
        "The week's year and number.",
        "yearweek('2021-01-01') → 202052",
        defaults=(0,),
    ),
    Function("hour hour_of_day", CLOCK, INTEGER, "hour({0})", "0 to 23.", "hour('18:05:09') → 18"),
    Function(
        "minute minute_of_hour", CLOCK, INTEGER, "minute({0})", "0 to 59.", "minute('18:05:09') → 5"
    ),
    Function(
        "minute_of_day",
        CLOCK,
        INTEGER,
        "hour({0}) * 60 + minute({0})",
        "Minutes since midnight.",
        "minute_of_day('18:05:09') → 1085",
    ),
    Function(
        "second second_of_minute",
        CLOCK,
        INTEGER,
        "second({0})",
        "0 to 59.",
        "second('18:05:09') → 9",
    ),
    Function(
        "time_to_sec",
        CLOCK,
        INTEGER,
        SECONDS_OF_DAY,
        "Seconds since midnight.",
        "time_to_sec('01:00:30') → 3630",
    ),
    Function(
        "microsecond",
        CLOCK,
        INTEGER,
        _microsecond,
        "0 to 999999.",
        "microsecond('18:05:09.25') → 250000",
    ),
    Function(
        "extract",
        (Accepts.SYNTAX, TIMESTAMP),
        INTEGER,
        _extract,
        "`extract(part from t)`: a unit from `year` to `microsecond`, or the digits of a run of "
        "them such as `year_month` or `hour_second`. `week` is ISO 8601's.",
        "extract(day_minute from '2024-03-10 18:05:09') → 101805",
    ),
)
