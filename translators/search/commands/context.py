"""`context` adds the events around each match, which need not match themselves."""

from dataclasses import replace

from opsql.schema import POSITION
from opsql.translators.search.arguments import Arguments, span_of
from opsql.translators.search.expressions import field_value
from opsql.translators.search.nodes import MistakeError, Name, Pipeline
from opsql.translators.search.operators import among
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation
from opsql.translators.search.select import Key
from opsql.translators.search.times import ALL_TIME, EPOCH, MILLISECOND, Span, epoch_milliseconds
from opsql.translators.search.values import (
    BOOLEAN,
    INTEGER,
    STRING,
    Binding,
    Value,
    all_of,
    any_of,
    condition,
    literal,
)

MATCH = "_match"
_USUAL_COUNT = 5
_MOST_STRETCHES = 50
_MOST_GROUPS = 1000


@command("context", rereads=True)
def context(relation: Relation, arguments: Arguments) -> Relation:
    one_sided = any(s.name.text.lower() in ("before", "after") for s in arguments.settings)
    both = arguments.count(0 if one_sided else _USUAL_COUNT)
    before, after = arguments.integer("before", both), arguments.integer("after", both)
    given = arguments.option("window")
    window = (span_of(given) if given else Span(1, "hour")).longest
    by = arguments.by()
    stream, matches = _flagged(relation)
    keys = [field_value(stream, name) for name in by]
    stream = stream.filtered(*_near(stream.filtered(matches), keys, window))
    arrival = (Key(POSITION),) if POSITION in stream.values else ()
    stream = replace(stream, order=(Key(stream.time.sql), *arrival))
    stream = stream.assign({MATCH: Value(f"coalesce({matches.sql}, FALSE)", BOOLEAN)}).nested()
    stream = _around(stream if arrival else stream.numbered(), by, before, after, window)
    return replace(stream.flipped() if relation.context.newest_first else stream, sorted=True)


def _flagged(relation: Relation) -> tuple[Relation, Value]:
    """All the table's rows, and the test that a row is one of the matches."""
    unbounded = replace(relation.surroundings, period=ALL_TIME)
    table = relation.job.run(Pipeline(0, None, []), unbounded)
    if table.steps or not relation.events:
        raise MistakeError("context needs the events of one table")
    if relation.source == table.source and relation.limit is None and not relation.sealed:
        return replace(relation, where=()), all_of(relation.where)
    if POSITION not in relation.values:
        raise MistakeError("here, only filters may come before context: move it nearer the head")
    matches = relation.nested()
    positions = f"SELECT {matches.values[POSITION]} FROM {matches.source}"
    shown = tuple(name for name in relation.shown if name in table.values) or table.shown
    return replace(table.needing(matches), shown=shown), condition(f"{POSITION} IN ({positions})")


def _near(matches: Relation, keys: list[Value], window: int) -> list[Value]:
    """Filters that spare reading the times and the streams that hold no match."""
    time = epoch_milliseconds(matches.time)
    ends = {end: Value(f"{end}({matches.time.sql})", matches.time.type) for end in ("min", "max")}
    streams = {f"key{place}": key for place, key in enumerate(keys) if key.type == STRING}
    stretch = Value(f"{time} / {window}", INTEGER, Binding.PRODUCT)
    groups = matches.grouped({"stretch": stretch, **streams}, ends).nested()
    first, last = (epoch_milliseconds(groups.values[end]) for end in ends)
    rows = groups.assign({"min": first, "max": last}).limited(_MOST_GROUPS + 1).fetch().to_pylist()
    if len(rows) > _MOST_GROUPS:
        extremes = Value(f"min({first})", INTEGER), Value(f"max({last})", INTEGER)
        rows, streams = [dict(zip(ends, groups.fetch_row(*extremes), strict=True))], {}
    spans = sorted((row["min"], row["max"]) for row in rows if row["min"] is not None)
    tests = [any_of(_between(matches.time, *span) for span in _widened(spans, window + 1))]
    for name, key in streams.items():
        if rows and None not in (found := {row[name] for row in rows}):
            tests.append(among([key, *map(literal, sorted(found))], matches.context))
    return tests


def _widened(spans: list[tuple[int, int]], margin: int) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, end in spans:
        if merged and (start - margin <= merged[-1][1] or len(merged) == _MOST_STRETCHES):
            merged[-1] = merged[-1][0], max(merged[-1][1], end + margin)
        else:
            merged.append((start - margin, end + margin))
    return merged


def _between(time: Value, start: int, end: int) -> Value:
    low, high = (literal(EPOCH + moment * MILLISECOND) for moment in (start, end))
    return condition(f"{time} BETWEEN {low} AND {high}")


def _around(stream: Relation, by: list[Name], before: int, after: int, window: int) -> Relation:
    keys, time = [field_value(stream, name) for name in by], epoch_milliseconds(stream.time)
    of_match = f"IF({stream.values[MATCH]}, {time})"
    behind = stream.over(keys, f"ROWS BETWEEN {after} PRECEDING AND CURRENT ROW")
    ahead = stream.over(keys, f"ROWS BETWEEN CURRENT ROW AND {before} FOLLOWING")
    gaps = (f"{time} - max({of_match}) {behind}", f"min({of_match}) {ahead} - {time}")
    stream, names = stream.working(*(Value(gap, INTEGER, Binding.SUM) for gap in gaps))
    return stream.filtered(any_of(condition(f"{stream.values[n]} <= {window}") for n in names))
