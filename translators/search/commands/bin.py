"""`bin` replaces a number or a time with its bucket."""

from opsql.translators.search.arguments import Arguments
from opsql.translators.search.bins import Bins
from opsql.translators.search.expressions import field_value
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation


@command("bin")
def bucket(relation: Relation, arguments: Arguments) -> Relation:
    bins, name = Bins.read(arguments), arguments.field()
    relation = relation.plain()
    value = bins.of(relation, field_value(relation, name))
    return relation.assign({(arguments.alias() or name).text: value})
