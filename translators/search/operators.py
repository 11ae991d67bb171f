"""Arithmetic, comparison and logic, with PPL's meaning."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce

from opsql.translators.search import regexes
from opsql.translators.search.context import SearchContext
from opsql.translators.search.conversions import (
    as_number,
    common_type,
    convert,
    described,
    fraction_digits,
    local,
)
from opsql.translators.search.nodes import MistakeError
from opsql.translators.search.values import (
    BOOLEAN,
    DOUBLE,
    INTEGER,
    INTERVAL,
    IP,
    NULL,
    NUMBERS,
    STRING,
    TIMES,
    TIMESTAMP,
    Binding,
    Value,
    all_of,
    any_of,
    condition,
    literal,
    negation,
    quote,
)
from opsql.types import LARGEST_EXACT_DOUBLE

_COMPARISONS = {
    "=": "=",
    "==": "=",
    "!=": "<>",
    "<>": "<>",
    "<": "<",
    "<=": "<=",
    ">": ">",
    ">=": ">=",
}


def comparable(values: Sequence[Value], context: SearchContext) -> list[Value]:
    """The values in types that SQL compares as the search language does."""
    types = {value.type for value in values} - {NULL}
    if types & set(NUMBERS) and types <= {*NUMBERS, STRING}:
        return [_as_comparable_number(value, values) for value in values]
    if times := types & set(TIMES):
        return [convert(value, common_type(times), context) for value in values]
    if IP in types and types <= {IP, STRING}:
        return [Value(f"TRY_CAST({value.sql} AS IPADDRESS)", IP) for value in values]
    if types == {BOOLEAN, STRING}:
        return [convert(value, BOOLEAN, context) for value in values]
    if len(types) > 1 and not all(of.element for of in types):
        first, second, *_ = sorted(map(described, types))
        raise MistakeError(f"cannot compare {first} with {second}")
    return list(values)


def _as_comparable_number(value: Value, others: Sequence[Value]) -> Value:
    if value.type == STRING:
        # As a double, an id of 19 digits would equal its neighbours.
        large = any(
            other.type == INTEGER and abs(other.constant or 0) > LARGEST_EXACT_DOUBLE
            for other in others
        )
        return Value(f"TRY_CAST({value.sql} AS {'DECIMAL(38, 9)' if large else 'DOUBLE'})", DOUBLE)
    # A decimal takes the other side's type, so that 0.3 equals a 32-bit 0.3.
    return replace(value, sql=value.sql.removesuffix("e0")) if value.constant else value


def _operand(value: Value) -> str:
    return value.within(Binding.CONCATENATION)


def compare(operator: str, values: Sequence[Value], context: SearchContext) -> Value:
    left, right = values
    if left.type.element and not right.type.element:
        test = compare(operator, [Value("_each", left.type.element), right], context)
        return condition(f"any_match({left.sql}, _each -> {test.sql})", Binding.ATOM)
    left, right = comparable(values, context)
    return condition(f"{_operand(left)} {_COMPARISONS[operator]} {_operand(right)}")


def among(values: Sequence[Value], context: SearchContext) -> Value:
    tested, *choices = values
    if tested.type.element or len({choice.type in NUMBERS for choice in choices}) > 1:
        return any_of(compare("=", [tested, choice], context) for choice in choices)
    tested, *choices = comparable(values, context)
    return condition(f"{_operand(tested)} IN ({', '.join(choice.sql for choice in choices)})")


def _between(values: Sequence[Value], context: SearchContext) -> Value:
    tested, low, high = map(_operand, comparable(values, context))
    return condition(f"{tested} BETWEEN {low} AND {high}")


def _texts(values: Sequence[Value], context: SearchContext) -> list[Value]:
    return [convert(value, STRING, context) for value in values]


def _lowered(value: Value) -> str:
    plain = value.constant is not None and value.constant.isascii()
    return quote(value.constant.lower()) if plain else f"lower({value.sql})"


def like(values: Sequence[Value], context: SearchContext, *, with_case: bool = False) -> Value:
    text, pattern = _texts(values, context)
    spelled = _operand if with_case else _lowered
    escape = ""
    if "\\" in (pattern.constant or ""):
        # Trino refuses a backslash before anything else, as in a Windows path.
        doubled = re.sub(r"\\[%_\\]?", lambda found: found[0].ljust(2, "\\"), pattern.constant)
        pattern, escape = literal(doubled), r" ESCAPE '\'"
    return condition(f"{spelled(text)} LIKE {spelled(pattern)}{escape}")


def _contains(values: Sequence[Value], context: SearchContext) -> Value:
    text, part = _texts(values, context)
    return condition(f"strpos({_lowered(text)}, {_lowered(part)}) > 0")


def regex_test(text: Value, pattern: Value) -> Value:
    if pattern.constant is not None:
        regexes.checked(pattern.constant)
    return condition(f"regexp_like({text.sql}, {pattern.sql})", Binding.ATOM)


def _concatenate(values: Sequence[Value], context: SearchContext) -> Value:
    parts = (value.within(Binding.CONCATENATION) for value in _texts(values, context))
    return Value(" || ".join(parts), STRING, Binding.CONCATENATION)


def _arithmetic(operator: str, values: Sequence[Value], context: SearchContext) -> Value:
    left, right = values
    if operator == "+" and {left.type, right.type} <= {STRING, IP}:
        return _concatenate(values, context)
    if operator in "+-" and right.type == INTERVAL and right.constant:
        return shifted(local(convert(left, TIMESTAMP, context), context), operator, *right.constant)
    left, right = as_number(left, context), as_number(right, context)
    result = INTEGER if left.type == right.type == INTEGER else DOUBLE
    binding = Binding.SUM if operator in "+-" else Binding.PRODUCT
    if operator == "*" and result == INTEGER and not left.sql.startswith("CAST("):
        # Small literals and some fields have 32 bits, which a product soon overflows.
        left = Value(f"CAST({left.sql} AS BIGINT)", INTEGER)
    if operator in "/%" and not right.constant:
        right = Value(f"nullif({right.sql}, 0)", right.type)
    sql = f"{left.within(binding)} {operator} {right.within(Binding(binding + 1))}"
    return Value(sql, result, binding)


def epoch_microseconds(time: Value) -> str:
    """Trino's date_add and date_diff stop at milliseconds."""
    seconds = f"CAST(to_unixtime(date_trunc('second', {time.sql})) AS BIGINT)"
    return f"({seconds} * 1000000 + CAST({fraction_digits(6).format(time.sql)} AS BIGINT))"


def shifted(time: Value, sign: str, amount: Value, unit: str) -> Value:
    if unit == "microsecond":
        nanoseconds = f"({epoch_microseconds(time)} {sign} {amount}) * 1000"
        return Value(f"from_unixtime_nanos({nanoseconds})", TIMESTAMP)
    count = f"-{amount}" if sign == "-" else amount.sql
    return Value(f"date_add('{unit}', {count}, {time.sql})", time.type)


def _negate(values: Sequence[Value], context: SearchContext) -> Value:
    number = as_number(values[0], context)
    if number.constant is not None:
        return literal(-number.constant)
    return Value(f"-{number}", number.type, Binding.SUM)


def truth(value: Value) -> Value:
    if value.type not in (BOOLEAN, NULL):
        raise MistakeError(f"expected true or false, not {described(value.type)}")
    return value


def _exclusive(left: Value, right: Value) -> Value:
    return condition(f"{left} <> {right}")


OPERATORS: dict[str, Callable[[Sequence[Value], SearchContext], Value]] = {
    **{symbol: partial(compare, symbol) for symbol in _COMPARISONS},
    **{symbol: partial(_arithmetic, symbol) for symbol in "+-*/%"},
    ".": _concatenate,
    "negate": _negate,
    "in": among,
    "between": _between,
    "like": like,
    "ilike": like,
    "contains": _contains,
    "regexp": lambda values, context: regex_test(*_texts(values, context)),
    "is null": lambda values, _: condition(f"{values[0]} IS NULL"),
    "not": lambda values, _: negation(truth(values[0])),
    "and": lambda values, _: all_of(map(truth, values)),
    "or": lambda values, _: any_of(map(truth, values)),
    "xor": lambda values, _: reduce(_exclusive, map(truth, values)),
}
