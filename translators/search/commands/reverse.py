"""`reverse` flips the order of the last sort. Without one, the newest event comes first."""

from opsql.schema import TIME
from opsql.translators.search.arguments import Arguments
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation, sort_keys


@command("reverse")
def reverse(relation: Relation, _: Arguments) -> Relation:
    relation = relation.unlimited()
    if not (relation.sorted or relation.context.newest_first) and TIME in relation.values:
        relation = relation.ordered(sort_keys(relation.time))
    return relation.flipped()
