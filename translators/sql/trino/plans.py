"""Writes a plan's operators. Trino keeps no order through a subquery, so that is carried along."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from opsql.errors import ProgrammingError
from opsql.translators.sql import plan as p
from opsql.translators.sql import types as t
from opsql.translators.sql.parse import TOO_DEEP
from opsql.translators.sql.trino.calls import spell, spell_aggregate
from opsql.translators.sql.trino.values import delivered, literal, typed
from opsql.translators.sql.walk import columns_of, outer_columns
from opsql.translators.sql.writing import Writer


def to_trino(query: p.Query, streams: Mapping[str, str]) -> str:
    """`streams` has a SELECT for each `Stream`, which gives its columns in order."""
    writer = _TrinoWriter(streams)
    try:
        rows = writer.rows(query.plan)
        results = (delivered(writer.name(column), column.type) for column in query.columns)
        return f"SELECT {', '.join(results) or 1} FROM {rows.source}{writer.order(rows.order)}"
    except RecursionError:
        raise ProgrammingError(TOO_DEEP) from None


class _Rows(NamedTuple):
    source: str
    order: tuple[p.Ordering, ...] = ()
    """By columns of the source."""

    def select(self, items: str = "*", rest: str = "") -> _Rows:
        return _Rows(f"(SELECT {items} FROM {self.source}{rest})", self.order)


class _TrinoWriter(Writer):
    ROW = "ROW"

    def __init__(self, streams: Mapping[str, str]) -> None:
        super().__init__()
        self._streams = streams

    def query(self, plan: p.Plan, values: Sequence[p.Expression]) -> str:
        return f"SELECT {self.each(values) or 1} FROM {self.rows(plan).source}"

    def expression(self, of: p.Expression) -> str:
        match of:
            case p.Column():
                return self.name(of)
            case p.Constant():
                return literal(of)
            case p.Call():
                return spell(of, list(map(self.expression, of.arguments)))
            case p.Lambda():
                return f"({self.each(of.parameters)}) -> {self.expression(of.body)}"
        return self.subquery(of)

    def aggregation(self, of: p.Aggregation, over: str = "") -> str:
        condition = f" FILTER (WHERE {self.expression(of.filter)})" if of.filter else ""
        texts = list(map(self.expression, of.call.arguments))
        return spell_aggregate(of, texts, self.order(of.order), condition + over)

    def rows(self, plan: p.Plan) -> _Rows:
        match plan:
            case p.Stream():
                return self._stream(plan)
            case p.Values():
                return _Rows(self.values(plan))
            case p.Unnest():
                return self._unnest(plan)
            case p.Filter():
                return self.rows(plan.input).select(
                    rest=f" WHERE {self.expression(plan.condition)}"
                )
            case p.Compute():
                return self.rows(plan.input).select(f"*, {self.named(plan.items)}")
            case p.Window():
                items = (f"{self._over(over)} AS {self.name(c)}" for c, over in plan.items)
                return _Rows(self.rows(plan.input).select(f"*, {', '.join(items)}").source)
            case p.Aggregate():
                rows, (computed, outputs, group) = self.rows(plan.input), self.grouping(plan)
                rows = rows.select(f"*, {self.named(computed)}") if computed else rows
                return _Rows(rows.select(outputs, group).source)
            case p.Sort():
                keys = [(p.Column("", o.key.type), o.key) for o in plan.order]
                order = (replace(o, key=c) for o, (c, _) in zip(plan.order, keys, strict=True))
                rows = self.rows(plan.input)
                return (
                    _Rows(rows.select(f"*, {self.named(keys)}").source, tuple(order))
                    if keys
                    else rows
                )
            case p.Limit():
                rows = self.rows(plan.input)
                offset = f" OFFSET {plan.offset}" if plan.offset else ""
                # No answer holds so many rows, and Trino refuses to sort for more.
                count = plan.count if plan.count is not None and plan.count < 2**31 else "ALL"
                return rows.select(rest=f"{self.order(rows.order)}{offset} LIMIT {count}")
            case p.Join():
                return self._join(plan)
            case p.SetOperation():
                return _Rows(self.set_operation(plan))
        raise AssertionError(f"{plan.table} was not replaced by a stream")

    def _over(self, of: p.Over) -> str:
        return self.aggregation(of.function, " IGNORE NULLS" * of.ignore_nulls + self.window(of))

    def _stream(self, plan: p.Stream) -> _Rows:
        given = [self.filler() for _ in plan.columns or [None]]
        source = _Rows(f"({self._streams[plan.name]}) AS {self.filler()}_({', '.join(given)})")
        pairs = zip(given, plan.columns, strict=False)
        items = ", ".join(f"{typed(name, c.type)} AS {self.name(c)}" for name, c in pairs)
        return source.select(items) if items else source

    def _unnest(self, plan: p.Unnest) -> _Rows:
        # Wrapped, since Trino would spread an array of rows over several columns.
        arrays = (f"transform({self.expression(array)}, v -> ROW(v))" for _, array in plan.arrays)
        place = p.Column("", t.BIGINT)
        names = self.each([*(column for column, _ in plan.arrays), place])
        source = f"UNNEST({', '.join(arrays)}) WITH ORDINALITY AS {self.filler()}_({names})"
        return _Rows(source, (p.Ordering(place),))

    def _join(self, plan: p.Join) -> _Rows:
        left, right = self.rows(plan.left), self.rows(plan.right)
        order: tuple[p.Ordering, ...] = ()
        source = right.source
        if isinstance(plan.right, p.Unnest):
            order = left.order and left.order + right.order
        elif outer_columns(plan.right).intersection(columns_of(plan.left)):
            source = f"LATERAL (SELECT * FROM {source})"
        if plan.kind == "inner" and (plan.condition is None or isinstance(plan.right, p.Unnest)):
            joined = f" CROSS JOIN {source}"
            joined += f" WHERE {self.expression(plan.condition)}" if plan.condition else ""
        else:
            condition = self.expression(plan.condition) if plan.condition else "true"
            joined = f" {plan.kind.upper()} JOIN {source} ON {condition}"
        return _Rows(left.select(rest=joined).source, order)
