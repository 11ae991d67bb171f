"""The aggregate functions, as `stats` and its kin use them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from opsql.errors import unknown_name
from opsql.schema import Kind
from opsql.translators.search import nodes
from opsql.translators.search.arguments import integer_of, number_of
from opsql.translators.search.conversions import as_number, convert
from opsql.translators.search.expressions import uncorrelated
from opsql.translators.search.functions import FUNCTIONS
from opsql.translators.search.nodes import MistakeError
from opsql.translators.search.relation import Relation, as_double
from opsql.translators.search.values import (
    BOOLEAN,
    DOUBLE,
    INTEGER,
    STRING,
    Binding,
    Value,
    array_of,
)

_LIST_LENGTH = 100
_PERCENTILE = re.compile(r"p(?:erc)?(\d+(?:\.\d+)?)")


@dataclass(frozen=True)
class Use:
    """One call of an aggregate."""

    relation: Relation
    arguments: Sequence[nodes.Node]
    over: str
    """The window, if there is one."""
    seconds: Callable[[], Value]
    """How long a time each group covers."""

    def value(self, index: int = 0) -> Value:
        node = self.arguments[index]
        if isinstance(node, nodes.Call) and node.name == "eval" and len(node.arguments) == 1:
            value = uncorrelated(self.relation).value(node.arguments[0])
            # So that count(eval(x > 1)) counts the rows where it is true.
            return Value(f"nullif({value.sql}, FALSE)", BOOLEAN) if value.type == BOOLEAN else value
        return uncorrelated(self.relation).value(node)

    def number(self) -> Value:
        value = self.value()
        if value.type == BOOLEAN:
            return Value(f"CAST({value.sql} AS BIGINT)", INTEGER)
        return as_number(value, self.relation.context)

    def text(self) -> Value:
        return convert(self.value(), STRING, self.relation.context)

    @property
    def sequence(self) -> str:
        return self.relation.order[0].sql

    def call(self, sql: str, where: str = "") -> str:
        return f"{sql}{f' FILTER (WHERE {where})' if where else ''} {self.over}".rstrip()


@dataclass(frozen=True)
class Aggregate:
    names: str
    counts: tuple[int, ...]
    """The numbers of arguments that it takes."""
    build: Callable[[Use], Value]
    ordered: bool = False
    """It depends on the order of the rows."""
    additive: bool = False
    """The result for two groups together is the sum of their results."""


def _count(use: Use) -> Value:
    given = use.arguments and getattr(use.arguments[0], "written", None) != "*"
    return Value(use.call(f"count({use.value().sql if given else '*'})"), INTEGER)


def _distinct(use: Use) -> Value:
    return Value(use.call(f"count(DISTINCT {use.value().sql})"), INTEGER)


def _approximate(use: Use) -> Value:
    return Value(use.call(f"approx_distinct({use.value().sql})"), INTEGER)


def _sum(use: Use) -> Value:
    number = use.number()
    return Value(use.call(f"sum({number.sql})"), number.type)


def _statistic(function: str) -> Callable[[Use], Value]:
    return lambda use: Value(use.call(f"{function}({use.number().sql})"), DOUBLE)


def _extreme(function: str) -> Callable[[Use], Value]:
    def build(use: Use) -> Value:
        value = use.value()
        if value.kind is not Kind.DRIFTED or value.type != STRING:
            return Value(use.call(f"{function}({value.sql})"), value.type)
        number = as_double(value).sql
        of_numbers = use.call(f"{function}_by({value.sql}, {number})")
        of_text = use.call(f"{function}({value.sql})", f"{number} IS NULL")
        first, second = (of_numbers, of_text) if function == "min" else (of_text, of_numbers)
        return Value(f"coalesce({first}, {second})", STRING, kind=Kind.DRIFTED)

    return build


def _range(use: Use) -> Value:
    number = use.number()
    sql = f"{use.call(f'max({number.sql})')} - {use.call(f'min({number.sql})')}"
    return Value(sql, number.type, Binding.SUM)


def _percentile(use: Use) -> Value:
    percent = number_of(use.arguments[1]) if use.arguments[1:] else 50
    if not 0 <= percent <= 100:
        raise MistakeError("a percentile is between 0 and 100", use.arguments[1].at)
    number = use.number()
    return Value(use.call(f"approx_percentile({number.sql}, {percent / 100:.12g})"), number.type)


def _at_end(function: str, *, of_time: bool) -> Callable[[Use], Value]:
    def build(use: Use) -> Value:
        value = use.value()
        time = (use.value(1) if use.arguments[1:] else use.relation.time) if of_time else None
        sql = f"{function}({value.sql}, {time.sql if time else use.sequence})"
        return Value(use.call(sql, f"{value} IS NOT NULL"), value.type, kind=value.kind)

    return build


def first_values(use: Use, value: Value, count: int) -> Value:
    found = use.call(f"min_by({value.sql}, {use.sequence}, {count})", f"{value} IS NOT NULL")
    return Value(f"coalesce({found}, ARRAY[])", array_of(value.type))


def _take(use: Use) -> Value:
    return first_values(
        use, use.value(), integer_of(use.arguments[1], 1) if use.arguments[1:] else 10
    )


def _values(use: Use) -> Value:
    text = use.text()
    found = use.call(f"array_agg(DISTINCT {text.sql})", f"{text} IS NOT NULL")
    return Value(f"coalesce(array_sort({found}), ARRAY[])", array_of(STRING))


def _per(seconds: int) -> Callable[[Use], Value]:
    def build(use: Use) -> Value:
        total = _sum(use) if use.arguments else _count(use)
        scale = f" * {seconds}e0" if seconds > 1 else ""
        return Value(f"{total}{scale} / {use.seconds()}", DOUBLE, Binding.PRODUCT)

    return build


_ROWS = (
    Aggregate("count c", (0, 1), _count, additive=True),
    Aggregate("distinct_count dc", (1,), _distinct),
    Aggregate("distinct_count_approx", (1,), _approximate),
    Aggregate("sum", (1,), _sum, additive=True),
    Aggregate("avg mean", (1,), _statistic("avg")),
    Aggregate("var_samp", (1,), _statistic("var_samp")),
    Aggregate("var_pop", (1,), _statistic("var_pop")),
    Aggregate("stddev_samp stdev", (1,), _statistic("stddev_samp")),
    Aggregate("stddev_pop", (1,), _statistic("stddev_pop")),
    Aggregate("min", (1,), _extreme("min")),
    Aggregate("max", (1,), _extreme("max")),
    Aggregate("range", (1,), _range),
    Aggregate("percentile percentile_approx", (2, 3), _percentile),
    Aggregate("median", (1,), _percentile),
    Aggregate("earliest", (1, 2), _at_end("min_by", of_time=True)),
    Aggregate("latest", (1, 2), _at_end("max_by", of_time=True)),
    Aggregate("first", (1,), _at_end("min_by", of_time=False), ordered=True),
    Aggregate("last", (1,), _at_end("max_by", of_time=False), ordered=True),
    Aggregate("take", (1, 2), _take, ordered=True),
    Aggregate("list", (1,), lambda use: first_values(use, use.text(), _LIST_LENGTH), ordered=True),
    Aggregate("values", (1,), _values),
    Aggregate("rate", (0, 1), _per(1), additive=True),
    Aggregate("per_second", (1,), _per(1), additive=True),
    Aggregate("per_minute", (1,), _per(60), additive=True),
    Aggregate("per_hour", (1,), _per(3600), additive=True),
    Aggregate("per_day", (1,), _per(86400), additive=True),
)
AGGREGATES = {name: row for row in _ROWS for name in row.names.split()}


def find_aggregate(call: nodes.Call) -> tuple[Aggregate, nodes.Call]:
    """The row for a call, and the call with any shorthand such as `p95(x)` spelt out."""
    if found := _PERCENTILE.fullmatch(call.name):
        percent = nodes.Name(call.at, found[1], found[1])
        call = replace(call, name="percentile", arguments=[*call.arguments, percent])
    if call.name not in AGGREGATES and call.name in FUNCTIONS:
        raise MistakeError(f"{call.name} is not an aggregate; apply it with eval", call.at)
    if call.name not in AGGREGATES:
        raise MistakeError(unknown_name("aggregate function", call.name, AGGREGATES), call.at)
    row = AGGREGATES[call.name]
    if len(call.arguments) not in row.counts:
        counts = " or ".join(map(str, row.counts))
        raise MistakeError(f"{call.name} takes {counts} arguments", call.at)
    return row, call
