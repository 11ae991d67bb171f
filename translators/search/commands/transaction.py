"""`transaction` gives one row for each run of events that agree on some fields."""

from dataclasses import replace

from opsql.translators.search.arguments import Arguments, span_of
from opsql.translators.search.clauses import Clauses
from opsql.translators.search.combining import join, unnest
from opsql.translators.search.expressions import Fields, field_value, find_field, prepared
from opsql.translators.search.grouping import present
from opsql.translators.search.nodes import Call, Name, Node, Term, Text
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation
from opsql.translators.search.select import Key
from opsql.translators.search.times import epoch_milliseconds
from opsql.translators.search.values import (
    DOUBLE,
    INTEGER,
    Binding,
    Value,
    all_of,
    any_of,
    array_of,
    condition,
)

_SO_FAR = "ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW"


@command("transaction")
def transaction(relation: Relation, arguments: Arguments) -> Relation:
    keys = arguments.some_fields()
    pause, length = arguments.option("maxpause"), arguments.option("maxspan")
    opening, closing = arguments.option("startswith"), arguments.option("endswith")
    rows = relation.plain()
    rows = rows.filtered(*map(present, [*_values(rows, keys), rows.time]))
    rows = prepared(rows.ordered([Key(rows.time.sql)]), *filter(None, (opening, closing)))
    over, time = rows.over(_values(rows, keys)), epoch_milliseconds(rows.time)
    breaks = [_test(rows, opening)] if opening else []
    if closing:
        breaks.append(condition(f"lag({_test(rows, closing).sql}) {over}"))
    if pause:
        breaks.append(condition(f"{time} - lag({time}) {over} > {span_of(pause).longest}"))
    runs = list(keys)
    if breaks:
        rows, runs = _split(rows, runs, any_of(breaks))
    if length:
        rows, runs = _cut(rows, runs, span_of(length).longest)
    return _summarised(rows, keys, runs)


def _values(rows: Relation, names: list[Name]) -> list[Value]:
    return [field_value(rows, name) for name in names]


def _test(rows: Relation, node: Node) -> Value:
    """Words to search for, or else a condition."""
    if isinstance(node, Text) or (isinstance(node, Name) and not find_field(rows, node.text)):
        rows.job.reusable = False
        return Clauses(rows, on_table=False).words(Term(node.at, node.text, node.written)).holds
    if isinstance(node, Call) and node.name == "eval" and len(node.arguments) == 1:
        node = node.arguments[0]
    return Fields(rows).condition(node)


def _split(rows: Relation, runs: list[Name], starts: Value) -> tuple[Relation, list[Name]]:
    """Number the runs, each of which begins at a row that passes the test."""
    rows, [flag] = rows.working(starts)
    over = rows.over(_values(rows, runs), _SO_FAR)
    rows, [run] = rows.working(Value(f"count(IF({rows.values[flag]}, 1)) {over}", INTEGER))
    return rows, [*runs, Name(0, run, run)]


def _cut(rows: Relation, runs: list[Name], longest: int) -> tuple[Relation, list[Name]]:
    """Begin a new run at the first event that comes too long after the start of its own."""
    rows = rows.qualified()
    keys, time = _values(rows, runs), epoch_milliseconds(rows.time)
    # Each start depends on the one before, which no window function can follow.
    starts = (
        f"reduce(array_sort(array_agg(DISTINCT {time})), ARRAY[min({time})], (_starts, _next) -> "
        f"IF(_next - element_at(_starts, -1) > {longest}, _starts || _next, _starts), _all -> _all)"
    )
    named = {name.text: key for name, key in zip(runs, keys, strict=True)}
    name = rows.job.fresh("value")
    found = rows.grouped(named, {name: Value(starts, array_of(INTEGER))}).nested()
    found, [start, _] = unnest(found, [found.values[name]])
    found = found.assign({name: start}).qualified()
    pairs = zip([*keys, time], [*_values(found, runs), found.values[name]], strict=True)
    on = all_of(condition(f"{ours} = {theirs}") for ours, theirs in pairs)
    joined = replace(join(rows, found, "LEFT", on), order=rows.order)
    over = joined.over(keys, _SO_FAR)
    joined, [run] = joined.working(Value(f"max({found.values[name]}) {over}", INTEGER))
    return joined, [*runs, Name(0, run, run)]


def _summarised(rows: Relation, keys: list[Name], runs: list[Name]) -> Relation:
    start, end = (f"{function}({rows.time.sql})" for function in ("min", "max"))
    seconds = f"date_diff('millisecond', {start}, {end}) / 1000e0"
    measures = {
        rows.time_name: Value(start, rows.time.type),
        "duration": Value(seconds, DOUBLE, Binding.PRODUCT),
        "eventcount": Value("count(*)", INTEGER),
    }
    groups = rows.grouped({name.text: field_value(rows, name) for name in runs}, measures)
    shown = tuple(dict.fromkeys((rows.time_name, *(key.text for key in keys), *measures)))
    return replace(groups.ordered([Key(start)]), shown=shown).timed_by(rows.time_name)
