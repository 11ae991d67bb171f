"""`appendcol` sets the rows of a second search over the same source beside the first's."""

from dataclasses import replace

from opsql.translators.search.arguments import Arguments
from opsql.translators.search.combining import join
from opsql.translators.search.conversions import unify
from opsql.translators.search.datasets import dataset
from opsql.translators.search.nodes import Pipeline
from opsql.translators.search.parser import Form
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation
from opsql.translators.search.select import Key
from opsql.translators.search.values import Value, condition


@command("appendcol", form=Form.BLOCK, rereads=True)
def appendcol(relation: Relation, arguments: Arguments) -> Relation:
    override = arguments.flag("override", False)
    other = dataset(relation, arguments.take(Pipeline, "commands in brackets"))
    left, right = relation.numbered().qualified(), other.numbered().qualified()
    ours, theirs = left.order[0].sql, right.order[0].sql
    joined = join(left, right, "FULL", condition(f"{ours} = {theirs}"))
    joined = joined.taking(right, {name: name for name in right.shown if name not in left.shown})
    for name in (name for name in right.shown if override and name in left.shown):
        old, new = unify([left.values[name], right.values[name]], relation.context)
        either = Value(f"IF({theirs} IS NULL, {old.sql}, {new.sql})", new.type, kind=new.kind)
        joined = joined.assign({name: either})
    return replace(joined, order=(Key(f"coalesce({ours}, {theirs})"),))
