"""Adding to times, and the distances between them."""

from opsql.translators.search.functions.date_parts import SECONDS_OF_DAY
from opsql.translators.search.functions.dates import from_digits
from opsql.translators.search.functions.table import (
    Accepts,
    Builder,
    Call,
    Function,
    converted,
    fill,
    operator,
)
from opsql.translators.search.operators import epoch_microseconds, shifted
from opsql.translators.search.values import (
    DATE,
    INTEGER,
    INTERVAL,
    NUMBERS,
    TIME,
    TIMESTAMP,
    Value,
)

_UNITS = (
    *("microsecond", "millisecond", "second", "minute", "hour"),
    *("day", "week", "month", "quarter", "year"),
)
_DAYS_BEFORE_1970 = 719528
_DAY_NUMBER = f"date_diff('day', DATE '1970-01-01', CAST({{0}} AS DATE)) + {_DAYS_BEFORE_1970}"
_MONTH_NUMBER = "({0} / 100 + IF({0} < 7000, 2000, IF({0} < 10000, 1900, 0))) * 12 + {0} % 100 - 1"


def _days(sign: str) -> Builder:
    return lambda call: shifted(call.values[0], sign, call.values[1], "day")


def _by_time(sign: str) -> Builder:
    def build(call: Call) -> Value:
        template = f"({SECONDS_OF_DAY}) * 1000 + millisecond({{0}})"
        return shifted(call.values[0], sign, fill(template, INTEGER, call.values[1]), "millisecond")

    return build


def _timestampadd(call: Call) -> Value:
    return shifted(call.values[2], "+", call.values[1], call.word(0, _UNITS))


def _timestampdiff(call: Call) -> Value:
    unit, (_, start, end) = call.word(0, _UNITS), call.values
    if unit == "microsecond":
        return Value(f"({epoch_microseconds(end)} - {epoch_microseconds(start)})", INTEGER)
    return fill(f"date_diff('{unit}', {{0}}, {{1}})", INTEGER, start, end)


def _to_seconds(call: Call) -> Value:
    [value] = call.values
    time = from_digits(value, call.context) if value.type in NUMBERS else value
    template = f"({_DAY_NUMBER}) * 86400 + {SECONDS_OF_DAY}"
    return fill(template, INTEGER, converted(time, TIMESTAMP, call.context))


def _period_add(call: Call) -> Value:
    months = fill(f"{_MONTH_NUMBER} + {{1}}", INTEGER, *call.values)
    return fill("{0} / 12 * 100 + {0} % 12 + 1", INTEGER, months)


def _period_diff(call: Call) -> Value:
    return fill("{0} - {1}", INTEGER, *(fill(_MONTH_NUMBER, INTEGER, v) for v in call.values))


ROWS = (
    Function(
        "adddate",
        (Accepts.DAY, INTEGER),
        None,
        _days("+"),
        "So many days later. A date stays a date.",
        "adddate(date('2024-02-28'), 2) → 2024-03-01",
    ),
    Function(
        "subdate",
        (Accepts.DAY, INTEGER),
        None,
        _days("-"),
        "So many days earlier.",
        "subdate('2024-03-01 10:00', 1) → 2024-02-29 10:00:00",
    ),
    Function(
        "date_add adddate",
        (Accepts.DAY, INTERVAL),
        TIMESTAMP,
        operator("+"),
        "An interval later.",
        "date_add('2024-01-31', interval 1 month) → 2024-02-29 00:00:00",
    ),
    Function(
        "date_sub subdate",
        (Accepts.DAY, INTERVAL),
        TIMESTAMP,
        operator("-"),
        "An interval earlier.",
        "date_sub('2024-01-01', interval 90 minute) → 2023-12-31 22:30:00",
    ),
    Function(
        "addtime timestamp",
        (TIMESTAMP, Accepts.CLOCK),
        TIMESTAMP,
        _by_time("+"),
        "Later by a time of day, which counts to the millisecond.",
        "addtime('2024-03-10 23:00', '01:30') → 2024-03-11 00:30:00",
    ),
    Function(
        "subtime",
        (TIMESTAMP, Accepts.CLOCK),
        TIMESTAMP,
        _by_time("-"),
        "Earlier by a time of day.",
        "subtime('2024-03-10', '00:00:01') → 2024-03-09 23:59:59",
    ),
    Function(
        "addtime",
        (TIME, Accepts.CLOCK),
        TIME,
        _by_time("+"),
        "The sum of two times, wrapping around.",
        "addtime(time('23:00'), '01:30') → 00:30:00",
    ),
    Function(
        "subtime timediff",
        (TIME, Accepts.CLOCK),
        TIME,
        _by_time("-"),
        "The first time less the second, wrapping around.",
        "timediff('10:00', '00:45') → 09:15:00",
    ),
    Function(
        "timestampadd",
        (Accepts.SYNTAX, INTEGER, TIMESTAMP),
        TIMESTAMP,
        _timestampadd,
        "Later by so many of a unit, from `microsecond` to `year`.",
        "timestampadd(microsecond, 7, '2024-03-10') → 2024-03-10 00:00:00.000007",
    ),
    Function(
        "timestampdiff",
        (Accepts.SYNTAX, TIMESTAMP, TIMESTAMP),
        INTEGER,
        _timestampdiff,
        "The whole units from the first time to the second.",
        "timestampdiff(hour, '2024-03-10 10:30', '2024-03-10 12:00') → 1",
    ),
    Function(
        "datediff",
        (DATE, DATE),
        INTEGER,
        "date_diff('day', {1}, {0})",
        "The first date less the second, in days.",
        "datediff('2024-03-01', '2024-02-01 23:00') → 29",
    ),
    Function(
        "last_day",
        (DATE,),
        DATE,
        "last_day_of_month({0})",
        "The last day of its month.",
        "last_day('2024-02-10') → 2024-02-29",
    ),
    Function(
        "to_days",
        (DATE,),
        INTEGER,
        _DAY_NUMBER,
        "Days since the year 0.",
        "to_days('1970-01-02') → 719529",
    ),
    Function(
        "from_days",
        (INTEGER,),
        DATE,
        f"IF({{0}} BETWEEN 366 AND 3652424, "
        f"date_add('day', {{0}} - {_DAYS_BEFORE_1970}, DATE '1970-01-01'))",
        "The reverse of `to_days`.",
        "from_days(719529) → 1970-01-02",
    ),
    Function(
        "to_seconds",
        (Accepts.ANY,),
        INTEGER,
        _to_seconds,
        "Seconds since the year 0, for what `unix_timestamp` takes.",
        "to_seconds('1970-01-01 00:00:05') → 62167219205",
    ),
    Function(
        "period_add",
        (INTEGER, INTEGER),
        INTEGER,
        _period_add,
        "A month written `[YY]YYMM`, so many months later.",
        "period_add(2411, 3) → 202502",
    ),
    Function(
        "period_diff",
        (INTEGER, INTEGER),
        INTEGER,
        _period_diff,
        "The first such month less the second.",
        "period_diff(202502, 2411) → 3",
    ),
)
