"""Functions of arrays. Positions count from 1, and negative ones from the end."""

from opsql.errors import ProgrammingError
from opsql.translators.sql import moments
from opsql.translators.sql import types as t
from opsql.translators.sql.casts import conversion
from opsql.translators.sql.functions.comparisons import equal
from opsql.translators.sql.plan import Expression
from opsql.translators.sql.signatures import Function, Site
from opsql.translators.sql.templates import (
    any_true,
    each,
    fill,
    let,
    pack,
    slots,
    steps,
    strict,
    unless,
)

MOST_ELEMENTS = 10_000
"""In an array that `sequence` or `repeat` makes."""
_NO_INDEX_ZERO = "$1 = 0", "the first index of an array is 1"
_TESTS = "list_transform($0, $1)"
_LONGER = "generate_series(1, greatest(len($0), len($1)))"


def _distinct(values: str) -> str:
    """Keeps the first of each value, a null too. DuckDB's own drops nulls and the order."""
    is_first = "n = 1 OR e.v IS DISTINCT FROM ranked[n - 1].v"
    firsts = f"list_transform(list_filter(ranked, lambda e, n: {is_first}), lambda e: e.i)"
    return steps(
        f"list_select(given, list_sort({firsts}))",
        given=values,
        ranked="list_sort(list_transform(given, lambda v, i: {'v': v, 'i': i}))",
    )


def _kept_if(test: str) -> str:
    return strict(f"list_filter({_distinct('$0')}, lambda e: list_position($1, e) {test})", 2)


def _matches(site: Site) -> str:
    return f"list_transform($0, lambda e: {fill(equal(site.types[1]), 'e', '$1')})"


def _join(site: Site) -> str:
    text = conversion(site.types[0].element, t.VARCHAR, site.build.zone)
    texts = each(text, "$0")
    if site.arguments[2:]:
        texts = f"list_transform({texts}, lambda e: coalesce(e, $2))"
    return strict(f"concat_ws($1, {texts})", len(site.arguments))


def _extreme(site: Site) -> str:
    found = f"list_{site.name.removeprefix('array_')}($0)"
    if site.type.is_floating and site.name == "array_max":
        found = f"coalesce(list_max(list_filter($0, lambda e: NOT isnan(e))), {found})"
    return f"CASE WHEN list_count($0) = len($0) THEN {found} END"


def _zip(site: Site) -> Expression:
    if any(of.name != "array" for of in site.types):
        raise ProgrammingError("zip takes arrays")
    arrays, row = slots(len(site.types)), t.row(tuple(of.element for of in site.types))
    rows = f"list_transform({_ordinals(site)}, lambda i: {pack(row, [f'{a}[i]' for a in arrays])})"
    return site.returning(t.array(row), strict(rows, len(arrays)))


def _ordinals(site: Site) -> str:
    lengths = ", ".join(f"len({slot})" for slot in slots(len(site.arguments)))
    return f"generate_series(1, greatest({lengths}))"


def _steps(start: str, stop: str, step: str, element: str = "") -> str:
    """From `start` to `stop`. With `element`, that in terms of `i`, the number of steps taken."""
    unfit = f"{step} = 0 OR sign({stop} - {start}) = -sign({step})"
    count = f"(CAST({stop} AS HUGEINT) - {start}) // {step}"
    element = element or f"{start} + i * {step}"
    values = f"list_transform(generate_series(0, CAST({count} AS BIGINT)), lambda i: {element})"
    limited = unless(
        f"{count} >= {MOST_ELEMENTS}", f"a sequence has at most {MOST_ELEMENTS} elements", values
    )
    return unless(unfit, "the step of a sequence must lead from its start to its stop", limited)


def _time_sequence(site: Site) -> str:
    of = site.types[0]
    start, stop = (moments.micros(slot, of) for slot in slots(2))
    if site.types[2:] == [t.MONTH_INTERVAL]:
        sql = _steps(
            "0",
            f"date_sub('month', {start}, {stop})",
            "$2",
            moments.widen(f"({start} + to_months(CAST(i * $2 AS INT)))", of),
        )
    else:
        step = (
            "$2 * 1000"
            if site.types[2:]
            else f"CASE WHEN $1 < $0 THEN -1 ELSE 1 END * {moments.MICROS_PER_DAY}"
        )
        element = moments.widen("make_timestamp(start + i * step)", of, moments.nanos_of("$0", of))
        sql = let(
            _steps("start", "stop", "step", element),
            start=f"epoch_us({start})",
            stop=f"epoch_us({stop})",
            step=step,
        )
        if of == t.DATE and site.types[2:]:
            sql = unless(f"$2 % {moments.MILLIS['day']} <> 0", "dates step by whole days", sql)
    return sql


ROWS = (
    Function("array(T...) -> array(T)", "CAST([$*] AS $T)"),
    Function("array() -> array(T)", "CAST([] AS $T)"),
    Function("ordinals(any...) -> array(bigint)", _ordinals),
    Function(
        "[](array(T), bigint) -> T",
        unless(
            "$1 NOT BETWEEN 1 AND len($0) AND $0 IS NOT NULL",
            "the subscript is outside the array; element_at gives null instead",
            "$0[$1]",
        ),
    ),
    Function(
        "element_at(array(T), bigint) -> T",
        unless(*_NO_INDEX_ZERO, "$0[$1]"),
        "The element at a position, or a map's value for a key; null if there is none.",
    ),
    Function(
        "cardinality(array(T)) -> bigint",
        "len($0)",
        "The number of elements, or of a map's entries.",
    ),
    Function(
        "concat(array(T)...) -> array(T)",
        lambda site: strict(f"list_concat({', '.join(slots(len(site.types)))})", len(site.types)),
    ),
    Function("concat(array(T), T) -> array(T)", strict("list_concat($0, [$1])", 2)),
    Function("concat(T, array(T)) -> array(T)", strict("list_concat([$0], $1)", 2)),
    Function(
        "contains(array(T), T) -> boolean",
        lambda site: strict(any_true(_matches(site)), 2),
        "Whether the array holds the value.",
    ),
    Function(
        "array_position(array(T), T) -> bigint",
        lambda site: strict(f"coalesce(list_position({_matches(site)}, true), 0)", 2),
        "Where the value first is, or 0.",
    ),
    Function(
        "array_remove(array(T), T) -> array(T)",
        strict("list_filter($0, lambda e: e IS DISTINCT FROM $1)", 2),
        "Without the elements that equal the value.",
    ),
    Function("array_distinct(array(T)) -> array(T)", _distinct("$0"), "The first of each value."),
    Function(
        "array_union(array(T), array(T)) -> array(T)",
        strict(_distinct("list_concat($0, $1)"), 2),
        "The values that either holds, once each.",
    ),
    Function(
        "array_intersect(array(T), array(T)) -> array(T)",
        _kept_if("IS NOT NULL"),
        "The values that both hold, once each.",
    ),
    Function(
        "array_except(array(T), array(T)) -> array(T)",
        _kept_if("IS NULL"),
        "The values that only the first holds, once each.",
    ),
    Function(
        "arrays_overlap(array(T), array(T)) -> boolean",
        "CASE WHEN list_has_any($0, $1) THEN true WHEN len($0) * len($1) = 0 "
        "OR list_count($0) + list_count($1) = len($0) + len($1) THEN false END",
        "Whether they share a value.",
    ),
    Function(
        "array_sort(array(T)) -> array(T)",
        "list_sort($0, 'ASC', 'NULLS LAST')",
        "In ascending order, nulls last.",
    ),
    Function("array_min(array(T)) -> T", _extreme, "The least element; null if any is."),
    Function("array_max(array(T)) -> T", _extreme, "The greatest element; null if any is."),
    Function(
        "array_join(array(T), varchar) -> varchar",
        _join,
        "The elements as text with a separator. Nulls are skipped, or written as the third "
        "argument.",
    ),
    Function("array_join(array(T), varchar, varchar) -> varchar", _join),
    Function(
        "array_histogram(array(T)) -> map(T, bigint)",
        strict("coalesce(CAST(list_histogram($0) AS $T), map())"),
        "Each value with its count.",
    ),
    Function("reverse(array(T)) -> array(T)", "list_reverse($0)"),
    Function(
        "shuffle(array(T)) -> array(T)",
        "list_select($0, list_grade_up(list_transform($0, lambda e: random())))",
        "In random order.",
    ),
    Function(
        "flatten(array(array(T))) -> array(T)", "flatten($0)", "The inner arrays, end to end."
    ),
    Function(
        "slice(array(T), bigint, bigint) -> array(T)",
        strict(
            unless(
                "$1 = 0 OR $2 < 0",
                "slice needs a start other than 0 and a length of 0 or more",
                let(
                    "CASE WHEN start < 1 THEN $0[:0] ELSE $0[start:start + least($2, len($0)) - "
                    "1] END",
                    start="CASE WHEN $1 < 0 THEN len($0) + $1 + 1 ELSE $1 END",
                ),
            ),
            3,
        ),
        "So many elements from a position.",
    ),
    Function(
        "trim_array(array(T), bigint) -> array(T)",
        unless(
            "$1 NOT BETWEEN 0 AND len($0)",
            "trim_array cannot remove so many elements",
            "$0[:len($0) - $1]",
        ),
        "Without so many last elements.",
    ),
    Function(
        "repeat(T, integer) -> array(T)",
        unless(
            f"$1 NOT BETWEEN 0 AND {MOST_ELEMENTS}",
            f"the count of repeat must be from 0 to {MOST_ELEMENTS}",
            "list_transform(range($1), lambda i: $0)",
        ),
        "An array of the value so many times.",
    ),
    Function(
        "sequence(bigint, bigint) -> array(bigint)",
        _steps("$0", "$1", "(CASE WHEN $1 < $0 THEN -1 ELSE 1 END)"),
        "From the first to the second, by a step: 1, -1 or a day by default.",
    ),
    Function("sequence(bigint, bigint, bigint) -> array(bigint)", _steps("$0", "$1", "$2")),
    Function("sequence(date, date) -> array(date)", _time_sequence),
    Function("sequence(moment, moment, interval) -> array(moment)", _time_sequence),
    Function("sequence(moment, moment, months) -> array(moment)", _time_sequence),
    Function(
        "ngrams(array(T), integer) -> array(array(T))",
        strict(
            unless(
                "$1 < 1",
                "the size of ngrams must be positive",
                "list_transform(generate_series(1, greatest(len($0) - $1 + 1, 1)), lambda i: "
                "$0[i:i + $1 - 1])",
            ),
            2,
        ),
        "Each run of so many adjacent elements.",
    ),
    Function(
        "contains_sequence(array(T), array(T)) -> boolean",
        "len(list_filter(generate_series(0, len($0) - len($1)), lambda i: $0[i + 1:i + len($1)] "
        "= $1)) > 0",
        "Whether the first holds the second as a run.",
    ),
    Function(
        "zip(any, any...) -> array(row)",
        _zip,
        "Rows of the elements at each position, the shorter arrays padded with nulls.",
    ),
    Function(
        "zip_with(array(T), array(U), function(T, U, R)) -> array(R)",
        strict(f"list_transform({_LONGER}, lambda i: invoke($2, $0[i], $1[i]))", 2),
        "The lambda's result for the elements at each position.",
    ),
    Function(
        "transform(array(T), function(T, U)) -> array(U)",
        "list_transform($0, $1)",
        "The lambda's result for each element.",
    ),
    Function(
        "filter(array(T), function(T, boolean)) -> array(T)",
        "list_filter($0, $1)",
        "The elements for which the lambda is true.",
    ),
    Function(
        "any_match(array(T), function(T, boolean)) -> boolean",
        any_true(_TESTS),
        "Whether the lambda is true for some element.",
    ),
    Function(
        "none_match(array(T), function(T, boolean)) -> boolean",
        "NOT " + any_true(_TESTS),
        "Whether it is true for none.",
    ),
    Function(
        "all_match(array(T), function(T, boolean)) -> boolean",
        "NOT " + any_true(each("NOT $0", _TESTS)),
        "Whether it is true for all.",
    ),
    Function(
        "reduce(array(T), S, function(S, T, S), function(S, R)) -> R",
        strict("invoke($3, list_reduce($0, $2, $1))"),
        "Folds the elements into a state with the first lambda, then applies the second.",
    ),
)
