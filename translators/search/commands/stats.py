"""`stats` gives one row of aggregates for each group."""

from dataclasses import replace

from opsql.translators.search.arguments import Arguments
from opsql.translators.search.grouping import (
    check_names,
    measure_values,
    present,
    read_measures,
    read_splits,
    ready_for,
    summarised,
    without_null_times,
)
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation


@command("stats")
def stats(relation: Relation, arguments: Arguments) -> Relation:
    null_is_a_group = arguments.flag("bucket_nullable", True)
    for ignored in ("partitions", "allnum", "delim", "dedup_splitvalues"):
        arguments.option(ignored)
    measures = read_measures(relation, arguments)
    splits = read_splits(relation, arguments)
    check_names(measures, splits)

    def summarise(rows: Relation) -> Relation:
        rows = without_null_times(ready_for(rows, measures), splits)
        keys = {split.name: split.value(rows) for split in splits}
        values = measure_values(rows, measures, splits)
        if not null_is_a_group:
            rows = rows.filtered(*map(present, keys.values()))
        return replace(rows.grouped(keys, values), shown=(*values, *keys))

    return summarised(summarise(relation), measures, splits, summarise)
