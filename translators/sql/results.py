"""What comes back from DuckDB, in the query's own terms: batches and failures."""

import re

import pyarrow as pa

from opsql.errors import DataError, Error, NotSupportedError
from opsql.translators.sql import types as t
from opsql.translators.sql.templates import FAILURE_MARK

_SHOWN_AS_TEXT = (t.IPADDRESS, t.MONTH_INTERVAL)
_FAILURES = (
    (rf"Could not convert string ['\"]{FAILURE_MARK}(.*)['\"] to BOOL", r"\1"),
    (r"(Division|Modulo) by zero", "division by zero"),
    (r"Unknown TimeZone ('.*?')", r"unknown time zone \1"),
    (r"Overflow in (\w+) of", r"numeric overflow in \1"),
    (r"More than one row returned by a subquery", "a scalar subquery returned more than one row"),
    (r"^(?:Conversion|Out of Range|Invalid Input) Error: (.*?)(?: when casting from .*)?$", r"\1"),
)
_DUCKDB_TYPES = {"INT8": "tinyint", "INT16": "smallint", "INT32": "integer", "INT64": "bigint"}


def delivered(of: t.Type) -> t.Type:
    """The type in which a result leaves DuckDB."""
    if of.name == "map" and of.members[0] == t.UNKNOWN:
        of = t.map_of(t.VARCHAR, of.members[1])
    if of.members:
        return of._replace(members=tuple(map(delivered, of.members)))
    return t.VARCHAR if of in _SHOWN_AS_TEXT else of


def conform(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """One of DuckDB's batches with the names and types of `Query.schema`."""
    columns = [_conform(*pair) for pair in zip(batch.columns, schema.types, strict=True)]
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def _conform(values: pa.Array, to: pa.DataType) -> pa.Array:
    if values.type == to:
        return values
    if values.null_count == len(values):
        return pa.nulls(len(values), to)
    if not pa.types.is_nested(to):
        return values.cast(to)
    # Arrow's own cast pairs fields by name, and DuckDB's names may differ.
    mask = values.is_null()
    if pa.types.is_struct(to):
        members = [_conform(m, field.type) for m, field in zip(values.flatten(), to, strict=True)]
        return pa.StructArray.from_arrays(members, fields=list(to), mask=mask)
    offsets = pa.concat_arrays([values.offsets])
    if pa.types.is_map(to):
        keys, items = _conform(values.keys, to.key_type), _conform(values.items, to.item_type)
        return pa.MapArray.from_arrays(offsets, keys, items, to, mask=mask)
    return pa.ListArray.from_arrays(offsets, _conform(values.values, to.value_type), to, mask=mask)


def explain_failure(message: str) -> Error:
    """One of DuckDB's errors, without the SQL that was generated for it."""
    reason = message.partition("\n\nLINE ")[0].strip()
    for pattern, explanation in _FAILURES:
        if match := re.search(pattern, reason, re.DOTALL):
            text = match.expand(explanation)
            return DataError(re.sub(r"\bINT\d+\b", lambda m: _DUCKDB_TYPES.get(m[0], m[0]), text))
    return NotSupportedError(f"this query cannot be run: {reason.splitlines()[0][:200]}")
