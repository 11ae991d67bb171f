"""Restates a comparison with a constant in the terms of the field that it really tests."""

import math
import struct
from datetime import date
from decimal import Decimal
from fractions import Fraction
from typing import Any, Literal

import pyarrow as pa

from opsql.connectors.contract import TimeBucket
from opsql.connectors.predicates import And, Compare, In, Or, Predicate, Value
from opsql.engine.values import EPOCH
from opsql.schema import NANOSECONDS_IN, Field
from opsql.translators.sql import plan as p
from opsql.translators.sql.types import INTEGER_BITS, Type
from opsql.types import LARGEST_EXACT_DOUBLE

Operator = Literal["<", "<=", ">", ">="]

DAY_NS = 86_400 * 10**9
UNIT_WIDTHS_NS = {
    "millisecond": 10**6,
    "second": 10**9,
    "minute": 60 * 10**9,
    "hour": 3600 * 10**9,
    "day": DAY_NS,
    "week": 7 * DAY_NS,
}
_FIRST_MONDAY_NS = 4 * DAY_NS
_ROUND_TO_KEEP_MEANING = {"<": math.ceil, ">=": math.ceil, "<=": math.floor, ">": math.floor}
_PYTHON_TYPES = {pa.string(): str, pa.bool_(): bool, pa.date32(): date}


def without_widening(expression: p.Expression) -> p.Expression:
    """Look through casts that keep every value, and so its order and equality."""
    while isinstance(expression, p.Call) and expression.name == "cast":
        if not _widens(expression.arguments[0].type, expression.type):
            break
        expression = expression.arguments[0]
    return expression


def _widens(source: Type, target: Type) -> bool:
    if source.is_integer:
        bits = INTEGER_BITS[source.name]
        if target.name == "decimal":
            return len(str(1 << (bits - 1))) <= target.precision - target.scale
        return bits <= (53 if target.name == "double" else INTEGER_BITS.get(target.name, 0))
    if source.is_timestamp:
        same_clock = (source.name, source.zone) == (target.name, target.zone)
        return same_clock and source.precision <= target.precision
    return source == target or (source.name, target.name) == ("real", "double")


def compared_column(expression: p.Expression, values: list[Any]) -> p.Expression:
    """As `without_widening`. A bigint's rounding to double is unseen beside small constants."""
    match expression:
        case p.Call("cast", (inner,), Type("double")) if inner.type.is_integer and all(
            abs(value) < LARGEST_EXACT_DOUBLE for value in values
        ):
            expression = inner
    return without_widening(expression)


def fixed_bucket(expression: p.Expression) -> tuple[p.Expression, int, int] | None:
    """The time, width and origin of an expression that rounds down to even steps."""
    match expression:
        case p.Call("time_bucket", (p.Constant(int(width_ms)), moment)):
            steps = (width_ms * 10**6, 0)
        case p.Call("time_bucket", (p.Constant(int(width_ms)), moment, p.Constant(int(origin)))):
            steps = (width_ms * 10**6, origin)
        case p.Call("date_trunc", (p.Constant(str(unit)), moment)) if (
            moment.type.zone == "UTC" and unit.lower() in UNIT_WIDTHS_NS
        ):
            unit = unit.lower()
            steps = (UNIT_WIDTHS_NS[unit], _FIRST_MONDAY_NS if unit == "week" else 0)
        case p.Call("cast", (moment,), Type("date")) | p.Call("date", (moment,)) if (
            moment.type.zone == "UTC"
        ):
            steps = (DAY_NS, 0)
        case _:
            return None
    return (without_widening(moment), *steps) if steps[0] > 0 and moment.type.zone else None


def fits_unit(field: Field, bucket: TimeBucket) -> bool:
    """Whether each bucket starts at a time that the field can hold."""
    tick_ns = NANOSECONDS_IN[field.type.unit]
    return not (bucket.width_ns % tick_ns or bucket.origin_ns % tick_ns)


def holds_exactly(data_type: pa.DataType, value: Any) -> bool:
    """Whether a predicate may carry this value for a field of this type."""
    if data_type in _PYTHON_TYPES:
        return type(value) is _PYTHON_TYPES[data_type]
    if pa.types.is_timestamp(data_type):
        in_range = type(value) is int and abs(value) < 1 << 63
        return in_range and value % NANOSECONDS_IN[data_type.unit] == 0
    if pa.types.is_integer(data_type):
        lowest = -(1 << (data_type.bit_width - 1)) if pa.types.is_signed_integer(data_type) else 0
        return type(value) is int and 0 <= value - lowest < 1 << data_type.bit_width
    if pa.types.is_decimal(data_type) and type(value) is Decimal:
        digits = Fraction(value) * 10**data_type.scale
        return bool(digits.denominator == 1 and abs(digits) < 10**data_type.precision)
    if type(value) is not float or not math.isfinite(value):
        return False
    if pa.types.is_float32(data_type):
        return abs(value) < 3e38 and struct.unpack("f", struct.pack("f", value)) == (value,)
    return bool(pa.types.is_float64(data_type))


def element_type(field: Field) -> pa.DataType:
    return field.type.value_type if pa.types.is_list(field.type) else field.type


def _fit(field: Field, value: Any, rounding: Any = None) -> Value | None:
    """The value in the field's type: the same, or else rounded if a way to round is given."""
    data_type = element_type(field)
    is_time = pa.types.is_timestamp(data_type)
    if (is_time or pa.types.is_integer(data_type)) and _is_finite_number(value):
        step = NANOSECONDS_IN[data_type.unit] if is_time else 1
        if type(value) is not int or value % step:
            fitted = (rounding or math.floor)(Fraction(value) / step) * step
            value = fitted if rounding or fitted == value else None
    return value if holds_exactly(data_type, value) else None


def refit(field: Field, sign: str, value: Any) -> Value | None:
    """What planning would make of another constant in a comparison, where that is certain."""
    if type(value) is not str and not pa.types.is_timestamp(field.type):
        if abs(value) >= LARGEST_EXACT_DOUBLE:
            return None
        value = float(value) if pa.types.is_float64(field.type) else value
    return _fit(field, value, _ROUND_TO_KEEP_MEANING.get(sign))


def _is_finite_number(value: Any) -> bool:
    return type(value) is int or (type(value) in (float, Decimal) and math.isfinite(value))


def equal_to_any(field: Field, values: list[Any]) -> Predicate | None:
    fitted = tuple(fit for value in values if (fit := _fit(field, value)) is not None)
    return In(field.name, fitted) if len(fitted) == len(values) else None


def compare(field: Field, sign: Operator, value: Any) -> Predicate | None:
    fitted = _fit(field, value, _ROUND_TO_KEEP_MEANING[sign])
    return None if fitted is None else Compare(field.name, sign, fitted)


def compare_buckets(
    field: Field, width_ns: int, origin_ns: int, sign: str, values: list[Any]
) -> Predicate | None:
    """A test of a time's bucket as a range of the time itself, which indexes can serve."""
    ranges: list[Predicate] = []
    for value in map(epoch_ns, values):
        floor = value - (value - origin_ns) % width_ns
        start = floor if floor == value else floor + width_ns
        ends: dict[str, list[tuple[Operator, int]]] = {
            ">=": [(">=", start)],
            "<": [("<", start)],
            ">": [(">=", floor + width_ns)],
            "<=": [("<", floor + width_ns)],
            "=": [(">=", start), ("<", floor + width_ns)],
        }
        tests = [test for end in ends[sign] if (test := compare(field, *end))]
        if len(tests) < len(ends[sign]):
            return None
        ranges.append(joined(And, tests))
    return joined(Or, ranges)


def epoch_ns(value: date | int) -> int:
    return value if isinstance(value, int) else (value - EPOCH.date()).days * DAY_NS


def joined(kind: type[And] | type[Or], operands: list[Predicate]) -> Predicate:
    return operands[0] if len(operands) == 1 else kind(tuple(operands))
