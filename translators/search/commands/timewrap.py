"""`timewrap` lays the successive periods of a `timechart` side by side."""

from dataclasses import replace

from opsql.schema import TIME
from opsql.translators.search.arguments import Arguments, span_of
from opsql.translators.search.nodes import MistakeError, Node
from opsql.translators.search.pivots import MAX_COLUMNS, cell, check_width
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation
from opsql.translators.search.times import EPOCH, MILLISECOND, Span, epoch_milliseconds
from opsql.translators.search.values import INTEGER, Binding, Value


@command("timewrap")
def timewrap(relation: Relation, arguments: Arguments) -> Relation:
    span = span_of(arguments.take(Node, "a length of time, such as 1d"))
    if relation.summary is None or TIME not in relation.values:
        raise MistakeError("timewrap must come straight after timechart")
    if span.milliseconds is None:
        raise MistakeError("months and years vary in length; wrap by days or weeks")
    to_end = arguments.choice("align", ("end", "now"), "end") == "end"
    reference = (to_end and relation.period.latest) or relation.context.now()
    keys, measures = relation.summary.keys, relation.summary.measures
    rows = relation.plain()
    rows, [name] = rows.working(Value(f"max({rows.time.sql}) OVER ()", rows.time.type))
    newest = rows.values[name]
    apart = f"date_diff('{span.unit}', {rows.time.sql}, {newest})"
    age = Value(f"{apart} / {span.count}", INTEGER, Binding.PRODUCT)
    ages = rows.grouped({"age": age, "newest": epoch_milliseconds(newest)}, {})
    found = ages.limited(MAX_COLUMNS + 1).fetch().to_pylist()
    check_width(len(found) * len(measures))
    columns = {}
    for measure in measures:
        for row in reversed(found):
            since = ((reference - EPOCH) // MILLISECOND - row["newest"]) // span.milliseconds
            label = _label(span, since + row["age"])
            columns[f"{measure}_{label}"] = cell(rows.values[measure], f"{age} = {row['age']}")
    moved = span.shift(rows.time, age)
    by = {key: moved if key == rows.time_name else rows.values[key] for key in keys}
    return replace(rows.grouped(by, columns), open_ended=True).timed_by(rows.time_name)


def _label(span: Span, periods_ago: int) -> str:
    if periods_ago == 0:
        return f"latest_{span.unit}"
    count = abs(periods_ago) * span.count
    return f"{count}{span.unit}{'s' * (count > 1)}_{'before' if periods_ago > 0 else 'after'}"
