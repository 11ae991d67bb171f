"""Arithmetic with Python's meaning: integers stay exact, and dividing by zero fails the event."""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from opsql.engine.pipeline.arguments import check_size, to_number
from opsql.engine.pipeline.calls import Partly
from opsql.engine.pipeline.words import scalar
from opsql.errors import DataError
from opsql.types import LARGEST_EXACT_DOUBLE

_MAX_INTEGER_BITS = 8192
_SAFE_INTEGER = 2.0**62

_Operation = Callable[[Any, Any], Any]


def _numbers(value: Any, *, keeps_integers: bool) -> tuple[NDArray[Any], Any] | None:
    """The value as numbers, and where those are not what Python would work with."""
    if not isinstance(value, pl.Series):
        fits = type(value) in (int, float) and abs(value) < _SAFE_INTEGER
        return (np.array(value), False) if fits else None
    unsure = np.zeros(len(value), bool)
    if value.dtype == pl.String:
        integers = value.cast(pl.Int64, strict=False)
        if integers.null_count() == value.null_count():
            value = integers
        else:
            if keeps_integers:
                unsure = ~value.str.contains("[.eE]").fill_null(False).to_numpy()
            value = value.cast(pl.Float64, strict=False)
            unsure = unsure | ~(value.abs() < LARGEST_EXACT_DOUBLE).fill_null(False).to_numpy()
    if value.dtype not in (pl.Int64, pl.Float64):
        return None
    return value.fill_null(1).to_numpy(), unsure | value.is_null().to_numpy()


def _columnwise(
    function: Callable[..., Any], *given: Any, keeps_integers: bool = True
) -> Partly | None:
    read = [_numbers(value, keeps_integers=keeps_integers) for value in given]
    if None in read:
        return None
    numbers, doubts = zip(*filter(None, read), strict=True)
    with np.errstate(all="ignore"):
        answer = function(*numbers)
        # The same in doubles shows where an integer overflowed or a divisor was zero.
        doubles = [number.astype(float) for number in numbers]
        unsure = reduce(np.logical_or, doubts, ~(np.abs(function(*doubles)) < _SAFE_INTEGER))
    if answer.dtype.kind == "f":
        for number in (number for number in numbers if number.dtype.kind == "i"):
            unsure |= np.abs(number.astype(float)) >= LARGEST_EXACT_DOUBLE
    return Partly(pl.Series(pa.array(answer, mask=unsure)), pl.Series(unsure))


def _is_text(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, pl.Series) and value.dtype == pl.String)


def _total(*numbers: Any) -> Any:
    return reduce(operator.add, numbers)


def _add_columns(*given: Any) -> pl.Series | Partly | None:
    if all(map(_is_text, given)):
        return pl.select(pl.concat_str(map(pl.lit, given))).to_series()
    return _columnwise(_total, *given)


@scalar(kernel=_add_columns)
def op_add(value: object, *others: object) -> Any:
    given = (value, *others)
    has_number = any(isinstance(item, int | float) for item in given)
    return _total(*(map(to_number, given) if has_number else given))


@scalar(kernel=partial(_columnwise, _total))
def op_sum(value: float, *others: float) -> float:
    return reduce(operator.add, others, value)


def _multiply_columns(left: Any, right: Any) -> Partly | None:
    might_repeat = _is_text(left) and not _is_text(right) and not isinstance(right, float)
    return None if might_repeat else _columnwise(operator.mul, left, right)


@scalar(kernel=_multiply_columns)
def op_mul(left: object, right: object) -> Any:
    if isinstance(left, str | list | tuple) and isinstance(right, int):
        check_size(len(left) * right * (1 if isinstance(left, str) else 64))
        return left * right
    return to_number(left) * to_number(right)


def _add_binary(name: str, operation: _Operation, *, keeps_integers: bool = True) -> None:
    def compute(left: float, right: float) -> Any:
        return operation(left, right)

    def kernel(left: Any, right: Any) -> Partly | None:
        return _columnwise(operation, left, right, keeps_integers=keeps_integers)

    scalar(name, kernel=kernel)(compute)


_add_binary("op_sub", operator.sub)
_add_binary("op_div_true", operator.truediv, keeps_integers=False)
_add_binary("op_div_floor", operator.floordiv)
_add_binary("op_mod", operator.mod)


@scalar()
def op_pow(left: float, right: float) -> float:
    if not (isinstance(left, int) and isinstance(right, int) and right >= 0):
        return math.pow(left, right)
    if (abs(left).bit_length() - 1) * right > _MAX_INTEGER_BITS:
        raise DataError(f"the power has more than {_MAX_INTEGER_BITS:,} bits")
    return int(left**right)


@scalar()
def op_round(value: float, digits: int = 0) -> float:
    return round(value, max(digits, -400)) if digits else round(value)


def _add_unary(name: str, function: Callable[[float], float], on_columns: Any = None) -> None:
    def compute(value: float) -> float:
        return function(value)

    scalar(name, kernel=on_columns and (lambda value: _columnwise(on_columns, value)))(compute)


_add_unary("op_neg", operator.neg, np.negative)
_add_unary("op_abs", abs, np.abs)
_add_unary("mat_sqrt", math.sqrt, np.sqrt)
# numpy's transcendental functions may differ from Python's in the last digit.
for _name in (
    *("ceil", "floor", "exp", "fabs", "log10", "degrees", "radians"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"),
):
    _add_unary(f"mat_{_name}", getattr(math, _name))


@scalar()
def mat_log(value: float, base: float | None = None) -> float:
    return math.log(value) if base is None else math.log(value, base)


@scalar()
def mat_hypot(x: float, y: float) -> float:
    return math.hypot(x, y)


@scalar()
def mat_atan2(y: float, x: float) -> float:
    return math.atan2(y, x)
