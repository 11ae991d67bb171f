"""`timechart` aggregates by spans of time, and perhaps by one field."""

from opsql.translators.search.arguments import Arguments, name_of, span_of
from opsql.translators.search.grouping import Split, read_measures, read_split
from opsql.translators.search.nodes import Name
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation
from opsql.translators.search.series import chart_series, read_options


@command("timechart")
def timechart(relation: Relation, arguments: Arguments) -> Relation:
    width = arguments.option("span") or Name(0, "1m", "1m")
    span_of(width)
    chosen = arguments.option("timefield")
    field = name_of(chosen) if chosen else None
    options, measures = read_options(arguments), read_measures(relation, arguments)
    name = field.text if field else relation.time_name
    splits = [Split(name, field, width)]
    if arguments.keyword("by"):
        splits.append(read_split(relation, arguments))
    return chart_series(relation, options, measures, splits)
