"""`mvexpand` and `expand` give a row for each element of an array. An empty one gives none."""

from dataclasses import replace

from opsql.translators.search.arguments import Arguments
from opsql.translators.search.expressions import field_value
from opsql.translators.search.functions.table import as_array
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation
from opsql.translators.search.unnesting import unnested
from opsql.translators.search.values import condition


@command("mvexpand", "expand")
def mvexpand(relation: Relation, arguments: Arguments) -> Relation:
    relation = relation.nested()
    name, alias, limit = arguments.field(), arguments.alias(), arguments.integer("limit", 0)
    array = field_value(relation, name)
    relation, [element, place] = unnested(relation, as_array(array))
    if limit:
        relation = relation.filtered(condition(f"{place} <= {limit}"))
    if alias:
        relation = relation.without([name.text])
    return relation.assign({(alias or name).text: replace(element, kind=array.kind)}).nested()
