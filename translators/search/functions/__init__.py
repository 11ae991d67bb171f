"""The scalar functions of the search language."""

from itertools import chain

from opsql.errors import unknown_name
from opsql.translators.search import nodes
from opsql.translators.search.functions import (
    arrays,
    casts,
    conditions,
    date_arithmetic,
    date_parts,
    dates,
    json_text,
    numbers,
    relevance,
    strings,
)
from opsql.translators.search.functions.table import apply, by_name
from opsql.translators.search.scope import Scope
from opsql.translators.search.values import Value

TOPICS = {
    "Conditions": conditions.ROWS,
    "Numbers": numbers.ROWS,
    "Strings and hashes": strings.ROWS,
    "Conversions": casts.ROWS,
    "Making and formatting times": dates.ROWS,
    "Parts of times": date_parts.ROWS,
    "Arithmetic on times": date_arithmetic.ROWS,
    "Arrays": arrays.ROWS,
    "JSON": json_text.ROWS,
    "Full-text conditions": relevance.ROWS,
}
FUNCTIONS = by_name(chain.from_iterable(TOPICS.values()))


def call_function(node: nodes.Call, scope: Scope) -> Value:
    if node.name == "geoip":
        reason = "a search cannot read a location database; add locations in a processing script"
        raise nodes.MistakeError(f"geoip is not supported: {reason}", node.at)
    if node.name not in FUNCTIONS:
        raise nodes.MistakeError(unknown_name("function", node.name, FUNCTIONS), node.at)
    return apply(FUNCTIONS[node.name], node, scope)
