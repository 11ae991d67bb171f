"""`chart` aggregates by a row field and a series field."""

from dataclasses import replace

from opsql.translators.search.arguments import Arguments, text_of
from opsql.translators.search.bins import Bins
from opsql.translators.search.grouping import Split, read_measures, read_split
from opsql.translators.search.nodes import Name
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation
from opsql.translators.search.series import chart_series, read_options


@command("chart")
def chart(relation: Relation, arguments: Arguments) -> Relation:
    options, measures = read_options(arguments), read_measures(relation, arguments)
    splits: list[Split] = []
    for keyword in ("over", "by"):
        if arguments.keyword(keyword):
            splits.append(read_split(relation, arguments))
    if len(splits) == 1 and arguments:
        splits.append(read_split(relation, arguments))
    # The options of `bin` belong to the field that they follow.
    limits = [split.node.at if split.node else None for split in splits[1:]]
    splits = [
        _named_as_written(_binned(split, Bins.read(arguments, before)))
        for split, before in zip(splits, [*limits, None], strict=False)
    ]
    return chart_series(relation, options, measures, splits)


def _binned(split: Split, bins: Bins) -> Split:
    if bins.span and not bins.aligntime and "log" not in text_of(bins.span).lower():
        return replace(split, width=bins.span)
    return replace(split, bucket=bins.of) if bins else split


def _named_as_written(split: Split) -> Split:
    if isinstance(split.node, Name) and split.node.text == split.name:
        return replace(split, name=split.node.written)
    return split
