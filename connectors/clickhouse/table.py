"""A scan in ClickHouse's SQL. It rests on no setting, since a read-only user may change none."""

import re
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import TYPE_CHECKING
from uuid import uuid4

import pyarrow as pa

from opsql.connectors.clickhouse.sessions import Session
from opsql.connectors.clickhouse.types import STRING, Column, ColumnType, quote
from opsql.connectors.contract import Aggregate, Scan, Table, TimeBucket
from opsql.connectors.predicates import Compare, Exists, In, Like, Regex, Value
from opsql.connectors.sql_table import (
    Condition,
    SqlTable,
    ValueTest,
    certain_substrings,
    without_idle_escapes,
)
from opsql.schema import NANOSECONDS_IN, TableSchema
from opsql.tokens import Phrase

if TYPE_CHECKING:
    from opsql.translators.sql import plan as p


class ClickHouseTable(SqlTable):
    def __init__(
        self,
        session: Session,
        schema: TableSchema,
        source: str,
        columns: Mapping[str, Column],
        *,
        by_tokens: bool = False,
    ) -> None:
        super().__init__(schema, source)
        self._session = session
        self._columns = self.definition = columns
        self._by_tokens = by_tokens
        self._running: set[str] = set()

    def close(self) -> None:
        for query_id in list(self._running):
            self._session.cancel(query_id)

    def combine(
        self,
        plan: p.Plan,
        columns: Sequence[p.Column],
        streams: Mapping[str, tuple[Table, Scan]],
    ) -> ClickHouseTable | None:
        """A piece of a plan over this catalog's tables as one table, if it can be exact."""
        from opsql.connectors.clickhouse.subqueries import write_subquery

        selects = {name: table.explain(scan) for name, (table, scan) in streams.items()}
        if (written := write_subquery(plan, columns, selects)) is None:
            return None
        source, outputs = written
        schema = TableSchema(tuple(column.field for column in outputs.values()))
        return ClickHouseTable(self._session, schema, source, outputs)

    def _run(self, sql: str, schema: pa.Schema) -> Generator[pa.RecordBatch]:
        query_id = f"opsql-{uuid4()}"
        self._running.add(query_id)
        try:
            yield from self._session.stream(sql, query_id)
        finally:
            self._running.discard(query_id)

    def _may_be_null(self, name: str) -> bool:
        return self._columns[name].type.nullable

    def _output(self, name: str) -> str:
        return self._columns[name].shown

    def _sort_terms(self, name: str) -> list[str]:
        column = self._columns[name]
        if pa.types.is_floating(column.type.arrow):
            # ClickHouse puts NaN beside the nulls, where SQL puts it above every number.
            return [f"isNaN({column.stored})", column.stored]
        return [column.stored if column.type.keeps_order else column.shown]

    def _bucket(self, bucket: TimeBucket) -> str:
        column = self._columns[bucket.field]
        tick = NANOSECONDS_IN[column.type.arrow.unit]
        width, origin = bucket.width_ns // tick, bucket.origin_ns % bucket.width_ns // tick
        shifted = f"{column.shown} - {origin}" if origin else column.shown
        return f"toInt64({column.shown} - positiveModulo({shifted}, {width}))"

    def _aggregate(self, aggregate: Aggregate) -> str:
        if aggregate.field is None:
            return "count(*)"
        column = self._columns[aggregate.field]
        stored, arrow = column.stored, column.type.arrow
        if aggregate.function == "count":
            return f"countIf({stored} IS NOT NULL)" if column.type.nullable else "count(*)"
        # Without OrNull, each of these is 0 over no rows.
        if aggregate.function != "sum":
            if pa.types.is_floating(arrow):
                # With a NaN among the values, ClickHouse's answer depends on their order.
                numbers = f"{aggregate.function}OrNullIf({stored}, NOT isNaN({stored}))"
                return f"coalesce({numbers}, anyOrNull({stored}))"
            if column.type.keeps_order:
                return column.type.show(f"{aggregate.function}OrNull({stored})")
            return f"{aggregate.function}OrNull({column.shown})"
        if pa.types.is_floating(arrow):
            return f"sumOrNull({stored})"
        if pa.types.is_decimal(arrow) and arrow.scale:
            return f"sumOrNull({column.shown})"
        return f"toDecimal128(sumOrNull(toInt128({stored})), 0)"

    def _leaf(self, leaf: ValueTest) -> Condition | None:
        return self._on_values(leaf.field, lambda of, stored: _test(leaf, of, stored))

    def _match(self, name: str, phrase: Phrase) -> Condition | None:
        return self._on_values(
            name, lambda of, stored: _holds(phrase, of, stored, by_tokens=self._by_tokens)
        )

    def _on_values(self, name: str, test: Callable[[ColumnType, str], str]) -> Condition | None:
        column = self._columns[name]
        element = column.type.element
        if pa.types.is_nested((element or column.type).arrow):
            return None
        if column.entry:
            has_key, value = column.entry
            return Condition(f"({has_key} AND {test(column.type, value)})")
        if element is None:
            return Condition(test(column.type, column.stored))
        each = f"coalesce({test(element, '_opsql_e')}, false)"
        return Condition(f"arrayExists(_opsql_e -> {each}, {column.stored})")


def _test(leaf: ValueTest, of: ColumnType, stored: str) -> str:
    """Constants take the column's type where they can, so that its key and indexes apply."""
    is_string = of.show is STRING.show
    match leaf:
        case Exists():
            return f"({stored} IS NOT NULL)" if of.nullable else "true"
        case In(_, values):
            return _is_in(values, of, stored)
        case Compare(_, operator, value):
            literal = of.literal(value)
            # A stray byte and the U+FFFD that stands for it both sort after all of ASCII.
            if literal and (of.keeps_order or (is_string and literal.isascii())):
                return f"{stored} {operator} {literal}"
            return f"{of.show(stored)} {operator} {of.shown_literal(value)}"
        case Like(_, pattern):
            plain = without_idle_escapes(pattern)
            by_bytes = is_string and not re.search("[_\ufffd]", re.sub(r"\\.", "", plain))
            return f"{stored if by_bytes else of.show(stored)} LIKE {quote(plain)}"
        case Regex(_, pattern):
            # Unlike RE2's default, ClickHouse's lets a dot match a line break.
            return f"match({of.show(stored)}, {quote(f'(?-s){pattern}')})"


def _is_in(values: tuple[Value, ...], of: ColumnType, stored: str) -> str:
    literals = [literal for literal in map(of.literal, values) if literal]
    if len(literals) == len(values) == 1:
        return f"{stored} = {literals[0]}"
    if len(literals) < len(values):
        return _is_shown_in(values, of, stored)
    # IN would round a time to the column's precision, and it tells the two zeros apart.
    if pa.types.is_timestamp(of.arrow):
        first, last = (of.literal(end(values)) for end in (min, max))
        return f"({stored} BETWEEN {first} AND {last} AND {_is_shown_in(values, of, stored)})"
    listed = f"{stored} IN ({', '.join(literals)})"
    return (
        f"({listed} OR {stored} = 0)" if pa.types.is_floating(of.arrow) and 0 in values else listed
    )


def _is_shown_in(values: tuple[Value, ...], of: ColumnType, stored: str) -> str:
    return f"{of.show(stored)} IN ({', '.join(map(of.shown_literal, values))})"


def _holds(phrase: Phrase, of: ColumnType, stored: str, *, by_tokens: bool) -> str:
    """`hasToken` takes all punctuation beyond ASCII for letters, and so misses a word in curly
    quotes. Text and n-gram indexes on `lower(column)` answer LIKE, which misses nothing."""
    text = stored if of.show is STRING.show else of.show(stored)
    words = " ".join(phrase.terms)
    exact = f"match({of.show(stored)}, {quote(phrase.regex)})"
    # Most rows are settled by a test that is several times quicker than Unicode's classes.
    if re.fullmatch("[0-9a-z]+", words):
        quick = f"hasToken(lower({text}), '{words}')"
        if by_tokens:
            return quick
        exact = f"({quick} OR {exact})"
    elif re.fullmatch("[0-9a-z ]+", words):
        gap = r"[^0-9a-z\x{80}-\x{10ffff}]"
        quick = quote(f"(?:^|{gap}){words.replace(' ', f'{gap}+')}(?:$|{gap})")
        exact = f"(match(lower({text}), {quick}) OR {exact})"
    tests = [f"lower({text}) LIKE '%{piece}%'" for piece in certain_substrings(phrase)]
    return f"({' AND '.join([*tests, exact])})"
