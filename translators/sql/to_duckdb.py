"""Writes a plan as DuckDB's SQL."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from opsql.errors import ProgrammingError
from opsql.translators.sql import plan as p
from opsql.translators.sql import types as t
from opsql.translators.sql import walk
from opsql.translators.sql.casts import cast
from opsql.translators.sql.parse import TOO_DEEP
from opsql.translators.sql.results import delivered
from opsql.translators.sql.templates import PLACEHOLDER, let, literal, quote_name, typed
from opsql.translators.sql.writing import Writer

DUCKDB_SETTINGS = {
    "TimeZone": "UTC",
    "ieee_floating_point_ops": "true",
    "preserve_insertion_order": "true",
    "scalar_subquery_error_on_multiple_rows": "true",
}
"""What the generated SQL assumes."""

_INTERVALS = {t.DAY_INTERVAL: "to_milliseconds", t.MONTH_INTERVAL: "to_months"}
_SHORT_ENOUGH_TO_REPEAT = 60
# An aggregate's template marks each function that takes the clauses as @name(arguments)@.
_AGGREGATE = re.compile(r"@(\w+)\((.*?)\)@")


def to_duckdb(query: p.Query) -> str:
    """The SQL for a plan in which a `Stream` has replaced each `Scan`."""
    writer = _Writer()
    try:
        results = [cast(column, delivered(column.type)) for column in query.columns]
        return writer.query(query.plan, results)
    except RecursionError:
        raise ProgrammingError(TOO_DEEP) from None


@dataclass
class _Select:
    """A SELECT that later operators may still add to."""

    source: str
    where: list[str] = field(default_factory=list)
    tail: str = ""
    is_limited: bool = False
    is_join: bool = False

    def sql(self, items: str = "*", group: str = "") -> str:
        where = " WHERE " + " AND ".join(self.where) if self.where else ""
        return f"SELECT {items} FROM {self.source}{where}{group}{self.tail}"

    def closed(self, items: str = "*", group: str = "") -> _Select:
        return _Select(f"({self.sql(items, group)})")

    def unordered(self) -> _Select:
        return self.closed() if self.tail else self


def _plain(template: str) -> str:
    return template.replace("$$", "$")


@lru_cache(maxsize=4096)
def _repeated(template: str) -> frozenset[int]:
    """The arguments that a template would evaluate more than once."""
    uses = Counter(slot for slot in PLACEHOLDER.findall(template) if slot != "$")
    in_lambda = "lambda " in template
    return frozenset(int(slot) for slot, count in uses.items() if count > 1 or in_lambda)


class _Writer(Writer):
    def query(self, plan: p.Plan, values: Sequence[p.Expression]) -> str:
        return self.select(plan).sql(self.each(values) or "1")

    def expression(self, of: p.Expression) -> str:
        match of:
            case p.Column():
                return self.name(of)
            case p.Constant():
                return _plain(literal(of))
            case p.Call():
                return self._call(of)
            case p.Lambda():
                return f"lambda {self.each(of.parameters)}: {self.expression(of.body)}"
        return self.subquery(of)

    def offset(self, of: p.Constant) -> str:
        return f"{_INTERVALS.get(of.type, '')}({self.expression(of)})"

    def _call(self, call: p.Call) -> str:
        texts = list(map(self.expression, call.arguments))
        repeated, shared = _repeated(call.sql), {}
        if repeated and any(self._is_costly(call.arguments[i], texts[i]) for i in repeated):
            for index, argument in enumerate(call.arguments):
                if isinstance(argument, p.Call | p.Subquery):
                    name = self.filler()
                    shared[name], texts[index] = texts[index], name
        sql = _substitute(call.sql, texts)
        return let(sql, **shared) if shared else sql if _is_enclosed(call.sql) else f"({sql})"

    @staticmethod
    def _is_costly(argument: p.Expression, text: str) -> bool:
        return isinstance(argument, p.Call | p.Subquery) and (
            len(text) > _SHORT_ENOUGH_TO_REPEAT or not walk.is_repeatable(argument)
        )

    def aggregation(self, of: p.Aggregation, over: str = "", nulls: str = "") -> str:
        distinct, order = "DISTINCT " if of.distinct else "", self.order(of.order)
        condition = f" FILTER (WHERE {self.expression(of.filter)})" if of.filter else ""
        closing = f"{order}{nulls}){condition}{over}".replace("$", "$$")
        template = _AGGREGATE.sub(lambda m: f"{m[1]}({distinct}{m[2]}{closing}", of.call.sql)
        return _substitute(template, list(map(self.expression, of.call.arguments)))

    def over(self, of: p.Over) -> str:
        return self.aggregation(of.function, self.window(of), " IGNORE NULLS" * of.ignore_nulls)

    def select(self, plan: p.Plan) -> _Select:
        match plan:
            case p.Stream():
                return self._stream(plan)
            case p.Values():
                return _Select(self.values(plan))
            case p.Unnest():
                return _Select(f"(SELECT {self._unnest(plan)})")
            case p.Filter():
                select = self.select(plan.input)
                select = select.closed() if select.is_limited else select
                select.where.append(self.expression(plan.condition))
                return select
            case p.Compute():
                return self.select(plan.input).closed(f"*, {self.named(plan.items)}")
            case p.Window():
                items = ", ".join(f"{self.over(o)} AS {self.name(c)}" for c, o in plan.items)
                return self.select(plan.input).unordered().closed(f"*, {items}")
            case p.Aggregate():
                return self._aggregate(plan)
            case p.Sort():
                select = self.select(plan.input)
                select = select.closed() if select.is_limited else select
                select.tail = self.order(plan.order)
                return select
            case p.Limit():
                select = self.select(plan.input)
                select = select.closed() if select.is_limited else select
                # DuckDB refuses counts from 2**62 on.
                select.tail += "" if plan.count is None else f" LIMIT {min(plan.count, 2**61)}"
                select.tail += f" OFFSET {min(plan.offset, 2**61)}" if plan.offset else ""
                select.is_limited = True
                return select
            case p.Join():
                return self._join(plan)
            case p.SetOperation():
                return _Select(self.set_operation(plan))
        raise AssertionError(f"{plan.table} was not replaced by a stream")

    def _stream(self, plan: p.Stream) -> _Select:
        if not plan.columns:
            return _Select(f"(SELECT 1 AS {self.filler()} FROM {quote_name(plan.name)})")
        items = ", ".join(
            f"{_arriving(f'#{position}', column.type)} AS {self.name(column)}"
            for position, column in enumerate(plan.columns, 1)
        )
        return _Select(f"(SELECT {items} FROM {quote_name(plan.name)})")

    def _aggregate(self, plan: p.Aggregate) -> _Select:
        select = self.select(plan.input).unordered()
        computed, items, group = self.grouping(plan)
        select = select.closed(f"*, {self.named(computed)}") if computed else select
        return select.closed(items, group)

    def _unnest(self, plan: p.Unnest, template: str = "$0") -> str:
        arrays = ((c, p.Call("", (array,), array.type, template)) for c, array in plan.arrays)
        return ", ".join(f"unnest({self.expression(a)}) AS {self.name(c)}" for c, a in arrays)

    def _join(self, plan: p.Join) -> _Select:
        left = self.select(plan.left).unordered()
        if isinstance(plan.right, p.Unnest) and not plan.condition and plan.kind in _UNNESTED:
            # Unlike a lateral join, this streams and keeps the order of the rows.
            return left.closed(f"*, {self._unnest(plan.right, _UNNESTED[plan.kind])}")
        right = self.select(plan.right)
        left = left.closed() if left.where else left
        right = right.closed() if right.where or right.tail or right.is_join else right
        if plan.condition is None and plan.kind == "inner":
            return _Select(f"{left.source} CROSS JOIN {right.source}", is_join=True)
        condition = self.expression(plan.condition) if plan.condition else "true"
        source = f"{left.source} {plan.kind.upper()} JOIN {right.source} ON {condition}"
        return _Select(source, is_join=True)


_UNNESTED = {"inner": "$0", "left": "CASE WHEN len($0) > 0 THEN $0 ELSE [NULL] END"}


def _arriving(sql: str, to: t.Type) -> str:
    if to.is_timestamp:
        # A cast from a zoned time would go through the calendar library, row by row.
        unit, maker = ("ns", "make_timestamp_ns") if to.precision > 6 else ("us", "make_timestamp")
        return f"{maker}(epoch_{unit}({sql}))"
    return f"epoch_us({sql})" if to.name == "time" else _plain(typed(sql, to))


def _substitute(template: str, texts: Sequence[str]) -> str:
    return PLACEHOLDER.sub(lambda m: "$" if m[1] == "$" else texts[int(m[1])], template)


@lru_cache(maxsize=4096)
def _is_enclosed(template: str) -> bool:
    """Whether a template is one call, and so needs no brackets around it."""
    text = re.sub(r"'[^']*'|\"[^\"]*\"", "", template)
    count = 1
    while count and not re.fullmatch(r"\w*\([^()]*\)", text):
        text, count = re.subn(r"\([^()]*\)", "<>", text)
    return bool(count)
