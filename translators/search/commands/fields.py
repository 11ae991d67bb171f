"""`fields` and `table` keep the named fields, or with `-` drop them."""

from dataclasses import replace

from opsql.schema import POSITION, TIME
from opsql.translators.search.arguments import Arguments, unsigned
from opsql.translators.search.expressions import field_value
from opsql.translators.search.nodes import Name
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation
from opsql.translators.search.wildcards import fitting


@command("fields", "table")
def fields(relation: Relation, arguments: Arguments) -> Relation:
    sign = arguments.keyword("-", "+")
    patterns = arguments.some_fields()
    if not sign and patterns[0].written[0] in "+-":
        sign = patterns[0].written[0]
        patterns = [unsigned(name) if name.written[0] == sign else name for name in patterns]
    chosen = {
        name: field_value(relation, Name(pattern.at, name, name))
        for pattern in patterns
        for name in fitting(relation, pattern)
    }
    if sign == "-":
        return relation.without(chosen)
    members = {n + rest: value for n in chosen for rest, value in relation.members(n).items()}
    hidden = {name: relation.values[name] for name in (TIME, POSITION) if name in relation.values}
    return replace(relation, values={**hidden, **members, **chosen}, shown=tuple(chosen))
