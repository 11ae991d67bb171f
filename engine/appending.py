"""Rows as a program hands them over, cut into batches that the store takes."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from opsql.errors import ProgrammingError
from opsql.records import to_batches


def batches_of(rows: Any, most_bytes: int = 2**26) -> Iterator[pa.RecordBatch]:
    """There is at least one, so that even no rows make the table."""
    batches: Iterable[pa.RecordBatch]
    if hasattr(rows, "__arrow_c_stream__"):
        batches = pa.RecordBatchReader.from_stream(rows)
        schema = batches.schema  # type: ignore[attr-defined]
    elif isinstance(rows, Mapping | str | bytes) or not isinstance(rows, Iterable):
        raise ProgrammingError(f"rows are a list of dicts or Arrow, not a {type(rows).__name__}")
    else:
        batches, schema = to_batches(rows), pa.schema([])
    is_empty = True
    for batch in filter(len, batches):
        is_empty = False
        step = max(len(batch) * most_bytes // max(batch.nbytes, 1), 1)
        yield from (batch.slice(start, step) for start in range(0, len(batch), step))
    if is_empty:
        yield pa.RecordBatch.from_pylist([], schema)
