"""Aggregates and window functions. `@name(...)@` marks each call that takes DISTINCT and OVER."""

from decimal import Decimal

from opsql.errors import NotSupportedError, ProgrammingError
from opsql.translators.sql import types as t
from opsql.translators.sql.functions.arithmetic import rounded_quotient, unscaled
from opsql.translators.sql.functions.maps import grouped
from opsql.translators.sql.plan import Call, Constant, Expression
from opsql.translators.sql.signatures import Function, Site
from opsql.translators.sql.templates import each, steps, typed, unless

_MOST_VALUES = 10_000
_KEYED = "list_filter(@list({'k': $0, 'v': $1})@, lambda e: e.k IS NOT NULL)"
_COUNT = "@count($0)@"


def _sum_decimals(site: Site) -> Expression:
    return site.returning(t.decimal(t.MAX_DECIMAL_DIGITS, site.type.scale), "@sum($0)@")


def _max(site: Site) -> str:
    # NaN is the greatest to DuckDB, but to Trino only if there is nothing else.
    return "coalesce(@max(nullif($0, 'NaN'))@, @max($0)@)" if site.type.is_floating else "@max($0)@"


def _key(site: Site, index: int) -> str:
    if site.name.startswith("max") and site.types[index].is_floating:
        return f"CASE WHEN isnan(${index}) THEN '-Infinity' ELSE ${index} END"
    return f"${index}"


def _extreme_by(site: Site) -> str:
    return f"@arg_{site.name[:3]}_null($0, {_key(site, 1)})@"


def _count_of(site: Site, index: int) -> int:
    count = site.constant(index, "count").value
    if count not in range(1, _MOST_VALUES + 1):
        raise ProgrammingError(f"the count of {site.name} must be from 1 to {_MOST_VALUES}")
    return int(count)


def _extremes(site: Site) -> str:
    return f"@arg_{site.name}($0, {_key(site, 0)}, {_count_of(site, 1)})@"


def _extremes_by(site: Site) -> str:
    # In a list, a null value is kept.
    values = f"@arg_{site.name[:3]}([$0], {_key(site, 1)}, {_count_of(site, 2)})@"
    return f"list_transform({values}, lambda e: e[1])"


def _percentile(site: Site) -> str:
    def one(fraction: Expression) -> str:
        while isinstance(fraction, Call) and fraction.name == "cast":
            fraction = fraction.arguments[0]
        if not isinstance(fraction, Constant):
            raise NotSupportedError("approx_percentile needs constant fractions")
        if fraction.value is None or not 0 <= fraction.value <= 1:
            raise ProgrammingError("a percentile is a fraction from 0 to 1")
        # Between two values Trino takes the upper, as DuckDB does when it counts from the top.
        from_top = 1 - Decimal(str(fraction.value))
        return f"@quantile_disc($0, -{from_top:.15f})@" if from_top else "@max($0)@"

    fractions = site.given[1]
    if fractions.type.name != "array":
        return one(fractions)
    if not (isinstance(fractions, Call) and fractions.name == "array"):
        raise NotSupportedError("approx_percentile needs constant fractions")
    return f"CASE WHEN {_COUNT} > 0 THEN [{', '.join(map(one, fractions.arguments))}] END"


def _most_frequent(site: Site) -> str:
    pairs = each("(-CAST($0.value AS BIGINT), $0.key)", "map_entries(@histogram($1)@)")
    ranked = f"list_sort({pairs})"
    top = f"list_transform({ranked}[:{_count_of(site, 0)}], lambda e: (e[2], -e[1]))"
    return typed(f"map_from_entries({top})", site.type)


def _first_wins(entries: str) -> str:
    """A map from a list of (key, value), with the first value of each key."""
    values = "list_transform(keys, lambda k: struct_extract_at(pairs[list_position(listed, k)], 2))"
    return steps(
        f"CASE WHEN len(keys) > 0 THEN map(keys, {values}) END",
        pairs=entries,
        listed="list_transform(pairs, lambda e: struct_extract_at(e, 1))",
        keys="list_distinct(listed)",
    )


def _statistic(name: str, doc: str) -> Function:
    return Function(f"{name}(double) -> double", f"@{name.partition('|')[0]}($0)@", doc)


def _of_pairs(name: str, doc: str) -> Function:
    return Function(f"{name}(double, double) -> double", f"@{name}($0, $1)@", doc)


ROWS = (
    Function(
        "count() -> bigint",
        "@count(*)@",
        "The number of rows, as `count(*)`, or of values that are not null.",
    ),
    Function("count(any) -> bigint", _COUNT),
    Function(
        "count_if(boolean) -> bigint", "@count(nullif($0, false))@", "The number of true values."
    ),
    Function("sum(bigint) -> bigint", "@sum($0)@", "The sum."),
    Function("sum(decimal) -> decimal", _sum_decimals),
    Function("sum(floating) -> floating", "@sum($0)@"),
    Function("sum(interval) -> interval", "CAST(@sum($0)@ AS BIGINT)"),
    Function("avg(whole) -> double", "@avg($0)@", "The mean."),
    Function(
        "avg(decimal) -> decimal",
        lambda site: rounded_quotient(unscaled("@sum($0)@"), _COUNT, site.type.scale),
    ),
    Function("avg(floating) -> floating", "@avg($0)@"),
    Function("avg(interval) -> interval", "CAST(round(@avg($0)@) AS BIGINT)"),
    Function("min(T) -> T", "@min($0)@", "The least value, or the n least."),
    Function("min(T, bigint) -> array(T)", _extremes),
    Function("max(T) -> T", _max, "The greatest value, or the n greatest."),
    Function("max(T, bigint) -> array(T)", _extremes),
    Function(
        "min_by(T, U) -> T",
        _extreme_by,
        "The first argument where the second is least, or in the n such rows.",
    ),
    Function("min_by(T, U, bigint) -> array(T)", _extremes_by),
    Function(
        "max_by(T, U) -> T",
        _extreme_by,
        "The first argument where the second is greatest, or in the n such rows.",
    ),
    Function("max_by(T, U, bigint) -> array(T)", _extremes_by),
    Function("any_value|arbitrary(T) -> T", "@any_value($0)@", "Some value that is not null."),
    Function("bool_and|every(boolean) -> boolean", "@bool_and($0)@", "Whether all are true."),
    Function("bool_or(boolean) -> boolean", "@bool_or($0)@", "Whether any is true."),
    Function("bitwise_and_agg(bigint) -> bigint", "@bit_and($0)@", "The bits that all have."),
    Function("bitwise_or_agg(bigint) -> bigint", "@bit_or($0)@", "The bits that any has."),
    Function("array_agg(T) -> array(T)", "@list($0)@", "The values, nulls too."),
    Function(
        "listagg(varchar) -> varchar",
        "@string_agg($0, '')@",
        "The texts, joined by a separator. It takes `WITHIN GROUP (ORDER BY ...)`.",
    ),
    Function("listagg(varchar, varchar) -> varchar", "@string_agg($0, $1)@"),
    Function(
        "histogram(T) -> map(T, bigint)",
        "CAST(@histogram($0)@ AS $T)",
        "Each value with its count.",
    ),
    Function("map_agg(K, V) -> map(K, V)", _first_wins(_KEYED), "Each key with one of its values."),
    Function(
        "multimap_agg(K, V) -> map(K, array(V))",
        f"CASE WHEN {_COUNT} > 0 THEN {grouped(_KEYED)} END",
        "Each key with all its values.",
    ),
    Function(
        "map_union(map(K, V)) -> map(K, V)",
        _first_wins("flatten(@list(map_entries($0))@)"),
        "Each key of any of the maps, with one of its values.",
    ),
    Function(
        "approx_distinct(any) -> bigint",
        "@count(DISTINCT $0)@",
        "The number of different values. Here it is exact, whatever error is allowed.",
    ),
    Function("approx_distinct(any, double) -> bigint", "@count(DISTINCT $0)@"),
    Function(
        "approx_percentile(bigint, double) -> bigint",
        _percentile,
        "The value at a constant fraction of the sorted values, or at each of several. Here it "
        "is exact.",
    ),
    Function("approx_percentile(bigint, array(double)) -> array(bigint)", _percentile),
    Function("approx_percentile(real, double) -> real", _percentile),
    Function("approx_percentile(real, array(double)) -> array(real)", _percentile),
    Function("approx_percentile(double, double) -> double", _percentile),
    Function("approx_percentile(double, array(double)) -> array(double)", _percentile),
    Function(
        "approx_most_frequent(bigint, bigint, bigint) -> map(bigint, bigint)",
        _most_frequent,
        "So many of the commonest values, with their counts. Here it is exact, whatever the "
        "capacity.",
    ),
    Function(
        "approx_most_frequent(bigint, varchar, bigint) -> map(varchar, bigint)", _most_frequent
    ),
    _statistic("stddev_samp|stddev", "The standard deviation of a sample."),
    _statistic("stddev_pop", "The standard deviation of a population."),
    _statistic("var_samp|variance", "The variance of a sample."),
    _statistic("var_pop", "The variance of a population."),
    _statistic("kurtosis", "The excess kurtosis of a sample."),
    Function(
        "skewness(double) -> double",
        f"@skewness($0)@ * ({_COUNT} - 2) / sqrt({_COUNT} * ({_COUNT} - 1.0))",
        "The skewness of a population.",
    ),
    Function("geometric_mean(double) -> double", "exp(@avg(ln($0))@)", "The geometric mean."),
    Function(
        "corr(double, double) -> double",
        "nullif(@corr($0, $1)@, 'NaN')",
        "The correlation coefficient.",
    ),
    _of_pairs("covar_samp", "The covariance of a sample."),
    _of_pairs("covar_pop", "The covariance of a population."),
    Function(
        "regr_slope(double, double) -> double",
        "nullif(@regr_slope($0, $1)@, 'NaN')",
        "The slope of the line that best gives the first from the second.",
    ),
    _of_pairs("regr_intercept", "The intercept of that line."),
    Function(
        "grouping(any...) -> integer",
        "grouping($*)",
        "A bit for each key, set where the row's grouping set leaves it out.",
    ),
)

_OFFSET = unless("$1 < 0", "the offset of lag or lead cannot be negative", "$1")

WINDOW_ROWS = (
    Function("row_number() -> bigint", "@row_number()@", "The row's number, from 1."),
    Function("rank() -> bigint", "@rank()@", "The rank, with gaps after ties."),
    Function("dense_rank() -> bigint", "@dense_rank()@", "The rank, without gaps."),
    Function("percent_rank() -> double", "@percent_rank()@", "The rank, scaled from 0 to 1."),
    Function(
        "cume_dist() -> double", "@cume_dist()@", "The share of rows up to this one and its ties."
    ),
    Function(
        "ntile(bigint) -> bigint", "@ntile($0)@", "The number of the row's bucket, among so many."
    ),
    Function("first_value(T) -> T", "@first_value($0)@", "The first value of the frame."),
    Function("last_value(T) -> T", "@last_value($0)@", "The last value of the frame."),
    Function("nth_value(T, bigint) -> T", "@nth_value($0, $1)@", "The nth value of the frame."),
    *(
        row
        for name, where in (("lag", "before"), ("lead", "after"))
        for row in (
            Function(
                f"{name}(T) -> T",
                f"@{name}($0)@",
                f"The value one row, or so many, {where} this; else null or the default.",
            ),
            Function(f"{name}(T, bigint) -> T", f"@{name}($0, {_OFFSET})@"),
            Function(f"{name}(T, bigint, T) -> T", f"@{name}($0, {_OFFSET}, $2)@"),
        )
    ),
)
