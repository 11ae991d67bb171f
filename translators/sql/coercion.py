"""The conversions that Trino makes without being asked."""

from collections.abc import Iterable

from opsql.errors import ProgrammingError
from opsql.translators.sql import types as t

_INTEGER_DIGITS = {"tinyint": 3, "smallint": 5, "integer": 10, "bigint": 19}
_NUMBER_RANK = {
    name: rank for rank, name in enumerate([*t.INTEGER_BITS, "decimal", "real", "double"])
}


def as_decimal(number: t.Type) -> t.Type:
    return t.decimal(_INTEGER_DIGITS[number.name], 0) if number.is_integer else number


def common_type(left: t.Type, right: t.Type) -> t.Type | None:
    """The narrowest type that both convert to, if there is one."""
    if left == right or right == t.UNKNOWN:
        return left
    if left == t.UNKNOWN:
        return right
    if left.is_number and right.is_number:
        wider = max(left, right, key=lambda number: _NUMBER_RANK[number.name])
        if wider.name != "decimal":
            return wider
        both = as_decimal(left), as_decimal(right)
        scale = max(number.scale for number in both)
        return t.decimal(scale + max(number.precision - number.scale for number in both), scale)
    if left.is_moment and right.is_moment:
        return t.timestamp(max(left.precision, right.precision), left.zone or right.zone)
    if left.name == right.name == "time":
        return t.time(max(left.precision, right.precision))
    if left.name == right.name and left.members and len(left.members) == len(right.members):
        members = tuple(filter(None, map(common_type, left.members, right.members, strict=True)))
        if len(members) == len(left.members):
            return left._replace(
                members=members, labels=left.labels * (left.labels == right.labels)
            )
    return None


def can_coerce(source: t.Type, target: t.Type) -> bool:
    return common_type(target, source) == target


def unify(types: Iterable[t.Type], what: str) -> t.Type:
    result = t.UNKNOWN
    for other in types:
        if (common := common_type(result, other)) is None:
            raise ProgrammingError(f"{what} must have one type, but {result} and {other} differ")
        result = common
    return result
