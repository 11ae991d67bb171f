"""Writes joins, windows and the steps around them as one ClickHouse subquery."""

import re
from collections.abc import Iterable, Mapping, Sequence

import pyarrow as pa

from opsql.connectors.clickhouse.expressions import (
    TIME_UNITS,
    Expressions,
    NotPushableError,
    require,
    typed,
)
from opsql.connectors.clickhouse.types import Column, ColumnType, quote
from opsql.schema import Field
from opsql.translators.sql import plan as p
from opsql.translators.sql.types import to_arrow
from opsql.translators.sql.walk import columns_in, columns_of, conjuncts, is_ordered, outer_columns

# Below the server's default limits on a statement's size and on the depth of its subqueries.
_LONGEST_SQL = 100_000
_MOST_STEPS = 30
_RANKINGS = ("row_number", "rank", "dense_rank")
_SHIFTS = {"lag": "lagInFrame", "lead": "leadInFrame"}
_EDGE = r"(UNBOUNDED|\(\d{1,9}\)) (PRECEDING|FOLLOWING)|CURRENT ROW ?"
_ROWS_FRAME = re.compile(rf"ROWS BETWEEN ({_EDGE}) AND ({_EDGE})", re.IGNORECASE)
_WHOLE_FRAME = "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING"


def write_subquery(
    plan: p.Plan, columns: Sequence[p.Column], streams: Mapping[str, str]
) -> tuple[str, dict[str, Column]] | None:
    """The subquery and its columns, given the SELECT that stands for each stream."""
    writer = _Writer(streams)
    try:
        sql = writer.select(plan)
    except NotPushableError:
        return None
    outputs = {}
    for column in columns:
        of, name = column.type, writer.name(column)
        arrow = to_arrow(of)
        if of.is_timestamp:
            arrow = pa.timestamp(TIME_UNITS[of.precision], "UTC" if of.zone else None)
        literal = quote if of.name == "varchar" else str
        stored = ColumnType(arrow, literal=literal, keeps_order=True, nullable=True)
        outputs[name] = Column(Field(name, arrow), stored, name)
    return (f"({sql})", outputs) if len(sql.encode()) <= _LONGEST_SQL else None


class _Writer:
    def __init__(self, streams: Mapping[str, str]) -> None:
        self._streams = streams
        self._names: dict[object, str] = {}
        self._steps = 0
        self._sql = Expressions(self._known_name)

    def name(self, owner: object) -> str:
        """An alias would hide a column of the same name, so no two are alike."""
        return self._names.setdefault(owner, f"_opsql_c{len(self._names)}")

    def _known_name(self, column: p.Column) -> str:
        require(column in self._names)
        return self._names[column]

    def _from(self, plan: p.Plan) -> str:
        return f"({self.select(plan)}) AS {self.name(plan)}"

    def _list(self, kept: Iterable[p.Column], added: Iterable[tuple[p.Column, str]] = ()) -> str:
        items = [f"{typed(sql, column.type)} AS {self.name(column)}" for column, sql in added]
        return ", ".join([*map(self.name, kept), *items]) or f"1 AS {self.name(object())}"

    def select(self, plan: p.Plan) -> str:
        self._steps += 1
        require(self._steps <= _MOST_STEPS)
        match plan:
            case p.Stream(name, columns):
                items = ((column, f"_opsql_{place}") for place, column in enumerate(columns))
                return f"SELECT {self._list((), items)} FROM ({self._streams[name]})"
            case p.Filter(p.Join("inner") as join, condition):
                return self._join(join, conjuncts(condition))
            case p.Join():
                return self._join(plan, ())
            case p.Filter(source, condition):
                rows, test = self._from(source), self._conditions(conjuncts(condition))
                return f"SELECT {self._list(columns_of(source))} FROM {rows} WHERE {test}"
            case p.Compute(source, formulas):
                rows, items = self._from(source), ((c, self._sql.write(e)) for c, e in formulas)
                return f"SELECT {self._list(columns_of(source), items)} FROM {rows}"
            case p.Window(source, windows):
                rows, items = self._from(source), ((c, self._over(over)) for c, over in windows)
                return f"SELECT {self._list(columns_of(source), items)} FROM {rows}"
            case p.Aggregate(sets=None):
                return self._aggregate(plan)
            case p.Sort(source):
                # Only a limit can tell the order of the rows in here.
                return self.select(source)
            case p.Limit(source, int(count), offset) if count + offset < 2**63:
                require(isinstance(source, p.Sort) or not is_ordered(source))
                rows = self._from(source)
                order = self._sql.order(source.order) if isinstance(source, p.Sort) else ""
                kept = self._list(columns_of(source))
                return f"SELECT {kept} FROM {rows}{order} LIMIT {count} OFFSET {offset}"
            case p.SetOperation("union"):
                return self._union(plan)
        raise NotPushableError

    def _conditions(self, conditions: Iterable[p.Expression]) -> str:
        return " AND ".join(map(self._condition, conditions))

    def _condition(self, condition: p.Expression) -> str:
        match condition:
            # False and null both drop the row, so here IN may be two-valued.
            case p.Subquery("in", rows, (column,), operands=(value,)):
                source, key = self._from(rows), self._sql.key(value)
                found = f"{key} IN (SELECT {self._sql.key(column)} FROM {source})"
                return f"({key} IS NOT NULL AND {found})"
        return self._sql.write(condition)

    def _join(self, plan: p.Join, filters: Sequence[p.Expression]) -> str:
        require(not outer_columns(plan))
        left, right = self._from(plan.left), self._from(plan.right)
        equalities, others = [], []
        for condition in (*(conjuncts(plan.condition) if plan.condition else ()), *filters):
            if keys := _equated(condition, plan):
                equalities.append(" = ".join(map(self._sql.key, keys)))
            else:
                others.append(condition)
        # Many versions join only on equalities. An inner join can test the rest afterwards.
        require(equalities and (plan.kind == "inner" or not others))
        joined = f"{left} ALL {plan.kind.upper()} JOIN {right} ON {' AND '.join(equalities)}"
        where = f" WHERE {self._conditions(others)}" if others else ""
        return f"SELECT {self._list(columns_of(plan))} FROM {joined}{where}"

    def _aggregate(self, plan: p.Aggregate) -> str:
        rows = self._from(plan.input)
        require(plan.keys or plan.aggregates)
        require(all(columns_in([key]) for _, key in plan.keys))
        items = [(column, self._sql.key(key)) for column, key in plan.keys]
        items += [(column, self._sql.aggregate(of)) for column, of in plan.aggregates]
        keys = ", ".join(self.name(column) for column, _ in plan.keys)
        return f"SELECT {self._list((), items)} FROM {rows}" + (keys and f" GROUP BY {keys}")

    def _union(self, plan: p.SetOperation) -> str:
        require(
            plan.columns and not (plan.distinct and any(c.type.is_floating for c in plan.columns))
        )
        branches = []
        for source, values in plan.branches:
            rows, items = self._from(source), map(self._sql.write, values)
            branches.append(
                f"SELECT {self._list((), zip(plan.columns, items, strict=True))} FROM {rows}"
            )
        union = " UNION ALL ".join(branches)
        return f"SELECT DISTINCT * FROM ({union})" if plan.distinct else union

    def _over(self, of: p.Over) -> str:
        call = of.function.call
        require(not of.ignore_nulls and not any(o.key.type.is_floating for o in of.order))
        require(not of.frame or _ROWS_FRAME.fullmatch(of.frame))
        keys = ", ".join(map(self._sql.key, of.partition))
        window = (keys and f"PARTITION BY {keys}") + self._sql.order(of.order)
        # Without an order, these would depend on that of the rows that come in.
        require(of.order or not (of.frame or call.name in _RANKINGS or call.name in _SHIFTS))
        match call:
            case p.Call(name, ()) if name in _RANKINGS:
                return f"{name}() OVER ({window})"
            case p.Call(name, (value,)) if name in _SHIFTS:
                return f"{_SHIFTS[name]}({self._sql.write(value)}) OVER ({window} {_WHOLE_FRAME})"
        frame = of.frame.replace("(", "").replace(")", "")
        return self._sql.aggregate(of.function, f" OVER ({window} {frame})")


def _equated(condition: p.Expression, join: p.Join) -> tuple[p.Expression, p.Expression] | None:
    """A value of the left side and one of the right, if the condition says that they are equal."""
    match condition:
        case p.Call("=", (one, other)) if one.type == other.type:
            for keys in ((one, other), (other, one)):
                used = [columns_in([key]) for key in keys]
                sides = zip(used, (join.left, join.right), strict=True)
                if all(columns and columns.issubset(columns_of(side)) for columns, side in sides):
                    return keys
    return None
