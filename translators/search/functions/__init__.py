"""The scalar functions of the search language."""

from opsql.errors import unknown_name
from opsql.translators.search import nodes
from opsql.translators.search.functions import conditions
from opsql.translators.search.functions.table import apply, by_name
from opsql.translators.search.scope import Scope
from opsql.translators.search.values import Value

FUNCTIONS = by_name(conditions.ROWS)


def call_function(node: nodes.Call, scope: Scope) -> Value:
    if node.name not in FUNCTIONS:
        raise nodes.MistakeError(unknown_name("function", node.name, FUNCTIONS), node.at)
    return apply(FUNCTIONS[node.name], node, scope)
