"""The parts that `stats` shares with its kin: a list of aggregates, and a `by` clause."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from opsql.schema import POSITION, TIME
from opsql.translators.search.aggregates import Aggregate, Use, find_aggregate
from opsql.translators.search.arguments import Arguments, name_of, number_of, span_of, text_of
from opsql.translators.search.conversions import as_number, convert
from opsql.translators.search.expressions import prepared, uncorrelated
from opsql.translators.search.nodes import Call, MistakeError, Node
from opsql.translators.search.relation import Relation, Summary
from opsql.translators.search.times import Span
from opsql.translators.search.values import (
    DATE,
    DOUBLE,
    INTEGER,
    TIMESTAMP,
    Binding,
    Value,
    condition,
    literal,
)

_CALENDAR_SPANS = (Span(1, "day"), Span(1, "week"))


@dataclass(frozen=True)
class Measure:
    name: str
    aggregate: Aggregate
    call: Call


@dataclass(frozen=True)
class Split:
    """One key of a `by` clause."""

    name: str
    node: Node | None
    """None stands for the time of the event."""
    width: Node | None = None
    bucket: Callable[[Relation, Value], Value] | None = None
    """For buckets that are not of one given width."""

    @property
    def span(self) -> Span | None:
        timed = self.width and text_of(self.width)[-1:].isalpha()
        return span_of(self.width) if self.width and timed else None

    def value(self, relation: Relation) -> Value:
        value = uncorrelated(relation).value(self.node) if self.node else relation.time
        if self.width is None:
            return self.bucket(relation, value) if self.bucket else value
        try:
            if (span := self.span) is None:
                return rounded_down(as_number(value, relation.context), number_of(self.width))
            daily = value.type == DATE and (span in _CALENDAR_SPANS or not span.milliseconds)
            time = value if daily else convert(value, TIMESTAMP, relation.context)
            return span.bucket(time, relation.context.zone)
        except MistakeError as mistake:
            raise mistake.located(self.width.at) from None


def rounded_down(number: Value, width: float) -> Value:
    step = literal(width)
    if width <= 0:
        raise MistakeError("a span must be greater than zero")
    if number.type == step.type == INTEGER:
        return Value(f"{number} - ({number} % {step} + {step}) % {step}", INTEGER, Binding.SUM)
    # Rounded twice, because 0.3 / 0.1 is just under 3, and 3 * 0.1 just over 0.3.
    return Value(f"round(floor(round({number} / {step}, 10)) * {step}, 10)", DOUBLE)


def read_measures(relation: Relation, arguments: Arguments) -> list[Measure]:
    measures: list[Measure] = []
    while not measures or (arguments and not arguments.at_keyword("by", "over")):
        if arguments.at_keyword("count", "c"):
            word = arguments.field()
            call = Call(word.at, "count", [], word.at + len(word.written))
        else:
            call = arguments.take(Call, "an aggregate such as count() or avg(f)")
        alias = arguments.alias()
        name = alias.text if alias else relation.job.text[call.at : call.end]
        measures.append(Measure(name, *find_aggregate(call)))
    return measures


def read_split(relation: Relation, arguments: Arguments) -> Split:
    if not isinstance(arguments.peek(), Call):
        field = arguments.field()
        return Split((arguments.alias() or field).text, field)
    call = arguments.take(Call, "a field")
    alias, written = arguments.alias(), relation.job.text[call.at : call.end]
    if call.name != "span":
        return Split(alias.text if alias else written, call)
    if len(call.arguments) not in (1, 2):
        raise MistakeError("write span(field, 10), span(field, 1h) or span(1h)", call.at)
    *fields, width = call.arguments
    name = alias.text if alias else f"span({','.join(name_of(n).written for n in call.arguments)})"
    return Split(name, fields[0] if fields else None, width)


def read_splits(relation: Relation, arguments: Arguments) -> list[Split]:
    """The `by` clause, with a span first wherever it was written."""
    if not arguments.keyword("by"):
        return []
    splits = [read_split(relation, arguments)]
    while arguments:
        splits.append(read_split(relation, arguments))
    return sorted(splits, key=lambda split: split.width is None)


def check_names(measures: Sequence[Measure], splits: Sequence[Split]) -> None:
    names = Counter([*(m.name for m in measures), *(s.name for s in splits)])
    if repeated := [name for name, count in names.items() if count > 1]:
        raise MistakeError(f"two columns are named '{repeated[0]}'")


def ready_for(relation: Relation, measures: Sequence[Measure]) -> Relation:
    relation = prepared(relation.plain(), *(measure.call for measure in measures))
    return relation.sequenced() if any(m.aggregate.ordered for m in measures) else relation


def measure_values(
    relation: Relation, measures: Sequence[Measure], splits: Sequence[Split], over: str = ""
) -> dict[str, Value]:
    def seconds() -> Value:
        for split in splits:
            if span := split.span:
                return span.seconds(split.value(relation), relation.context.zone)
        period = relation.period
        if period.earliest is None:
            raise MistakeError("a rate needs a length of time: add earliest= or group by a span")
        relation.job.reusable = False
        length = (period.latest or relation.context.now()) - period.earliest
        if length.total_seconds() <= 0:
            raise MistakeError("a rate needs a time range that is not empty")
        return literal(length.total_seconds())

    values = {}
    for measure in measures:
        try:
            use = Use(relation, measure.call.arguments, over, seconds)
            values[measure.name] = measure.aggregate.build(use)
        except MistakeError as mistake:
            raise mistake.located(measure.call.at) from None
    return values


def present(value: Value) -> Value:
    return condition(f"{value} IS NOT NULL")


def without_null_times(relation: Relation, splits: Sequence[Split]) -> Relation:
    """An event without a time is in no span. Every event of the store has one."""
    times = [replace(split, width=None).value(relation) for split in splits if split.span]
    stored = bool(relation.star) and POSITION in relation.values
    return relation.filtered(*(present(t) for t in times if not (stored and t.sql == TIME)))


def summarised(
    grouped: Relation,
    measures: Sequence[Measure],
    splits: Sequence[Split],
    redo: Callable[[Relation], Relation],
) -> Relation:
    """Say what the columns are. For the commands that follow, `_time` is the first span of time."""
    additive = frozenset(measure.name for measure in measures if measure.aggregate.additive)
    keys, names = tuple(s.name for s in splits), tuple(m.name for m in measures)
    grouped = replace(grouped, summary=Summary(keys, names, additive, redo))
    name = next((split.name for split in splits if split.span), None)
    return grouped.timed_by(name) if name else grouped
