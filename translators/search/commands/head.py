"""`head` and `tail` keep the first and the last rows."""

from opsql.translators.search.arguments import Arguments, integer_of
from opsql.translators.search.nodes import Name
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation, sort_keys


@command("head")
def head(relation: Relation, arguments: Arguments) -> Relation:
    count = arguments.count(arguments.integer("limit", 10))
    offset = integer_of(arguments.take(Name, "a number")) if arguments.keyword("from") else 0
    return relation.limited(count, offset)


@command("tail")
def tail(relation: Relation, arguments: Arguments) -> Relation:
    relation = relation.unlimited()
    if not relation.order and relation.events:
        relation = relation.ordered(sort_keys(relation.time))
    return relation.flipped().limited(arguments.count(10)).nested().flipped()
