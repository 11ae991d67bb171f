"""`mvcombine` merges rows that differ in one field into an array, and `nomv` joins an array."""

from dataclasses import replace

from opsql.translators.search.arguments import Arguments
from opsql.translators.search.expressions import field_value
from opsql.translators.search.functions.arrays import joined
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation
from opsql.translators.search.select import clause
from opsql.translators.search.values import Value, array_of, literal


@command("mvcombine")
def mvcombine(relation: Relation, arguments: Arguments) -> Relation:
    relation, name = relation.plain(), arguments.field()
    value = field_value(relation, name)
    # An object that holds the field would tell the rows apart.
    others = relation.without([name.text])
    gathered = f"array_agg({value.sql}{clause('ORDER BY', relation.order)})"
    array = Value(f"{gathered} FILTER (WHERE {value} IS NOT NULL)", array_of(value.type))
    if value.type.element:
        array = Value(f"flatten({array.sql})", value.type)
    keys = {key: others.values[key] for key in others.shown}
    groups = relation.grouped(keys, {name.text: array})
    return replace(groups, shown=relation.shown) if name.text in relation.shown else groups


@command("nomv")
def nomv(relation: Relation, arguments: Arguments) -> Relation:
    relation, name = relation.reusable(), arguments.field()
    lines = joined(field_value(relation, name), literal("\n"), relation.context)
    return relation.assign({name.text: lines})
