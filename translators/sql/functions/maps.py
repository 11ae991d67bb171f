"""Functions of maps."""

from opsql.translators.sql.signatures import Function, Site
from opsql.translators.sql.templates import each, let, slots, strict, unless

_APPLIED = "list_transform(map_entries($0), lambda e: invoke($1, e.key, e.value))"


def grouped(entries: str) -> str:
    """A list of (key, value) as a map from each key to its values."""
    key, value = (f"struct_extract_at(e, {number})" for number in (1, 2))
    values = f"list_transform(list_filter(entries, lambda e: {key} = k), lambda e: {value})"
    keys = f"list_distinct(list_transform(entries, lambda e: {key}))"
    return let(
        let(f"map(keys, list_transform(keys, lambda k: {values}))", keys=keys), entries=entries
    )


def _concat(site: Site) -> str:
    return strict(f"map_concat({', '.join(slots(len(site.types)))})", len(site.types))


ROWS = (
    Function(
        "map(array(K), array(V)) -> map(K, V)",
        "map($0, $1)",
        "A map from keys and values, or an empty one.",
    ),
    Function("map() -> map(K, V)", "CAST(map() AS $T)"),
    Function(
        "[](map(K, V), K) -> V",
        unless(
            "NOT map_contains($0, $1)",
            "the map lacks this key; element_at gives null instead",
            "$0[$1]",
        ),
    ),
    Function("element_at(map(K, V), K) -> V", "$0[$1]"),
    Function("cardinality(map(K, V)) -> bigint", "cardinality($0)"),
    Function("map_keys(map(K, V)) -> array(K)", "map_keys($0)", "The keys."),
    Function("map_values(map(K, V)) -> array(V)", "map_values($0)", "The values."),
    Function(
        "map_entries(map(K, V)) -> array(row(K, V))",
        each("{'field0': $0.key, 'field1': $0.value}", "map_entries($0)"),
        "Each key with its value.",
    ),
    Function(
        "map_from_entries(array(row(K, V))) -> map(K, V)",
        "map_from_entries($0)",
        "The reverse of `map_entries`.",
    ),
    Function(
        "multimap_from_entries(array(row(K, V))) -> map(K, array(V))",
        grouped("$0"),
        "Each key with all its values.",
    ),
    Function(
        "map_concat(map(K, V), map(K, V)...) -> map(K, V)",
        _concat,
        "The entries of all; of equal keys the last wins.",
    ),
    Function(
        "map_filter(map(K, V), function(K, V, boolean)) -> map(K, V)",
        "map_from_entries(list_filter(map_entries($0), lambda e: invoke($1, e.key, e.value)))",
        "The entries for which the lambda is true.",
    ),
    Function(
        "transform_keys(map(K, V), function(K, V, R)) -> map(R, V)",
        f"map({_APPLIED}, map_values($0))",
        "With the lambda's results as keys.",
    ),
    Function(
        "transform_values(map(K, V), function(K, V, R)) -> map(K, R)",
        f"map(map_keys($0), {_APPLIED})",
        "With the lambda's results as values.",
    ),
    Function(
        "map_zip_with(map(K, V), map(K, W), function(K, V, W, R)) -> map(K, R)",
        strict(
            let(
                "map(keys, list_transform(keys, lambda k: invoke($2, k, $0[k], $1[k])))",
                keys="map_keys($0) || list_filter(map_keys($1), lambda k: NOT map_contains($0, k))",
            ),
            2,
        ),
        "Each key of either, with the lambda's result for it and both values.",
    ),
)
