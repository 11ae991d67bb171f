"""A percentile from each distinct value's count of rows, equal to that of the rows themselves."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from opsql.translators.sql import aggregate, call
from opsql.translators.sql import plan as p
from opsql.translators.sql.types import BIGINT

# Multiplied by any count of rows, this still fits a bigint.
_LARGEST_DENOMINATOR = 10**6

Windows = list[tuple[p.Column, p.Over]]


def share_above(fraction: p.Expression) -> Fraction | None:
    """The share of the rows that must be at or above the percentile, if it is one constant."""
    while isinstance(fraction, p.Call) and fraction.name == "cast":
        fraction = fraction.arguments[0]
    if not isinstance(fraction, p.Constant) or not fraction.type.is_number:
        return None
    share = 1 - Fraction(str(fraction.value))
    return share if share.denominator <= _LARGEST_DENOMINATOR else None


def weighted_percentile(
    value: p.Expression,
    share: Fraction,
    rows: p.Expression,
    counted: p.Expression,
    keys: Sequence[p.Expression],
) -> tuple[Windows, p.Aggregation]:
    """The greatest value with that share at or above it, among the rows that are `counted`."""
    total = p.Over(replace(aggregate("sum", rows), filter=counted), tuple(keys))
    from_top = replace(total, order=(p.Ordering(value, descending=True),))
    all_rows, rows_above = p.Column("all_rows", BIGINT), p.Column("rows_above", BIGINT)
    is_enough = call(
        ">=",
        call("*", rows_above, p.Constant(share.denominator, BIGINT)),
        call("*", all_rows, p.Constant(share.numerator, BIGINT)),
    )
    greatest = replace(aggregate("max", value), filter=call("and", counted, is_enough))
    return [(all_rows, total), (rows_above, from_top)], greatest
