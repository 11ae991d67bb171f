"""`stats` gives one row of aggregates for each group."""

from dataclasses import replace

from opsql.translators.search.arguments import Arguments
from opsql.translators.search.grouping import (
    measure_values,
    present,
    read_measures,
    read_splits,
    ready_for,
    with_time_key,
    without_null_times,
)
from opsql.translators.search.nodes import MistakeError
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation, Summary


@command("stats")
def stats(relation: Relation, arguments: Arguments) -> Relation:
    null_is_a_group = arguments.flag("bucket_nullable", True)
    for ignored in ("partitions", "allnum", "delim", "dedup_splitvalues"):
        arguments.option(ignored)
    measures = read_measures(relation, arguments)
    splits = read_splits(relation, arguments)
    relation = without_null_times(ready_for(relation, measures), splits)
    keys = {split.name: split.value(relation) for split in splits}
    values = measure_values(relation, measures, splits)
    if shared := keys.keys() & values.keys():
        raise MistakeError(f"two columns are named '{shared.pop()}'")
    if not null_is_a_group:
        relation = relation.filtered(*map(present, keys.values()))
    grouped = with_time_key(relation.grouped(keys, values), splits)
    return replace(grouped, shown=(*values, *keys), summary=Summary(tuple(keys), tuple(values)))
