"""Aggregates by a row key and a series, in which the lesser series become one."""

import re
from dataclasses import dataclass, replace

from opsql.translators.search.arguments import Arguments, text_of
from opsql.translators.search.conversions import convert
from opsql.translators.search.grouping import (
    Measure,
    Split,
    measure_values,
    present,
    ready_for,
    with_time_key,
    without_null_times,
)
from opsql.translators.search.nodes import MistakeError
from opsql.translators.search.relation import Relation, Summary
from opsql.translators.search.select import Key
from opsql.translators.search.values import (
    DOUBLE,
    INTEGER,
    NUMBERS,
    STRING,
    Binding,
    Value,
    condition,
    quote,
)


@dataclass(frozen=True)
class _Options:
    limit: int
    from_bottom: bool
    use_other: bool
    use_null: bool
    other_name: str
    null_name: str


def _read_options(arguments: Arguments) -> _Options:
    node = arguments.option("limit")
    limit = re.fullmatch(r"(top|bottom)?\s*(\d{1,9})", text_of(node).lower() if node else "10")
    if limit is None:
        raise MistakeError(
            "write limit=10, limit=top10 or limit=bottom10", node.at if node else None
        )
    return _Options(
        int(limit[2]),
        limit[1] == "bottom",
        arguments.flag("useother", True),
        arguments.flag("usenull", True),
        arguments.text("otherstr", "OTHER"),
        arguments.text("nullstr", "NULL"),
    )


def chart_series(
    relation: Relation, arguments: Arguments, measures: list[Measure], splits: list[Split]
) -> Relation:
    """`splits` is the row key and then the series, either or both of which may be absent."""
    options = _read_options(arguments)
    if len({*(split.name for split in splits), *(m.name for m in measures)}) < len(splits) + len(
        measures
    ):
        raise MistakeError("two columns have the same name")
    rows = without_null_times(ready_for(relation, measures), splits)
    keys = {split.name: split.value(rows) for split in splits}
    rows = rows.filtered(*(present(keys[split.name]) for split in splits[:1] if not split.span))
    if splits[1:] and not options.use_null:
        rows = rows.filtered(present(keys[splits[1].name]))
    values = measure_values(rows, measures, splits)
    grouped = rows.grouped(keys, values)
    if splits[1:]:
        grouped = _name_series(rows, grouped, measures, splits, options)
    return replace(with_time_key(grouped, splits[:1]), summary=Summary(tuple(keys), tuple(values)))


def _name_series(
    rows: Relation,
    grouped: Relation,
    measures: list[Measure],
    splits: list[Split],
    options: _Options,
) -> Relation:
    row, series = (split.name for split in splits)

    def label(value: Value, kept: str | None) -> Value:
        text = convert(value, STRING, rows.context).sql
        if kept:
            text = f"IF({kept} OR {value} IS NULL, {text}, {quote(options.other_name)})"
        return Value(f"coalesce({text}, {quote(options.null_name)})", STRING)

    if options.limit == 0:
        named = grouped.nested()
        return named.assign({series: label(named.values[series], None)})
    ranked, rank = _ranked(grouped.nested(), series, measures[0].name, options.from_bottom)
    value, kept = ranked.values[series], f"{rank} <= {options.limit}"
    if not options.use_other:
        ranked = ranked.filtered(condition(f"{kept} OR {value} IS NULL", Binding.OR))
        return ranked.assign({series: label(value, None)})
    if all(measure.aggregate.additive for measure in measures):
        parts = {measure.name: ranked.values[measure.name] for measure in measures}
        sums = {name: Value(f"sum({part.sql})", part.type) for name, part in parts.items()}
        return ranked.grouped({row: ranked.values[row], series: label(value, kept)}, sums)
    # An average of averages would be wrong, so the lesser series are aggregated again from rows.
    raw = splits[1].value(rows)
    among = f"{raw} IN (SELECT {value} FROM {ranked.source} WHERE {kept})"
    rows, [name] = rows.needing(ranked).working(label(raw, among))
    keys = {row: splits[0].value(rows), series: rows.values[name]}
    return rows.grouped(keys, measure_values(rows, measures, splits))


def _ranked(
    groups: Relation, series: str, measure: str, from_bottom: bool
) -> tuple[Relation, Value]:
    """Rank each series by the sum of its values, or else by how many it has."""
    value = groups.values[measure]
    weight = f"sum({value.sql})" if value.type in NUMBERS else f"count({value.sql})"
    over = groups.over([groups.values[series]], ordered=False)
    groups, [total] = groups.working(Value(f"{weight} {over}", DOUBLE))
    name = groups.values[series]
    order = f"{name} IS NULL, {Key(groups.values[total].sql, not from_bottom)}, {name}"
    groups, [rank] = groups.working(Value(f"dense_rank() OVER (ORDER BY {order})", INTEGER))
    return groups, groups.values[rank]
