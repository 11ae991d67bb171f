"""The function table. A row gives a function's types, its SQL for DuckDB and its documentation."""

from collections.abc import Iterable

from opsql.translators.sql.functions import (
    aggregates,
    arithmetic,
    arrays,
    binary,
    comparisons,
    conditions,
    formatting,
    json,
    maps,
    network,
    numbers,
    regexes,
    rows,
    session,
    sha2,
    strings,
    time_formats,
    times,
)
from opsql.translators.sql.signatures import Function

SCALAR_SECTIONS = {
    "Conditions": comparisons.ROWS + conditions.ROWS,
    "Numbers": arithmetic.ROWS + numbers.ROWS,
    "Text": strings.ROWS + formatting.ROWS,
    "Regular expressions and full-text search": regexes.ROWS,
    "Bytes": binary.ROWS + sha2.ROWS,
    "Dates and times": times.ROWS + time_formats.ROWS,
    "JSON": json.ROWS,
    "URLs and IP addresses": network.ROWS,
    "Arrays": arrays.ROWS,
    "Maps and rows": maps.ROWS + rows.ROWS,
    "The session": session.ROWS,
}
SECTIONS = SCALAR_SECTIONS | {
    "Aggregates": aggregates.ROWS,
    "Window functions": aggregates.WINDOW_ROWS,
}


def _by_name(*sections: Iterable[Function]) -> dict[str, list[Function]]:
    """A name's forms are tried in the order of their rows."""
    forms: dict[str, list[Function]] = {}
    for section in sections:
        for function in section:
            for name in function.names:
                forms.setdefault(name, []).append(function)
    return forms


SCALARS = _by_name(*SCALAR_SECTIONS.values())
AGGREGATES = _by_name(aggregates.ROWS)
WINDOW_FUNCTIONS = _by_name(aggregates.WINDOW_ROWS)
REFUSED = frozenset(
    """approx_set bar beta_cdf checksum color combinations cosine_similarity current_groups
    empty_approx_set format_number from_base32 from_ieee754_32 from_ieee754_64 hash_counts hmac_md5
    hmac_sha1 hmac_sha256 hmac_sha512 intersection_cardinality inverse_beta_cdf inverse_normal_cdf
    jaccard_index json_array json_array_get json_exists json_object json_query json_value
    make_set_digest merge merge_set_digest murmur3 normal_cdf numeric_histogram parse_data_size
    parse_presto_data_size qdigest_agg quantile_at_value reduce_agg render rgb soundex
    spooky_hash_v2_32 spooky_hash_v2_64 tdigest_agg to_base32 to_ieee754_32 to_ieee754_64
    value_at_quantile values_at_quantiles wilson_interval_lower wilson_interval_upper word_stem
    xxhash64""".split()
)
"""Trino's functions that have no row."""
