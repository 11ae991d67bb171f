"""`eventstats` gives each row the aggregates of its group, and `streamstats` running ones."""

from collections.abc import Sequence

from opsql.translators.search.arguments import Arguments
from opsql.translators.search.expressions import Fields, prepared
from opsql.translators.search.grouping import (
    Measure,
    Split,
    check_names,
    measure_values,
    present,
    read_measures,
    read_splits,
    ready_for,
)
from opsql.translators.search.nodes import Node, Text
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation
from opsql.translators.search.values import INTEGER, Binding, Value, all_of


@command("eventstats")
def eventstats(relation: Relation, arguments: Arguments) -> Relation:
    measures, splits = read_measures(relation, arguments), read_splits(relation, arguments)
    relation = ready_for(relation, measures)
    over = relation.over((split.value(relation) for split in splits), ordered=False)
    return _attached(relation, arguments, measures, splits, over)


@command("streamstats")
def streamstats(relation: Relation, arguments: Arguments) -> Relation:
    measures, splits = read_measures(relation, arguments), read_splits(relation, arguments)
    current, window = arguments.flag("current", True), arguments.integer("window", 0)
    across_groups = arguments.flag("global", True) and bool(window and splits)
    resets = (arguments.option(name) for name in ("reset_before", "reset_after"))
    before, after = (relation.job.unquoted(n) if isinstance(n, Text) else n for n in resets)
    if across_groups or before or after:
        relation = relation.numbered()
    stretch: list[str] = []
    if before or after:
        relation, stretch = _count_resets(relation, before, after)
    relation = ready_for(relation, measures)
    start = f"{window - current} PRECEDING" if window else "UNBOUNDED PRECEDING"
    end = "CURRENT ROW" if current else "1 PRECEDING"
    frame = f"{'RANGE' if across_groups else 'ROWS'} BETWEEN {start} AND {end}"
    keys = [*(split.value(relation) for split in splits), *(relation.values[n] for n in stretch)]
    return _attached(relation, arguments, measures, splits, relation.over(keys, frame))


def _count_resets(
    relation: Relation, before: Node | None, after: Node | None
) -> tuple[Relation, list[str]]:
    """Rows belong together if as many resets come before each."""
    ends = [(node, end) for node, end in ((before, "CURRENT ROW"), (after, "1 PRECEDING")) if node]
    relation = prepared(relation, *(node for node, _ in ends))
    counts = [
        f"count(IF({Fields(relation).condition(node).sql}, 1)) "
        + relation.over(frame=f"ROWS BETWEEN UNBOUNDED PRECEDING AND {end}")
        for node, end in ends
    ]
    return relation.working(Value(" + ".join(counts), INTEGER, Binding.SUM))


def _attached(
    relation: Relation,
    arguments: Arguments,
    measures: Sequence[Measure],
    splits: Sequence[Split],
    over: str,
) -> Relation:
    check_names(measures, ())
    values = measure_values(relation, measures, splits, over)
    null_is_a_group = arguments.flag("bucket_nullable", True)
    needed = [split.value(relation) for split in splits if split.span or not null_is_a_group]
    if needed:
        grouped = all_of(map(present, needed)).sql
        values = {
            n: Value(f"IF({grouped}, {v.sql})", v.type, kind=v.kind) for n, v in values.items()
        }
    return relation.assign(values, windowed=True)
