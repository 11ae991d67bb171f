"""What ClickHouse and Trino share: a scan becomes one SELECT. Each supplies its own spellings."""

import re
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import dataclass

import pyarrow as pa

from opsql.connectors.contract import Aggregate, Scan, Support, TimeBucket
from opsql.connectors.predicates import (
    And,
    Compare,
    Exists,
    In,
    Like,
    Match,
    Not,
    Or,
    Predicate,
    Regex,
    fields_of,
)
from opsql.schema import NANOSECONDS_IN, TableSchema
from opsql.tokens import Phrase

ValueTest = In | Compare | Exists | Like | Regex

# ClickHouse refuses a statement over 256 KiB by default, and Trino one over 1 MB.
_LONGEST_CONDITION = 100_000


@dataclass(frozen=True)
class Condition:
    """SQL that is true of every row that a predicate selects, and false or null of the others."""

    sql: str
    exact: bool = True
    """If not, it may be true of other rows too."""


def combine(operator: str, conditions: Iterable[Condition | None]) -> Condition | None:
    offered = list(conditions)
    known = [condition for condition in offered if condition is not None]
    complete = len(known) == len(offered)
    if not complete and (operator == "OR" or not known):
        return None
    sql = f" {operator} ".join(c.sql for c in known) or ("true" if operator == "AND" else "false")
    return Condition(
        f"({sql})" if len(known) > 1 else sql, complete and all(c.exact for c in known)
    )


def certain_substrings(phrase: Phrase) -> list[str]:
    """What the lower case of every matching value contains, by ASCII's rule or by Unicode's."""
    # 'k' and 's' are left out because the Kelvin sign and the long s fold to them.
    found = (piece for term in phrase.terms for piece in re.findall("[0-9a-jl-rt-z]{3,}", term))
    return list(dict.fromkeys(found))


def without_idle_escapes(pattern: str) -> str:
    """ClickHouse keeps a backslash that stands before an ordinary character. Trino refuses it."""
    return re.sub(
        r"(?s)\\(.|$)", lambda m: m[1] if m[1] not in "%_\\" else "\\" + (m[1] or "\\"), pattern
    )


class SqlTable(ABC):
    def __init__(self, schema: TableSchema, source: str) -> None:
        self._schema = schema
        self._source = source

    @property
    def schema(self) -> TableSchema:
        return self._schema

    def supports(self, predicate: Predicate) -> Support:
        condition = self._condition(predicate)
        if condition is None or len(condition.sql.encode()) > _LONGEST_CONDITION:
            return Support.NONE
        return Support.EXACT if condition.exact else Support.SUPERSET

    def accepts(self, scan: Scan) -> bool:
        if scan.grouping is None:
            return all(self._is_ordered(key.field) for key in scan.order)
        return all(map(self._key, scan.grouping.keys)) and all(
            self._is_computable(aggregate, result.type)
            for aggregate, result in zip(
                scan.grouping.aggregates,
                list(scan.result_schema(self.schema))[len(scan.grouping.keys) :],
                strict=True,
            )
        )

    def explain(self, scan: Scan) -> str:
        keys: list[str] = []
        outputs = [self._output(name) for name in scan.columns]
        if scan.grouping:
            keys = [str(self._key(key)) for key in scan.grouping.keys]
            outputs = keys + [self._aggregate(a) for a in scan.grouping.aggregates]
            # Without keys there is one row, even if nothing is asked of it.
            outputs = outputs or ["count(*)"]
        where = combine("AND", map(self._condition, scan.filters)) if scan.filters else None
        order = [
            f"{term} {'DESC' if key.descending else 'ASC'}"
            f" NULLS {'FIRST' if key.nulls_first else 'LAST'}"
            for key in scan.order
            for term in self._sort_terms(key.field)
        ]
        clauses = {
            # ClickHouse lets an alias hide a column, so these are names that no column has.
            "SELECT": ", ".join(f"{sql} AS _opsql_{i}" for i, sql in enumerate(outputs)) or "1",
            "FROM": self._source,
            "WHERE": where and where.sql,
            "GROUP BY": ", ".join(dict.fromkeys(keys)),
            "ORDER BY": ", ".join(order),
            "LIMIT": None if scan.limit is None else str(scan.limit),
        }
        return " ".join(f"{keyword} {sql}" for keyword, sql in clauses.items() if sql)

    def read(self, scan: Scan) -> Generator[pa.RecordBatch]:
        schema = scan.result_schema(self.schema)
        with closing(self._run(self.explain(scan), schema)) as batches:
            for batch in batches:
                columns = [batch.column(i).cast(field.type) for i, field in enumerate(schema)]
                yield pa.record_batch(columns, schema) if columns else batch.select([])

    def _condition(self, predicate: Predicate) -> Condition | None:
        match predicate:
            case And(operands):
                return combine("AND", map(self._condition, operands))
            case Or(operands):
                return combine("OR", map(self._condition, operands))
            case Not(operand):
                inner = self._condition(operand)
                if inner is None or not inner.exact:
                    return None
                if any(map(self._may_be_null, fields_of(operand))):
                    return Condition(f"NOT coalesce({inner.sql}, false)")
                # An index cannot see through `coalesce`.
                return Condition(f"NOT ({inner.sql})")
            case Match(fields, phrase):
                return combine("OR", (self._match(name, phrase) for name in fields))
            case In(_, ()):
                return Condition("false")
        return self._leaf(predicate)

    def _key(self, key: str | TimeBucket) -> str | None:
        if isinstance(key, TimeBucket):
            tick = NANOSECONDS_IN[self.schema.by_name[key.field].type.unit]
            return None if key.width_ns % tick or key.origin_ns % tick else self._bucket(key)
        # Sources disagree on whether the two zeros, and all NaNs, are one group.
        floating = pa.types.is_floating(self.schema.by_name[key].type)
        return self._output(key) if self._is_ordered(key) and not floating else None

    def _is_ordered(self, name: str) -> bool:
        return not pa.types.is_nested(self.schema.by_name[name].type)

    def _is_computable(self, aggregate: Aggregate, result: pa.DataType) -> bool:
        if aggregate.field is None:
            return True
        if aggregate.function != "sum":
            return self._is_ordered(aggregate.field)
        argument = self.schema.by_name[aggregate.field].type
        if pa.types.is_decimal(argument):
            # With so few digits, no table has the rows to overflow 38.
            return bool(pa.types.is_decimal(result) and argument.precision <= 22)
        return bool(pa.types.is_integer(argument) or pa.types.is_floating(argument))

    def _may_be_null(self, name: str) -> bool:
        return True

    @abstractmethod
    def _output(self, name: str) -> str:
        """A field, in a form that Arrow can cast to the field's type."""

    @abstractmethod
    def _sort_terms(self, name: str) -> list[str]: ...

    @abstractmethod
    def _bucket(self, bucket: TimeBucket) -> str | None:
        """The start of the bucket, as an integer in the field's unit."""

    @abstractmethod
    def _aggregate(self, aggregate: Aggregate) -> str: ...

    @abstractmethod
    def _leaf(self, leaf: ValueTest) -> Condition | None: ...

    @abstractmethod
    def _match(self, name: str, phrase: Phrase) -> Condition | None: ...

    @abstractmethod
    def _run(self, sql: str, schema: pa.Schema) -> Generator[pa.RecordBatch]: ...

    @abstractmethod
    def close(self) -> None: ...
