"""Functions that read a time on a calendar, whose steps are not even in every zone."""

from collections.abc import Iterable
from datetime import date

from opsql.connectors.predicates import And, Compare, Predicate
from opsql.engine.planner.comparisons import (
    DAY_NS,
    UNIT_WIDTHS_NS,
    compare,
    epoch_ns,
    joined,
    without_widening,
)
from opsql.schema import Field
from opsql.translators.sql import plan as p
from opsql.translators.sql.types import Type

_LONGEST_NS = UNIT_WIDTHS_NS | {"month": 31 * DAY_NS, "quarter": 92 * DAY_NS, "year": 366 * DAY_NS}
_DAY_PARTS = ("date", "day", "day_of_week", "day_of_year", "week", "month", "quarter", "year")
_UNITS_READ = {"minute": "minute", "hour": "hour"} | dict.fromkeys(_DAY_PARTS, "day")
# Since then, offsets and changes of the clocks fall on quarters of an hour, except in one zone.
_REGULAR_SINCE_NS = epoch_ns(date(2012, 1, 1))
_IRREGULAR_ZONE = "Antarctica/Casey"
_QUARTER_HOUR_NS = 900 * 10**9
# More than any zone's offset and any change of its clocks together.
_MARGIN_NS = 2 * DAY_NS


def read_by_unit(expression: p.Expression) -> tuple[p.Expression, str] | None:
    """The zoned time and the unit, if the expression is the same throughout each such unit."""
    match expression:
        case p.Call("date_trunc", (p.Constant(str(unit)), time)) if unit.lower() in _LONGEST_NS:
            unit = unit.lower()
        case p.Call("cast", (time,), Type("date")):
            unit = "day"
        case p.Call(name, (time,)) if name in _UNITS_READ:
            unit = _UNITS_READ[name]
        case _:
            return None
    return (without_widening(time), unit) if time.type.zone else None


def recent_fields(filters: Iterable[Predicate]) -> set[str]:
    """The fields whose times are all from the years in which zones are regular."""
    recent = set()
    for predicate in filters:
        match predicate:
            case And(operands):
                recent |= recent_fields(operands)
            case Compare(name, ">" | ">=", int(since_ns)) if since_ns >= _REGULAR_SINCE_NS:
                recent.add(name)
    return recent


def steady_width_ns(unit: str, zone: str, *, is_recent: bool) -> int | None:
    """The width of the even steps from 1970 that never straddle two units."""
    if zone == "UTC":
        return min(_LONGEST_NS[unit], DAY_NS)
    is_regular = is_recent and zone != _IRREGULAR_ZONE
    return min(_LONGEST_NS[unit], _QUARTER_HOUR_NS) if is_regular else None


def wide_range(field: Field, unit: str, sign: str, values: list[date | int]) -> Predicate | None:
    """A range that holds every time whose unit starts as the comparison asks, and some more."""
    starts, ends = list(map(epoch_ns, values)), []
    if sign in ("=", ">", ">="):
        ends.append(compare(field, ">=", min(starts) - _MARGIN_NS))
    if sign in ("=", "<", "<="):
        ends.append(compare(field, "<", max(starts) + _LONGEST_NS[unit] + _MARGIN_NS))
    return None if None in ends else joined(And, list(filter(None, ends)))
