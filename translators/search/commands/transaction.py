"""`transaction` gives one row for each run of events that agree on some fields."""

from dataclasses import replace

from opsql.translators.search.arguments import Arguments, span_of
from opsql.translators.search.clauses import Clauses
from opsql.translators.search.combining import join
from opsql.translators.search.expressions import Fields, field_value, find_field, prepared
from opsql.translators.search.grouping import present
from opsql.translators.search.nodes import Call, Name, Node, Term, Text
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation
from opsql.translators.search.select import Key
from opsql.translators.search.times import epoch_milliseconds
from opsql.translators.search.unnesting import unnested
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
    if pauses := [span_of(node).longest for node in (pause, length) if node]:
        breaks.append(condition(f"{time} - lag({time}) {over} > {min(pauses)}"))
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
    time = epoch_milliseconds(rows.time)
    rows, keys = replace(rows, order=(Key(time.sql),)), _values(rows, runs)
    in_reach = rows.over(keys, f"RANGE BETWEEN UNBOUNDED PRECEDING AND {longest} FOLLOWING")
    rows, [rank, beyond, block] = rows.working(
        Value(f"rank() {rows.over(keys)}", INTEGER),
        Value(f"count(*) {in_reach} + 1", INTEGER, Binding.SUM),
        Value(f"{time} / {longest + 1}", INTEGER, Binding.PRODUCT),
    )
    rows = rows.qualified()
    starts = _starts(rows, runs, rows.values[beyond], rows.values[block], rank).qualified()
    pairs = zip(
        *(_values(side, [*runs, Name(0, rank, rank)]) for side in (rows, starts)), strict=True
    )
    on = all_of(condition(f"{ours} = {theirs}") for ours, theirs in pairs)
    joined = replace(join(rows, starts, "LEFT", on), order=rows.order)
    latest = f"max({starts.values[rank]}) {joined.over(_values(rows, runs))}"
    joined, [run] = joined.working(Value(latest, INTEGER))
    return joined, [*runs, Name(0, run, run)]


def _starts(rows: Relation, runs: list[Name], beyond: Value, block: Value, name: str) -> Relation:
    """The rank of each first event. Each depends on the last, which no window can follow."""
    fresh, array = rows.job.fresh, array_of(INTEGER)
    jumps, blocks = fresh("value"), fresh("value")
    lists = {
        jumps: Value(f"array_sort(array_agg({beyond}))", array),
        # A block of time holds at most one start, so one jump for each block is enough.
        blocks: Value(f"array_agg(DISTINCT {block})", array),
    }
    groups = rows.grouped({run.text: field_value(rows, run) for run in runs}, lists).nested()
    jump = f"element_at({groups.values[jumps]}, element_at(_starts, -1))"
    chain = (
        f"reduce({groups.values[blocks]}, ARRAY[CAST(1 AS BIGINT)], "
        f"(_starts, _block) -> IF({jump} IS NULL, _starts, _starts || {jump}), _all -> _all)"
    )
    groups, [start, _] = unnested(groups, Value(chain, array))
    return groups.assign({name: start})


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
