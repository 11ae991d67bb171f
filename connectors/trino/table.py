"""A scan in Trino's SQL."""

from collections.abc import Callable, Generator, Mapping
from contextlib import closing

import pyarrow as pa

from opsql.connectors.contract import Aggregate, TimeBucket
from opsql.connectors.predicates import Compare, Exists, In, Like, Regex
from opsql.connectors.sql_table import (
    Condition,
    SqlTable,
    ValueTest,
    certain_substrings,
    without_idle_escapes,
)
from opsql.connectors.trino.statements import Cluster, Statement
from opsql.connectors.trino.types import ColumnType, from_json
from opsql.errors import DataError
from opsql.schema import NANOSECONDS_IN, TableSchema
from opsql.tokens import Phrase
from opsql.translators.sql.trino.values import quote

_MILLISECOND_NS = 10**6


class TrinoTable(SqlTable):
    def __init__(
        self,
        cluster: Cluster,
        schema: TableSchema,
        source: str,
        columns: Mapping[str, tuple[ColumnType, str]],
    ) -> None:
        super().__init__(schema, source)
        self._cluster = cluster
        self._columns = columns
        self._running: set[Statement] = set()

    def close(self) -> None:
        for statement in list(self._running):
            statement.cancel()

    def _run(self, sql: str, schema: pa.Schema) -> Generator[pa.RecordBatch]:
        statement = Statement(self._cluster, sql)
        self._running.add(statement)
        try:
            with closing(statement.pages()) as pages:
                for rows in filter(None, (page.rows for page in pages)):
                    columns = zip(schema, zip(*rows, strict=True), strict=False)
                    arrays = [self._read(field, list(values)) for field, values in columns]
                    yield pa.record_batch(arrays or [pa.nulls(len(rows))], schema.names or [""])
        finally:
            self._running.discard(statement)

    def _read(self, field: pa.Field, values: list[object]) -> pa.Array:
        try:
            return from_json(values, field.type)
        except pa.ArrowInvalid as error:
            catalog = self._cluster.settings.catalog
            raise DataError(f"catalog {catalog}: cannot read '{field.name}': {error}") from None

    def _output(self, name: str) -> str:
        of, stored = self._columns[name]
        return of.show(stored)

    def _sort_terms(self, name: str) -> list[str]:
        of, stored = self._columns[name]
        return [of.compared(stored)]

    def _bucket(self, bucket: TimeBucket) -> str | None:
        if bucket.width_ns % _MILLISECOND_NS or bucket.origin_ns % _MILLISECOND_NS:
            return None
        time, width = self._output(bucket.field), bucket.width_ns // _MILLISECOND_NS
        origin = bucket.origin_ns % bucket.width_ns // _MILLISECOND_NS
        seconds = f"date_diff('second', TIMESTAMP '1970-01-01', date_trunc('second', {time}))"
        ms = f"({seconds} * 1000 + millisecond({time}))"
        ticks = _MILLISECOND_NS // NANOSECONDS_IN[self.schema.by_name[bucket.field].type.unit]
        return f"({ms} - (({ms} - {origin}) % {width} + {width}) % {width}) * {ticks}"

    def _aggregate(self, aggregate: Aggregate) -> str:
        if aggregate.field is None:
            return "count(*)"
        value, arrow = self._output(aggregate.field), self.schema.by_name[aggregate.field].type
        if aggregate.function == "sum" and not pa.types.is_decimal(arrow):
            value = (
                f"CAST({value} AS {'double' if pa.types.is_floating(arrow) else 'decimal(38, 0)'})"
            )
        return f"{aggregate.function}({value})"

    def _leaf(self, leaf: ValueTest) -> Condition | None:
        # Trino's regular expressions are not RE2's.
        if isinstance(leaf, Regex):
            return None
        sql = self._on_values(leaf.field, lambda of, value: _test(leaf, of, value))
        return Condition(sql) if sql else None

    def _match(self, name: str, phrase: Phrase) -> Condition | None:
        def holds(_: ColumnType, value: str) -> str:
            return "(" + " AND ".join(f"lower({value}) LIKE '%{p}%'" for p in pieces) + ")"

        pieces = certain_substrings(phrase)
        sql = pieces and self._on_values(name, holds)
        return Condition(sql, exact=False) if sql else None

    def _on_values(self, name: str, test: Callable[[ColumnType, str], str]) -> str | None:
        of, stored = self._columns[name]
        if pa.types.is_nested((of.element or of).arrow):
            return None
        if of.element is None:
            return test(of, of.compared(stored))
        return (
            f"any_match({stored}, _opsql_e -> {test(of.element, of.element.compared('_opsql_e'))})"
        )


def _test(leaf: In | Compare | Exists | Like, of: ColumnType, value: str) -> str:
    match leaf:
        case Exists():
            return f"({value} IS NOT NULL)"
        case In(_, values):
            return f"{value} IN ({', '.join(map(of.literal, values))})"
        case Compare(_, operator, bound):
            return f"{value} {operator} {of.literal(bound)}"
        case Like(_, pattern):
            return f"{value} LIKE {quote(without_idle_escapes(pattern))} ESCAPE '\\'"
