"""Aggregates by a row key and a series, in which the lesser series become one."""

import re
from dataclasses import dataclass

from opsql.translators.search.arguments import Arguments, text_of
from opsql.translators.search.conversions import convert
from opsql.translators.search.grouping import (
    Measure,
    Split,
    check_names,
    measure_values,
    present,
    ready_for,
    summarised,
    without_null_times,
)
from opsql.translators.search.nodes import MistakeError
from opsql.translators.search.relation import Relation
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
class Options:
    limit: int
    from_bottom: bool
    use_other: bool
    use_null: bool
    other_name: str
    null_name: str


def read_options(arguments: Arguments) -> Options:
    node = arguments.option("limit")
    written = text_of(node).lower() if node else "10"
    if written in ("top", "bottom"):
        written += str(arguments.count(10))
    limit = re.fullmatch(r"(top|bottom)?\s*(\d{1,9})", written)
    if limit is None:
        raise MistakeError(
            "write limit=10, limit=top10 or limit=bottom10", node.at if node else None
        )
    return Options(
        int(limit[2]),
        limit[1] == "bottom",
        arguments.flag("useother", True),
        arguments.flag("usenull", True),
        arguments.text("otherstr", "OTHER"),
        arguments.text("nullstr", "NULL"),
    )


def chart_series(
    relation: Relation, options: Options, measures: list[Measure], splits: list[Split]
) -> Relation:
    """`splits` is the row key and then the series, either or both of which may be absent."""
    check_names(measures, splits)
    chart = _Chart(measures, splits, options)
    result = chart.of(relation)
    return summarised(result, measures, splits, lambda rows: chart.of(rows, like=result))


@dataclass(frozen=True)
class _Chart:
    measures: list[Measure]
    splits: list[Split]
    options: Options

    def of(self, relation: Relation, like: Relation | None = None) -> Relation:
        """With another chart, the series that keep their names are the same as there."""
        rows = without_null_times(ready_for(relation, self.measures), self.splits)
        keys = {split.name: split.value(rows) for split in self.splits}
        needed = self.splits[: 1 if self.options.use_null else 2]
        rows = rows.filtered(*(present(keys[split.name]) for split in needed if not split.span))
        grouped = rows.grouped(keys, measure_values(rows, self.measures, self.splits))
        if len(self.splits) < 2:
            return grouped
        series = self.splits[1].name
        if self.options.limit == 0:
            named = grouped.nested()
            return named.assign({series: self._label(named, named.values[series])})
        return self._among(rows, like) if like else self._leading(rows, grouped.nested())

    def _label(self, relation: Relation, value: Value, kept: Value | None = None) -> Value:
        text = convert(value, STRING, relation.context).sql
        if kept:
            text = f"IF({kept.sql}, {text}, {quote(self.options.other_name)})"
        return Value(f"coalesce({text}, {quote(self.options.null_name)})", STRING)

    def _leading(self, rows: Relation, groups: Relation) -> Relation:
        row, series = (split.name for split in self.splits)
        ranked, rank = _ranked(groups, series, self.measures[0].name, self.options.from_bottom)
        value = ranked.values[series]
        kept = condition(f"{rank} <= {self.options.limit} OR {value} IS NULL", Binding.OR)
        leading = ranked.filtered(kept).assign({series: self._label(ranked, value)})
        if not self.options.use_other:
            return leading
        if not all(measure.aggregate.additive for measure in self.measures):
            # An average of averages would be wrong, so the lesser series are aggregated again.
            return self._among(rows, leading)
        parts = {measure.name: ranked.values[measure.name] for measure in self.measures}
        sums = {name: Value(f"sum({part.sql})", part.type) for name, part in parts.items()}
        keys = {row: ranked.values[row], series: self._label(ranked, value, kept)}
        return ranked.grouped(keys, sums)

    def _among(self, rows: Relation, chart: Relation) -> Relation:
        row, series = self.splits
        value, chart = series.value(rows), chart.nested()
        names = f"SELECT {chart.values[series.name]} FROM {chart.source}"
        text = convert(value, STRING, rows.context)
        kept = condition(f"{value} IS NULL OR {text} IN ({names})", Binding.OR)
        rows = rows.needing(chart)
        if not self.options.use_other:
            rows = rows.filtered(kept)
        rows, [label] = rows.working(self._label(rows, value, kept))
        keys = {row.name: row.value(rows), series.name: rows.values[label]}
        return rows.grouped(keys, measure_values(rows, self.measures, self.splits))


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
