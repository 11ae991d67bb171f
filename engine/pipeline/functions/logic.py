"""Chooses between values, and compares them. An argument is computed only where it is needed."""

import operator
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from opsql.engine.pipeline import values
from opsql.engine.pipeline.arguments import shown
from opsql.engine.pipeline.calls import Partly, on_text, unless_null
from opsql.engine.pipeline.events import Events, Expression
from opsql.engine.pipeline.values import NONE, Flags, Value
from opsql.engine.pipeline.words import form, scalar
from opsql.errors import DataError
from opsql.types import LARGEST_EXACT_DOUBLE


@form()
def op_if(condition: Expression, then: Expression, otherwise: Expression = NONE) -> Expression:
    def evaluate(events: Events) -> Value:
        holds = values.truth(condition(events), len(events))
        arms = ((np.flatnonzero(holds), then), (np.flatnonzero(~holds), otherwise))
        return values.choose([(r, events.evaluate(arm, r)) for r, arm in arms], len(events))

    return evaluate


@form()
def op_coalesce(value: Expression, *others: Expression) -> Expression:
    def evaluate(events: Events) -> Value:
        rows, parts = np.arange(len(events)), []
        for choice in (value, *others):
            parts.append((rows, found := events.evaluate(choice, rows)))
            if not len(rows := rows[values.is_none(found, len(rows))]):
                break
        return parts[0][1] if len(parts) == 1 else values.choose(parts, len(events))

    return evaluate


form("op_ifnull")(op_coalesce)


@form()
def op_try(value: Expression, fallback: Expression = NONE) -> Expression:
    def evaluate(events: Events) -> Value:
        tried = value(attempt := events.copy())
        if not attempt.failures:
            return tried
        rows = np.array(sorted(attempt.failures))
        parts = [(np.arange(len(events)), tried), (rows, events.evaluate(fallback, rows))]
        return values.choose(parts, len(events))

    return evaluate


def _all_are(wanted: bool, conditions: Sequence[Expression], events: Events) -> Flags:
    flags = np.ones(len(events), bool)
    for condition in conditions:
        rows = np.flatnonzero(flags)
        flags[rows] = values.truth(events.evaluate(condition, rows), len(rows)) == wanted
    return flags


@form()
def op_and(value: Expression, *others: Expression) -> Expression:
    return lambda events: pl.Series(_all_are(True, (value, *others), events))


@form()
def op_or(value: Expression, *others: Expression) -> Expression:
    return lambda events: pl.Series(~_all_are(False, (value, *others), events))


@form()
def op_not(value: Expression) -> Expression:
    return lambda events: pl.Series(_all_are(False, [value], events))


@form()
def ct_bool(value: Expression) -> Expression:
    return op_and(value)


def _alike(left: Any, right: Any) -> tuple[Any, Any]:
    """Text never equals a number, so comparing the two is a mistake that must not pass as false."""
    kinds = {
        str if isinstance(x, str) else float if isinstance(x, int | float) else None
        for x in (left, right)
    }
    if kinds == {str, float}:
        reason = "are text and a number; convert one with ct_int, ct_float or ct_str"
        raise DataError(f"{shown(left)} and {shown(right)} {reason}")
    if isinstance(left, datetime) and isinstance(right, datetime):
        return left.replace(tzinfo=left.tzinfo or UTC), right.replace(tzinfo=right.tzinfo or UTC)
    return left, right


def _kind(value: Any) -> type | None:
    if isinstance(value, pl.Series):
        return {pl.String(): str, pl.Int64(): int, pl.Float64(): float}.get(value.dtype)
    return type(value) if type(value) in (str, int, float) else None


def _fits_double(value: Any) -> bool:
    """False also for NaN, which polars orders and Python does not."""
    fits = (value <= LARGEST_EXACT_DOUBLE) & (value >= -LARGEST_EXACT_DOUBLE)
    return bool(fits.all() if isinstance(fits, pl.Series) else fits)


def _compare_columns(holds: Callable[[Any, Any], Any], left: Any, right: Any) -> Partly | None:
    kinds = {_kind(left), _kind(right)}
    if kinds != {str}:
        if not kinds <= {int, float}:
            return None
        are_long_columns = kinds == {int} and type(left) is type(right)
        if not are_long_columns and not (_fits_double(left) and _fits_double(right)):
            return None
    return unless_null(pl.select(holds(pl.lit(left), pl.lit(right))).to_series())


def _add_comparison(name: str) -> None:
    holds = getattr(operator, name)

    def compare(left: Any, right: Any) -> bool | None:
        if name not in ("eq", "ne") and (left is None or right is None):
            return None
        return bool(holds(*_alike(left, right)))

    scalar(f"op_{name}", kernel=partial(_compare_columns, holds))(compare)


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    _add_comparison(_name)


def _nullif_columns(value: Any, unwanted: Any) -> pl.Series | None:
    if not isinstance(value, pl.Series) or not (
        same := _compare_columns(operator.eq, value, unwanted)
    ):
        return None
    return pl.select(pl.when(~same.answer.fill_null(False)).then(value)).to_series()


@scalar(kernel=_nullif_columns)
def op_nullif(value: Any, unwanted: Any) -> Any:
    return None if operator.eq(*_alike(value, unwanted)) else value


def _in_columns(container: Any, item: Any) -> Partly | None:
    if _kind(container) is str and isinstance(container, pl.Series) and _kind(item) is str:
        return unless_null(container.str.contains(item, literal=True))
    if isinstance(container, list | tuple | dict) and _kind(item) is str:
        return unless_null(item.is_in([x for x in container if isinstance(x, str)]))
    return None


@scalar(kernel=_in_columns)
def op_in(container: Any, item: Any) -> bool:
    if container is None or (item is None and isinstance(container, str)):
        return False
    return item in container


def _not_in_columns(container: Any, item: Any) -> Partly | None:
    found = _in_columns(container, item)
    return found and Partly(~found.answer, found.unsure)


@scalar(kernel=_not_in_columns)
def op_not_in(container: Any, item: Any) -> bool:
    return not op_in(container, item)


def _lengths(value: pl.Series) -> pl.Series | None:
    if value.dtype == values.TEXTS:
        return value.list.len().cast(pl.Int64)
    return value.str.len_chars().cast(pl.Int64) if value.dtype == pl.String else None


def _sequence(value: Any) -> Any:
    return value if isinstance(value, list | tuple | dict | bytes) else values.to_text(value)


@scalar(kernel=_lengths)
def op_len(value: object) -> int:
    return len(_sequence(value))


@on_text
def _slices(
    value: pl.Series, start: int | None = 0, end: int | None = None, step: int | None = None
) -> pl.Series | None:
    start = start or 0
    if step or not 0 <= start <= (start if end is None else end) < 2**31:
        return None
    return value.str.slice(start, None if end is None else end - start)


@scalar(kernel=_slices)
def op_slice(
    value: object, start: int | None = 0, end: int | None = None, step: int | None = None
) -> Any:
    return _sequence(value)[start:end:step]


def items_at(data: Any, index: Any) -> Partly | None:
    fits = isinstance(index, int) and abs(index) < 2**31 and data.dtype == values.TEXTS
    return unless_null(data.list.get(index, null_on_oob=True)) if fits else None


@scalar(kernel=items_at)
def op_index(value: object, index: int) -> Any:
    return _sequence(value)[index]


def _add_extreme(choose: Callable[..., Any]) -> None:
    def extreme(value: object, *others: object) -> Any:
        for other in others:
            value = (value, other)[choose((0, 1), key=_alike(value, other).__getitem__)]
        return value

    scalar(f"op_{choose.__name__}")(extreme)


_add_extreme(max)
_add_extreme(min)
