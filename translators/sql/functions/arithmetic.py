"""The operators of arithmetic, on numbers and intervals."""

import operator

from opsql.errors import ProgrammingError
from opsql.translators.sql import types as t
from opsql.translators.sql.casts.constants import fits
from opsql.translators.sql.coercion import as_decimal
from opsql.translators.sql.plan import Call, Constant, Expression
from opsql.translators.sql.signatures import Function, Site
from opsql.translators.sql.templates import let, typed

_FOLDED = {"+": operator.add, "-": operator.sub, "*": operator.mul}


def _arithmetic(site: Site) -> str | Expression:
    of, left, right = site.type, site.known(0), site.known(1)
    if of.name == "decimal":
        return _on_decimals(site)
    if type(left) is type(right) is int and site.name in _FOLDED:
        result = _FOLDED[site.name](left, right)
        if fits(result, of if of.is_integer else t.BIGINT):
            return Constant(result, of)
    return f"$0 {'//' if site.name == '/' and not of.is_floating else site.name} $1"


def _on_decimals(site: Site) -> Expression:
    a, b = (as_decimal(v.type) if v.type.is_number else site.type for v in site.given)
    operands = site.build.cast(site.given[0], a), site.build.cast(site.given[1], b)
    scale, wholes = max(a.scale, b.scale), (a.precision - a.scale, b.precision - b.scale)
    # DuckDB would work in 64 bits whenever both operands fit them.
    widened = typed("$0", t.decimal(t.MAX_DECIMAL_DIGITS, a.scale))
    sql = f"{widened if a.precision + b.precision > 18 else '$0'} {site.name} $1"
    if site.name == "*":
        if (scale := a.scale + b.scale) > t.MAX_DECIMAL_DIGITS:
            raise ProgrammingError("the product would have over 38 digits after the point")
        of = t.decimal(a.precision + b.precision, scale)
    elif site.name == "/":
        of = t.decimal(wholes[0] + b.scale + scale, scale)
        dividend = f"{unscaled('$0')} * {10 ** (scale - a.scale + b.scale)}"
        sql = rounded_quotient(dividend, unscaled("$1"), scale)
    else:
        of = t.decimal(scale + (min(wholes) if site.name == "%" else max(wholes) + 1), scale)
    return Call(site.name, operands, of, typed(sql, of))


def unscaled(decimal: str) -> str:
    return f"CAST(replace(CAST({decimal} AS VARCHAR), '.', '') AS HUGEINT)"


def rounded_quotient(dividend: str, divisor: str, scale: int) -> str:
    """Of two whole numbers, in units of the last digit. DuckDB divides decimals as doubles."""
    away = "CASE WHEN abs(n % d) >= abs(d) - abs(n % d) THEN sign(n) * sign(d) ELSE 0 END"
    units = let(f"CAST(n // d + {away} AS DECIMAL(38, 0))", n=dividend, d=divisor)
    return f"{units} * CAST('1e-{scale}' AS DECIMAL(38, {scale}))" if scale else units


def _negate(site: Site) -> str | Expression:
    value = site.known(0)
    if value is None or site.type.is_integer:
        return "-$0"
    return Constant(value.copy_negate() if site.type.name == "decimal" else -value, site.type)


def _interval_rows(kind: str) -> tuple[Function, ...]:
    return (
        Function(f"+({kind}, {kind}) -> {kind}", _arithmetic),
        Function(f"-({kind}, {kind}) -> {kind}", _arithmetic),
        Function(f"-({kind}) -> {kind}", _negate),
        Function(f"*({kind}, bigint) -> {kind}", _arithmetic),
        Function(f"*(bigint, {kind}) -> {kind}", _arithmetic),
        Function(f"*({kind}, double) -> {kind}", "CAST(trunc($0 * $1) AS $T)"),
        Function(f"*(double, {kind}) -> {kind}", "CAST(trunc($0 * $1) AS $T)"),
        Function(f"/({kind}, double) -> {kind}", "CAST(trunc($0 / $1) AS $T)"),
    )


ROWS = (
    *(Function(f"{sign}(number, number) -> number", _arithmetic) for sign in "+-*/%"),
    Function("-(number) -> number", _negate),
    *_interval_rows("interval"),
    *_interval_rows("months"),
)
