"""The casts of constants that are worked out while binding."""

import struct
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

from opsql.translators.sql import moments
from opsql.translators.sql import types as t
from opsql.translators.sql.plan import Constant

_EXACT = Context(prec=400, rounding=ROUND_HALF_UP)
_LARGEST_REAL = 3.4e38


def convert(constant: Constant, to: t.Type, zone: str) -> Constant | None:
    """None leaves the cast to be done, or to fail, when the query runs."""
    if constant.value is None:
        return Constant(None, to)
    source, value = constant.type, None
    if source.is_number and to.is_number:
        value = _number(constant.value, to)
    elif source.is_moment and to.is_moment:
        value = _moment(constant, to, zone)
    elif source == t.VARCHAR and to.is_moment and constant.value[10:11] != "T":
        read = (moments.read_date if to == t.DATE else moments.read_timestamp)(constant.value)
        value = read and _moment(read, to, zone)
    return None if value is None else Constant(value, to)


def fits(value: int, integer: t.Type) -> bool:
    return (value if value >= 0 else ~value).bit_length() < t.INTEGER_BITS[integer.name]


def _number(value: Any, to: t.Type) -> Any:
    if to == t.DOUBLE:
        return float(value)
    if not abs(value) < _LARGEST_REAL:
        return None
    if to == t.REAL:
        return struct.unpack("f", struct.pack("f", float(value)))[0]
    if to.is_integer:
        whole = value if type(value) is int else int(_EXACT.to_integral_value(Decimal(value)))
        return whole if fits(whole, to) else None
    if type(value) is float:
        return None
    rounded = _EXACT.quantize(Decimal(value), Decimal(1).scaleb(-to.scale))
    return rounded if rounded.copy_abs() < 10 ** (to.precision - to.scale) else None


def _moment(constant: Constant, to: t.Type, zone: str) -> Any:
    source, nanos = constant.type, constant.value
    try:
        if to == t.DATE:
            return moments.local_time(constant).date()
        if source == t.DATE or bool(source.zone) != bool(to.zone):
            beyond_micros = 0 if source == t.DATE else nanos % 1000
            clock = moments.local_time(constant)
            nanos = moments.to_nanos(clock, zone if to.zone else "") + beyond_micros
    except OverflowError:
        return None
    return moments.round_nanos(nanos, to.precision)
