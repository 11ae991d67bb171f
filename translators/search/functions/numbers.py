"""Mathematical functions. Where one is undefined, it is null."""

import random
from functools import reduce

from opsql.schema import Kind
from opsql.translators.search.conversions import as_number, convert, unify
from opsql.translators.search.functions.conditions import first_known
from opsql.translators.search.functions.table import (
    Accepts,
    Builder,
    Call,
    Function,
    fill,
    listed,
    operator,
)
from opsql.translators.search.operators import OPERATORS
from opsql.translators.search.values import DOUBLE, INTEGER, NUMBERS, STRING, Value, literal

NUMBER = Accepts.NUMBER
ONE, TWO = (DOUBLE,), (DOUBLE, DOUBLE)


def _sum(call: Call) -> Value:
    return reduce(lambda total, value: OPERATORS["+"]([total, value], call.context), call.values)


def _average(call: Call) -> Value:
    return OPERATORS["/"]([_sum(call), literal(len(call.values))], call.context)


def _extreme(function: str) -> Builder:
    def of(values: list[Value], call: Call) -> Value:
        values = unify(values, call.context)
        known = f"filter(ARRAY[{listed(values)}], _each -> _each IS NOT NULL)"
        return Value(f"{function}({known})", values[0].type)

    def build(call: Call) -> Value:
        values = list(call.values)
        if any(value.type in NUMBERS for value in values):
            values = [as_number(v, call.context) if v.kind is Kind.DRIFTED else v for v in values]
        texts = [value for value in values if value.type == STRING]
        numbers = [value for value in values if value.type in NUMBERS]
        if not (texts and numbers):
            return of(values, call)
        ranks = [of(numbers, call), of(texts, call)]
        return first_known(unify(ranks[::-1] if function == "array_max" else ranks, call.context))

    return build


def _round(call: Call) -> Value:
    digits = "{1}" if call.values[1].constant is not None else "CAST({1} AS INTEGER)"
    return fill(f"round({{0}}, {digits})", call.values[0].type, *call.values)


def _truncate(call: Call) -> Value:
    number, digits = call.values[0], max(-18, min(call.constant(1), 18))
    if number.type == INTEGER:
        return fill("{0} - {0} % {1}", INTEGER, number, literal(10 ** max(-digits, 0)))
    # Scaling 0.29 by 100 gives just under 29, so round first and step back if that overshot.
    nearest = fill("round({0}, {1})", DOUBLE, number, literal(digits))
    stepped = "IF(abs({0}) > abs({1}), round({0} - sign({1}) * {2}, {3}), {0})"
    return fill(stepped, DOUBLE, nearest, number, literal(10.0**-digits), literal(digits))


def _seeded(call: Call) -> Value:
    return literal(random.Random(call.constant(0)).random())


def _conv(call: Call) -> Value:
    digits = convert(call.values[0], STRING, call.context)
    return fill("TRY(to_base(from_base({0}, {1}), {2}))", STRING, digits, *call.values[1:])


ROWS = (
    Function("add", (NUMBER, NUMBER), None, operator("+"), "`a + b`.", "add(2, 0.5) → 2.5"),
    Function("subtract", (NUMBER, NUMBER), None, operator("-"), "`a - b`.", "subtract(2, 5) → -3"),
    Function("multiply", (NUMBER, NUMBER), None, operator("*"), "`a * b`.", "multiply(6, 7) → 42"),
    Function(
        "divide",
        (NUMBER, NUMBER),
        None,
        operator("/"),
        "`a / b`. Integers divide to an integer, and zero gives null.",
        "divide(7, 2) → 3",
    ),
    Function("mod modulus", (NUMBER, NUMBER), None, operator("%"), "`a % b`.", "mod(-7, 4) → -3"),
    Function("sum", (NUMBER,), None, _sum, "The total.", "sum(4, 5, 6) → 15", variadic=True),
    Function("avg", ONE, DOUBLE, _average, "The mean.", "avg(1, 2) → 1.5", variadic=True),
    Function(
        "max",
        (Accepts.ANY,),
        None,
        _extreme("array_max"),
        "The greatest that is not null. Strings rank above numbers.",
        "max(9, 100, null) → 100",
        variadic=True,
    ),
    Function(
        "min",
        (Accepts.ANY,),
        None,
        _extreme("array_min"),
        "The least that is not null.",
        "min('a', 100, 9) → '9'",
        variadic=True,
    ),
    Function("abs", (NUMBER,), None, "abs({0})", "The absolute value.", "abs(-2.5) → 2.5"),
    Function(
        "sign signum",
        (NUMBER,),
        INTEGER,
        "TRY_CAST(sign({0}) AS BIGINT)",
        "-1, 0 or 1.",
        "sign(-2.5) → -1",
    ),
    Function("ceil ceiling", (NUMBER,), None, "ceiling({0})", "Rounded up.", "ceil(1.2) → 2.0"),
    Function("floor", (NUMBER,), None, "floor({0})", "Rounded down.", "floor(-1.2) → -2.0"),
    Function(
        "round",
        (NUMBER, INTEGER),
        None,
        _round,
        "Rounded to some decimal places, with halves away from zero.",
        "round(1250, -2) → 1300",
        defaults=(0,),
    ),
    Function(
        "rint",
        ONE,
        DOUBLE,
        "IF(abs({0} - truncate({0})) = 0.5e0, 2 * round({0} / 2), round({0}))",
        "Rounded to a whole number, with halves to the even one.",
        "rint(2.5) → 2.0",
    ),
    Function(
        "truncate",
        (NUMBER, INTEGER),
        None,
        _truncate,
        "Cut off after some decimal places.",
        "truncate(2.678, 2) → 2.67",
        defaults=(0,),
    ),
    Function("sqrt", ONE, DOUBLE, "IF({0} >= 0, sqrt({0}))", "The square root.", "sqrt(-1) → null"),
    Function("cbrt", ONE, DOUBLE, "cbrt({0})", "The cube root.", "cbrt(-64) → -4.0"),
    Function(
        "pow power",
        TWO,
        DOUBLE,
        "IF({0} >= 0 OR {1} = floor({1}), power({0}, {1}))",
        "The first to the power of the second.",
        "pow(2, 10) → 1024.0",
    ),
    Function("exp", ONE, DOUBLE, "exp({0})", "e to this power.", "exp(2) → 7.389056"),
    Function(
        "expm1",
        ONE,
        DOUBLE,
        "IF(abs({0}) < 1e-5, {0} + {0} * {0} / 2, exp({0}) - 1)",
        "`exp(x) - 1`, precise near zero.",
        "expm1(1e-20) → 1e-20",
    ),
    Function(
        "log ln", ONE, DOUBLE, "IF({0} > 0, ln({0}))", "The natural logarithm.", "ln(e()) → 1.0"
    ),
    Function(
        "log",
        TWO,
        DOUBLE,
        "IF({0} > 0 AND {0} <> 1 AND {1} > 0, ln({1}) / ln({0}))",
        "The logarithm of the second, with the first as its base.",
        "log(3, 81) → 4.0",
    ),
    Function("log2", ONE, DOUBLE, "IF({0} > 0, log2({0}))", "To base 2.", "log2(1024) → 10.0"),
    Function("log10", ONE, DOUBLE, "IF({0} > 0, log10({0}))", "To base 10.", "log10(0) → null"),
    Function("e", (), DOUBLE, "e()", "Euler's number.", "e() → 2.718282"),
    Function("pi", (), DOUBLE, "pi()", "π.", "pi() → 3.141593"),
    Function("degrees", ONE, DOUBLE, "degrees({0})", "From radians.", "degrees(pi()) → 180.0"),
    Function("radians", ONE, DOUBLE, "radians({0})", "From degrees.", "radians(180) → 3.141593"),
    Function("sin", ONE, DOUBLE, "sin({0})", "The sine.", "sin(pi() / 6) → 0.5"),
    Function("cos", ONE, DOUBLE, "cos({0})", "The cosine.", "cos(pi()) → -1.0"),
    Function("tan", ONE, DOUBLE, "tan({0})", "The tangent.", "tan(pi() / 4) → 1.0"),
    Function(
        "cot", ONE, DOUBLE, "1 / tan(nullif({0}, 0))", "The cotangent.", "cot(2) → -0.4576576"
    ),
    Function(
        "asin", ONE, DOUBLE, "IF(abs({0}) <= 1, asin({0}))", "The arc sine.", "asin(1) → 1.570796"
    ),
    Function(
        "acos",
        ONE,
        DOUBLE,
        "IF(abs({0}) <= 1, acos({0}))",
        "The arc cosine.",
        "acos(-1) → 3.141593",
    ),
    Function("atan", ONE, DOUBLE, "atan({0})", "The arc tangent.", "atan(1) → 0.7853982"),
    Function(
        "atan2 atan",
        TWO,
        DOUBLE,
        "atan2({0}, {1})",
        "The angle of the point at y, x.",
        "atan2(1, -1) → 2.356194",
    ),
    Function("sinh", ONE, DOUBLE, "sinh({0})", "The hyperbolic sine.", "sinh(1) → 1.175201"),
    Function("cosh", ONE, DOUBLE, "cosh({0})", "The hyperbolic cosine.", "cosh(1) → 1.543081"),
    Function("tanh", ONE, DOUBLE, "tanh({0})", "The hyperbolic tangent.", "tanh(1) → 0.7615942"),
    Function(
        "rand", (), DOUBLE, "random()", "A random number from 0 up to 1.", "rand() < 1 → true"
    ),
    Function(
        "rand",
        (INTEGER,),
        DOUBLE,
        _seeded,
        "One such number for each constant seed.",
        "rand(5) = rand(5) → true",
    ),
    Function(
        "conv",
        (Accepts.ANY, INTEGER, INTEGER),
        STRING,
        _conv,
        "Digits in one base, rewritten in another.",
        "conv('ff', 16, 8) → '377'",
    ),
)
