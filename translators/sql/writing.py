"""What writing a plan as SQL takes in any dialect. Each column has one generated name."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

from opsql.translators.sql import plan as p
from opsql.translators.sql import types as t


class Writer(ABC):
    ROW = ""
    """What opens a row of VALUES."""

    def __init__(self) -> None:
        self._names: dict[p.Column, str] = {}

    @abstractmethod
    def expression(self, of: p.Expression) -> str: ...

    @abstractmethod
    def aggregation(self, of: p.Aggregation) -> str: ...

    @abstractmethod
    def query(self, plan: p.Plan, values: Sequence[p.Expression]) -> str: ...

    def offset(self, of: p.Constant) -> str:
        """Of a window's frame."""
        return self.expression(of)

    def name(self, column: p.Column) -> str:
        return self._names.setdefault(column, f"c{len(self._names)}")

    def each(self, expressions: Iterable[p.Expression]) -> str:
        return ", ".join(map(self.expression, expressions))

    def named(self, items: Iterable[tuple[p.Column, p.Expression]]) -> str:
        return ", ".join(f"{self.expression(e)} AS {self.name(column)}" for column, e in items)

    def filler(self) -> str:
        """SQL has no rows without columns."""
        return self.name(p.Column("", t.INTEGER))

    def order(self, order: Sequence[p.Ordering]) -> str:
        keys = (
            f"{self.expression(o.key)} {'DESC' if o.descending else 'ASC'} "
            f"NULLS {'FIRST' if o.nulls_first else 'LAST'}"
            for o in order
            if not isinstance(o.key, p.Constant)
        )
        return f" ORDER BY {listed}" if (listed := ", ".join(keys)) else ""

    def window(self, of: p.Over) -> str:
        partition = f"PARTITION BY {self.each(of.partition)}" if of.partition else ""
        edges = (f"{self.offset(e.offset) if e.offset else ''} {e.words}" for e in of.edges)
        frame = f"{of.frame} BETWEEN {' AND '.join(edges)}" if of.frame else ""
        return f" OVER ({partition}{self.order(of.order)} {frame})"

    def values(self, plan: p.Values) -> str:
        rows = ", ".join(f"{self.ROW}({self.each(row) or 1})" for row in plan.rows)
        return f"(VALUES {rows}) AS {self.filler()}_({self.each(plan.columns) or self.filler()})"

    def grouping(self, plan: p.Aggregate) -> tuple[list[tuple[p.Column, p.Expression]], str, str]:
        """The keys to compute first, then what to select and the GROUP BY.

        An engine may read a bare number as a position, or not see that two copies of a subquery
        or a lambda are the same key.
        """
        keys = {k: k if isinstance(k, p.Column) else p.Column("", k.type) for _, k in plan.keys}
        computed = [(column, key) for key, column in keys.items() if column is not key]
        names = [self.name(keys[key]) for _, key in plan.keys]
        items = [f"{name} AS {self.name(c)}" for name, (c, _) in zip(names, plan.keys, strict=True)]
        for column, function in plan.aggregates:
            if (call := function.call).name == "grouping":
                arguments = tuple(keys[argument] for argument in call.arguments)
                function = p.Aggregation(p.Call(call.name, arguments, column.type, call.sql))
            items.append(f"{self.aggregation(function)} AS {self.name(column)}")
        group = f" GROUP BY {', '.join(names)}" if names else ""
        if plan.sets is not None:
            sets = (f"({', '.join(names[index] for index in chosen)})" for chosen in plan.sets)
            group = f" GROUP BY GROUPING SETS ({', '.join(sets)})"
        return computed, ", ".join(items) or f"count(*) AS {self.filler()}", group

    def set_operation(self, plan: p.SetOperation) -> str:
        operator = f" {plan.kind.upper()} {'' if plan.distinct else 'ALL '}"
        branches = (f"({self.query(source, values)})" for source, values in plan.branches)
        names = self.each(plan.columns) or self.filler()
        return f"({operator.join(branches)}) AS {self.filler()}_({names})"

    def subquery(self, of: p.Subquery) -> str:
        rows = f"({self.query(of.plan, of.columns)})"
        if of.kind == "in":
            return f"(({self.each(of.operands)}) IN {rows})"
        return f"(EXISTS {rows})" if of.kind == "exists" else rows
