"""Functions of numbers."""

from opsql.translators.sql import types as t
from opsql.translators.sql.plan import Expression
from opsql.translators.sql.signatures import Function, Site
from opsql.translators.sql.templates import let, or_fail, strict, typed, unless

_DIGITS = "'0123456789abcdefghijklmnopqrstuvwxyz'"
_BAD_RADIX = "$1 NOT BETWEEN 2 AND 36", "a radix must be from 2 to 36"


def _to_whole(site: Site) -> str | Expression:
    of = site.type
    sql = {"truncate": "trunc"}.get(site.name, site.name) + "($0)"
    if of.name != "decimal":
        return site.arguments[0] if of.is_integer else sql
    carry = min(of.scale, 1) if site.name != "truncate" else 0
    whole = t.decimal(max(of.precision - of.scale + carry, 1), 0)
    return site.returning(whole, typed(sql, whole))


def _round(site: Site) -> str | Expression:
    if site.type.is_integer:
        return "round($0, $1)"
    if site.type.is_floating:
        # DuckDB rounds the exact value, so its 2.675 goes down where Trino's goes up.
        scaled = "$0 * pow(10, $1)"
        return f"CASE WHEN abs({scaled}) >= 9e18 THEN $0 ELSE round({scaled}) / pow(10, $1) END"
    wider = t.decimal(site.type.precision + 1, site.type.scale)
    return site.returning(wider, typed(f"round({typed('$0', wider)}, {_places(site)})", wider))


def _places(site: Site) -> str:
    return site.text(1, "number of places")


def _sign(site: Site) -> str | Expression:
    if site.type.name == "decimal":
        return site.returning(t.decimal(1, 0), "CAST(sign($0) AS DECIMAL(1, 0))")
    return "CASE WHEN isnan($0) OR $0 = 0 THEN $0 ELSE sign($0) END"


def _from_base() -> str:
    digits = f"list_transform(string_split(body, ''), lambda d: strpos({_DIGITS}, d) - 1)"
    total = "list_reduce(digits, lambda total, d: total * $1 + d, CAST(0 AS HUGEINT))"
    valid = "body <> '' AND list_min(digits) >= 0 AND list_max(digits) < $1"
    value = f"CASE WHEN {valid} THEN {total} * CASE WHEN $0[1] = '-' THEN -1 ELSE 1 END END"
    read = let(let(value, digits=digits), body="regexp_replace(lower($0), '^[+-]', '')")
    return strict(unless(*_BAD_RADIX, or_fail(read, "not a number in this base")), 2)


def _shift(site: Site) -> str:
    bits = t.INTEGER_BITS[site.type.name]
    span, step = 2**bits, f"(CAST(1 AS HUGEINT) << least($1, {bits}))"
    unsigned = f"(CAST($0 AS HUGEINT) + {span}) % {span}"
    moved = f"% ({span} // {step}) * {step}" if "left" in site.name else f"// {step}"
    signed = f"({unsigned} {moved} + {span // 2}) % {span} - {span // 2}"
    return unless(*_NEGATIVE_SHIFT, strict(signed, 2))


_UNSIGNED = f"((CAST($0 AS HUGEINT) + {2**64}) % {2**64})"
_POWER = "(CAST(1 AS HUGEINT) << least($1, 64))"
_NEGATIVE_SHIFT = "$1 < 0", "a shift cannot be negative"
_OF_DOUBLES = {
    "sqrt": "The square root.",
    "cbrt": "The cube root.",
    "exp": "e to this power.",
    "ln": "The natural logarithm.",
    "log2": "The logarithm to base 2.",
    "log10": "The logarithm to base 10.",
    "sin": "The sine.",
    "cos": "The cosine.",
    "tan": "The tangent.",
    "asin": "The arc sine.",
    "acos": "The arc cosine.",
    "atan": "The arc tangent.",
    "sinh": "The hyperbolic sine.",
    "cosh": "The hyperbolic cosine.",
    "tanh": "The hyperbolic tangent.",
    "degrees": "Radians as degrees.",
    "radians": "Degrees as radians.",
}

ROWS = (
    Function("abs(number) -> number", "abs($0)", "The absolute value."),
    Function("sign(number) -> number", _sign, "-1, 0 or 1."),
    Function("ceiling|ceil(number) -> number", _to_whole, "Rounds up."),
    Function("floor(number) -> number", _to_whole, "Rounds down."),
    Function(
        "round(number) -> number",
        _to_whole,
        "Rounds to so many places, 0 by default; a half goes away from zero.",
    ),
    Function("round(number, integer) -> number", _round),
    Function("truncate(number) -> number", _to_whole, "Rounds towards zero."),
    Function("truncate(decimal, integer) -> decimal", lambda site: f"trunc($0, {_places(site)})"),
    Function(
        "mod(number, number) -> number",
        lambda site: site.build.call("%", *site.given),
        "The remainder, with the sign of the first.",
    ),
    Function(
        "power|pow(double, double) -> double",
        "CASE WHEN abs($0) = 1 AND NOT isfinite($1) THEN 'NaN' ELSE pow($0, $1) END",
        "The first to the power of the second.",
    ),
    Function(
        "log(double, double) -> double",
        "ln($1) / ln($0)",
        "The logarithm of the second, with the first as base.",
    ),
    *(
        Function(f"{name}(double) -> double", f"{name}($0)", doc)
        for name, doc in _OF_DOUBLES.items()
    ),
    Function(
        "atan2(double, double) -> double",
        "atan2($0, $1)",
        "The arc tangent of the first over the second.",
    ),
    Function("pi() -> double", "pi()", "The constant π."),
    Function("e() -> double", "exp(1)", "Euler's number."),
    Function("nan() -> double", "'NaN'", "Not a number."),
    Function("infinity() -> double", "'Infinity'", "Positive infinity."),
    Function("is_nan(double) -> boolean", "isnan($0)", "Whether it is NaN."),
    Function(
        "is_finite(double) -> boolean", "isfinite($0)", "Whether it is neither infinite nor NaN."
    ),
    Function("is_infinite(double) -> boolean", "isinf($0)", "Whether it is infinite."),
    Function(
        "random|rand() -> double",
        "random()",
        "A random number from 0 up to, but not including, 1 or the bound.",
    ),
    Function(
        "random|rand(whole) -> whole",
        unless("$0 <= 0", "the bound of random must be positive", "floor(random() * $0)"),
    ),
    Function(
        "random|rand(whole, whole) -> whole",
        unless(
            "$0 >= $1",
            "the start of random must be below its bound",
            "$0 + floor(random() * ($1 - $0))",
        ),
    ),
    Function(
        "width_bucket(double, double, double, bigint) -> bigint",
        unless(
            strict("$3 <= 0 OR $1 = $2 OR isnan($0) OR NOT isfinite($1 - $2)", 4),
            "width_bucket needs a number, two different finite bounds and a positive count",
            let(
                "CASE WHEN $1 < $2 THEN bucket ELSE $3 - bucket + 1 END",
                bucket=strict(
                    "CASE WHEN $0 < least($1, $2) THEN 0 WHEN $0 >= greatest($1, $2) THEN $3 + 1 "
                    "ELSE floor($3 * ($0 - least($1, $2)) / abs($2 - $1) + 1) END",
                    4,
                ),
            ),
        ),
        "The number of the value's bin: among so many equal ones between two bounds, or those "
        "that sorted bounds give.",
    ),
    Function(
        "width_bucket(double, array(double)) -> bigint",
        strict("len(list_filter($1, lambda b: b <= $0))"),
    ),
    Function(
        "to_base(bigint, bigint) -> varchar",
        unless(
            *_BAD_RADIX,
            "CASE WHEN $0 < 0 THEN '-' ELSE '' END || lower(to_base(abs($0), CAST($1 AS INT)))",
        ),
        "The number's digits in a radix.",
    ),
    Function("from_base(varchar, bigint) -> bigint", _from_base(), "Reads digits in a radix."),
    Function("bitwise_and(bigint, bigint) -> bigint", "$0 & $1", "The bits that both have."),
    Function("bitwise_or(bigint, bigint) -> bigint", "$0 | $1", "The bits that either has."),
    Function("bitwise_xor(bigint, bigint) -> bigint", "xor($0, $1)", "The bits that just one has."),
    Function("bitwise_not(bigint) -> bigint", "~$0", "Each bit flipped."),
    Function(
        "bit_count(bigint, bigint) -> bigint",
        unless(
            f"$1 NOT BETWEEN 2 AND 64 OR $0 >= {_POWER} // 2 OR $0 < -{_POWER} // 2",
            "bit_count needs a width of 2 to 64 bits that holds the number",
            strict(f"bit_count({_UNSIGNED} % {_POWER})", 2),
        ),
        "How many bits are set, in a signed number of this width.",
    ),
    Function("bitwise_left_shift(whole, integer) -> whole", _shift, "Shifts the bits left."),
    Function(
        "bitwise_right_shift(whole, integer) -> whole",
        _shift,
        "Shifts the bits right, filling with zeros.",
    ),
    Function(
        "bitwise_right_shift_arithmetic(whole, integer) -> whole",
        unless(*_NEGATIVE_SHIFT, strict("CAST($0 AS BIGINT) >> least($1, 63)", 2)),
        "Shifts the bits right, keeping the sign.",
    ),
)
