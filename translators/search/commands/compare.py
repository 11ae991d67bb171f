"""`compare 1w` sets beside each aggregate its value that long before, and the change since."""

from dataclasses import replace

from opsql.schema import TIME
from opsql.translators.search.arguments import Arguments, span_of
from opsql.translators.search.combining import first_present, join
from opsql.translators.search.nodes import MistakeError, Node
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation
from opsql.translators.search.select import Key
from opsql.translators.search.values import NUMBERS, Binding, Value, all_of, condition, literal


@command("compare", rereads=True)
def compare(relation: Relation, arguments: Arguments) -> Relation:
    span = span_of(arguments.take(Node, "a length of time, such as 1d or 1w"))
    summary, bounded = relation.summary, relation.period.earliest is not None
    if summary is None:
        raise MistakeError("compare must come straight after stats, chart or timechart")
    if not (bounded or TIME in relation.values):
        raise MistakeError("compare needs a time range: add earliest= or group by a span of time")
    if relation.surroundings.shift:
        raise MistakeError("a search can be compared only once")
    events = replace(arguments.earlier, commands=arguments.earlier.commands[:-1])
    then = summary.redo(relation.job.run(events, replace(relation.surroundings, shift=span)))
    now, then = relation.qualified(), then.qualified()
    pairs = {key: (now.values[key], then.values[key]) for key in summary.keys}
    on = all_of(condition(f"{a} IS NOT DISTINCT FROM {b}") for a, b in pairs.values())
    # A group that has vanished matters, but with no range old buckets would run on past the new.
    joined = join(now, then, "FULL" if bounded and pairs else "LEFT", on)
    values = {key: first_present(now, *pair) for key, pair in pairs.items()}
    order = tuple(Key(value.sql, nulls_first=True) for value in values.values())
    columns = {key: [key] for key in pairs}
    for name in summary.measures:
        new, old = now.values[name], then.values[name]
        if name in summary.additive:
            new, old = (first_present(now, value, literal(0)) for value in (new, old))
        beside = {name: new, f"{name}_before": old}
        if new.type in NUMBERS:
            beside[f"{name}_change"] = Value(f"{new} - {old}", new.type, Binding.SUM)
        values, columns[name] = values | beside, list(beside)
    shown = tuple(column for name in relation.shown for column in columns[name])
    return replace(joined, values=values, shown=shown, order=order).timed_by(relation.time_name)
