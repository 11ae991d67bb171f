"""What the planner asks of a source. Declining is always safe: the engine does the rest."""

from collections.abc import Generator
from dataclasses import dataclass
from enum import Enum
from typing import Literal, Protocol

import pyarrow as pa

from opsql.connectors.predicates import Predicate
from opsql.schema import TableSchema


class Support(Enum):
    EXACT = "exact"
    SUPERSET = "superset"
    """No matching row is lost, but others may come too, so the engine filters again."""
    NONE = "none"


@dataclass(frozen=True)
class TimeBucket:
    """A timestamp rounded down to `origin_ns` plus a multiple of `width_ns`.

    Both are whole numbers of the field's unit.
    """

    field: str
    width_ns: int
    origin_ns: int = 0


@dataclass(frozen=True)
class Aggregate:
    """With SQL's meaning: nulls are skipped, and all but `count` are null over no values."""

    function: Literal["count", "sum", "min", "max"]
    field: str | None = None
    """None counts rows."""


@dataclass(frozen=True)
class Grouping:
    """One row for each distinct key, null included. Without keys, exactly one row."""

    keys: tuple[str | TimeBucket, ...]
    aggregates: tuple[Aggregate, ...]

    @property
    def fields(self) -> list[str]:
        keys = [key if isinstance(key, str) else key.field for key in self.keys]
        return list(dict.fromkeys(keys + [a.field for a in self.aggregates if a.field]))


@dataclass(frozen=True)
class SortKey:
    field: str
    descending: bool
    nulls_first: bool


@dataclass(frozen=True)
class Scan:
    """One request. It has a grouping or a limit only if every filter of the query is exact."""

    columns: tuple[str, ...] = ()
    filters: tuple[Predicate, ...] = ()
    grouping: Grouping | None = None
    """Stands in place of `columns`, `order` and `limit`."""
    order: tuple[SortKey, ...] = ()
    """Comes only with a limit."""
    limit: int | None = None
    """The source returns just the first rows by `order`, in that order."""

    def outline(self) -> list[str]:
        """What is asked for besides the filters, for a source that has no language of its own."""
        if self.grouping is not None:
            keys = [
                key if isinstance(key, str) else f"{key.field} in {key.width_ns / 1e9:g} s buckets"
                for key in self.grouping.keys
            ]
            wanted = [f"{a.function}({a.field or '*'})" for a in self.grouping.aggregates]
            return [" by ".join(filter(None, [", ".join(wanted) or "group", ", ".join(keys)]))]
        order = ", ".join(key.field + " descending" * key.descending for key in self.order)
        first = f"first {self.limit:,}{order and ' by '}{order}" if self.limit is not None else None
        return [f"read {', '.join(self.columns) or 'no columns'}", *filter(None, [first])]

    def result_schema(self, table: TableSchema) -> pa.Schema:
        """The columns that `Table.read` yields. With none, batches still have their lengths."""
        if self.grouping is None:
            return pa.schema((name, table.by_name[name].type) for name in self.columns)
        columns = [
            (f"key_{index}", table.by_name[key if isinstance(key, str) else key.field].type)
            for index, key in enumerate(self.grouping.keys)
        ] + [
            (f"aggregate_{index}", _aggregate_type(aggregate, table))
            for index, aggregate in enumerate(self.grouping.aggregates)
        ]
        return pa.schema(columns)


def _aggregate_type(aggregate: Aggregate, table: TableSchema) -> pa.DataType:
    if aggregate.function == "count" or aggregate.field is None:
        return pa.int64()
    argument = table.by_name[aggregate.field].type
    if aggregate.function != "sum":
        return argument
    # Wide enough never to wrap, so that the engine can tell an overflow.
    if pa.types.is_floating(argument):
        return pa.float64()
    return pa.decimal128(38, argument.scale if pa.types.is_decimal(argument) else 0)


class Table(Protocol):
    """A table as one query sees it. Only `read` does I/O."""

    @property
    def schema(self) -> TableSchema:
        """Strings are `pa.string()`, arrays `pa.list_`, and timestamps are zoned to UTC."""

    def supports(self, predicate: Predicate) -> Support:
        """Rate one conjunct of a filter."""

    def accepts(self, scan: Scan) -> bool:
        """Whether the scan's grouping, or its order and limit, can be answered exactly."""

    def explain(self, scan: Scan) -> str:
        """The native request, without credentials."""

    def read(self, scan: Scan) -> Generator[pa.RecordBatch]:
        """Stream the whole answer or raise. Closing the generator stops the remote work."""

    def close(self) -> None:
        """The query is over."""


class Connector(Protocol):
    """One catalog. An outside system's is made as `Connector(catalog, settings)`, without I/O.

    It may also have `recall_table(schema, name)`, which gives the table as it last was, or None,
    without I/O. A query then begins at once, and begins again if the table that `open_table`
    gives has another `definition`.
    """

    @property
    def default_schema(self) -> str: ...

    def list_schemas(self) -> list[str]: ...

    def list_tables(self, schema: str) -> list[str]: ...

    def open_table(self, schema: str, name: str) -> Table | None:
        """None if there is no such table. An unchanged table keeps its `TableSchema` object."""

    def close(self) -> None: ...
