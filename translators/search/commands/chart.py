"""`chart` aggregates by a row field and a series field."""

from dataclasses import replace

from opsql.translators.search.arguments import Arguments
from opsql.translators.search.grouping import Split, read_measures, read_split
from opsql.translators.search.nodes import Name
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation
from opsql.translators.search.series import chart_series


@command("chart")
def chart(relation: Relation, arguments: Arguments) -> Relation:
    measures = read_measures(relation, arguments)
    splits: list[Split] = []
    for keyword in ("over", "by"):
        if arguments.keyword(keyword):
            splits.append(read_split(relation, arguments))
    if len(splits) == 1 and arguments:
        splits.append(read_split(relation, arguments))
    while splits and (width := arguments.option("span")):
        # A span belongs to the field that it follows.
        place = int(
            len(splits) == 2 and splits[1].node is not None and splits[1].node.at < width.at
        )
        splits[place] = replace(splits[place], width=width)
    return chart_series(relation, arguments, measures, list(map(_named_as_written, splits)))


def _named_as_written(split: Split) -> Split:
    unaliased = isinstance(split.node, Name) and split.node.text == split.name
    return (
        replace(split, name=split.node.written)
        if isinstance(split.node, Name) and unaliased
        else split
    )
