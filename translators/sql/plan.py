"""A bound query: relational operators over typed expressions, with every name resolved.

A `Column` is defined once, by one operator, and is never renamed. Subqueries in FROM, CTEs and
aliases leave no trace, so a condition means the same wherever its columns are available.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

import pyarrow as pa

from opsql.schema import TableName, TableSchema
from opsql.translators.sql.types import Type, to_arrow


@dataclass(frozen=True, slots=True, eq=False)
class Column:
    """Equal only to itself. A `Scan`'s columns are named after their fields."""

    name: str
    type: Type


@dataclass(frozen=True, slots=True)
class Constant:
    value: Any
    """None, bool, int, float, Decimal, str, bytes or date. A timestamp is epoch nanoseconds,
    a time is microseconds since midnight, and an interval is milliseconds or months."""
    type: Type


@dataclass(frozen=True, slots=True)
class Call:
    """A function, by its Trino name, or an operator.

    Operators are `and`, `or` (any number of operands), `not`, `=`, `<>`, `<`, `<=`, `>`, `>=`,
    `in` (value, choices...), `is_null`, `like` (value, pattern in which a backslash escapes),
    `+`, `-`, `*`, `/`, `%`, `cast` and a few more. BETWEEN is two comparisons. A constant that is
    compared with a column stands on the right, and has the column's type if that holds it exactly.
    `match_text` takes the words and then each field.
    """

    name: str
    arguments: tuple[Expression, ...]
    type: Type
    sql: str = field(repr=False)
    """DuckDB's SQL, with `$0` and so on for the arguments."""


@dataclass(frozen=True, slots=True)
class Lambda:
    parameters: tuple[Column, ...]
    body: Expression

    @property
    def type(self) -> Type:
        return self.body.type


@dataclass(frozen=True, slots=True)
class Subquery:
    """Its plan may use columns of the query around it."""

    kind: Literal["scalar", "exists", "in"]
    plan: Plan
    columns: tuple[Column, ...]
    type: Type
    operands: tuple[Expression, ...] = ()
    """What `in` looks for."""


Expression = Column | Constant | Call | Lambda | Subquery


@dataclass(frozen=True, slots=True)
class Ordering:
    key: Expression
    descending: bool = False
    nulls_first: bool = False


@dataclass(frozen=True, slots=True)
class Aggregation:
    """One aggregate or window function. `count(*)` is a call of `count` without arguments."""

    call: Call
    distinct: bool = False
    filter: Expression | None = None
    order: tuple[Ordering, ...] = ()


@dataclass(frozen=True, slots=True)
class Edge:
    words: str
    """Such as CURRENT ROW, or PRECEDING after an offset."""
    offset: Constant | None = None


@dataclass(frozen=True, slots=True)
class Over:
    function: Aggregation
    partition: tuple[Expression, ...] = ()
    order: tuple[Ordering, ...] = ()
    frame: str = ""
    """ROWS, RANGE or GROUPS, between the two `edges`."""
    edges: tuple[Edge, ...] = ()
    ignore_nulls: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class Scan:
    """One mention of a table, with the columns that the query uses."""

    table: TableName
    schema: TableSchema
    columns: tuple[Column, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Stream:
    """Arrow data registered with DuckDB, read once. Its columns are taken by position.

    Each is cast to its `Column`'s type. With no columns, the data needs one of any kind.
    """

    name: str
    columns: tuple[Column, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Values:
    columns: tuple[Column, ...]
    rows: tuple[tuple[Expression, ...], ...]


@dataclass(frozen=True, slots=True, eq=False)
class Unnest:
    """Arrays side by side, the shorter padded with nulls. They may use the left of a `Join`."""

    arrays: tuple[tuple[Column, Expression], ...]


@dataclass(frozen=True, slots=True, eq=False)
class Filter:
    input: Plan
    condition: Expression


@dataclass(frozen=True, slots=True, eq=False)
class Compute:
    """Adds columns to those of its input."""

    input: Plan
    items: tuple[tuple[Column, Expression], ...]


@dataclass(frozen=True, slots=True, eq=False)
class Aggregate:
    """GROUP BY, and DISTINCT. Gives only the keys and the aggregates."""

    input: Plan
    keys: tuple[tuple[Column, Expression], ...]
    aggregates: tuple[tuple[Column, Aggregation], ...]
    sets: tuple[tuple[int, ...], ...] | None = None
    """Grouping sets, as positions in `keys`. None groups by all the keys."""


@dataclass(frozen=True, slots=True, eq=False)
class Window:
    """Adds columns to those of its input."""

    input: Plan
    items: tuple[tuple[Column, Over], ...]


@dataclass(frozen=True, slots=True, eq=False)
class Sort:
    input: Plan
    order: tuple[Ordering, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Limit:
    input: Plan
    count: int | None
    offset: int = 0


@dataclass(frozen=True, slots=True, eq=False)
class Join:
    """A cross join is an inner one without a condition. The right may use the left's columns."""

    kind: Literal["inner", "left", "right", "full"]
    left: Plan
    right: Plan
    condition: Expression | None = None


@dataclass(frozen=True, slots=True, eq=False)
class SetOperation:
    kind: Literal["union", "intersect", "except"]
    distinct: bool
    columns: tuple[Column, ...]
    branches: tuple[tuple[Plan, tuple[Expression, ...]], ...]
    """Each input, with what it gives for each of `columns`."""


Plan = (
    Scan
    | Stream
    | Values
    | Unnest
    | Filter
    | Compute
    | Aggregate
    | Window
    | Sort
    | Limit
    | Join
    | SetOperation
)


@dataclass(frozen=True, slots=True, eq=False)
class Query:
    plan: Plan
    columns: tuple[Column, ...]
    names: tuple[str, ...]

    @property
    def schema(self) -> pa.Schema:
        """What to cast DuckDB's batches to, column by column."""
        types = (to_arrow(column.type) for column in self.columns)
        return pa.schema(list(zip(self.names, types, strict=True)))
