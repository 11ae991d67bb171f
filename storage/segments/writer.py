"""Builds a segment's two files from stored batches."""

import os
import secrets
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from opsql.errors import InternalError
from opsql.schema import POSITION, TIME
from opsql.storage.events import SPARSE
from opsql.storage.segments import parquet_file
from opsql.storage.segments.index_file import IndexWriter
from opsql.storage.segments.layout import MAX_SEGMENT_ROWS, Integers, SegmentSummary, paths_of
from opsql.storage.segments.sparse import unify
from opsql.storage.segments.timeline import add_rollup, add_timeline
from opsql.types import map_elements

MAX_DISTINCT_VALUES = 2**16
"""A field with no more, each repeated, is indexed by its values and read as small codes."""

_LEAST_REPEATS = 8
_SAMPLE_ROWS = 4096
# One more than the cores, so that the longest columns do not finish alone.
_WORKERS = min(os.cpu_count() or 1, 4) + 1


def write_segment(stem: Path, batches: list[pa.RecordBatch]) -> SegmentSummary:
    """Write and fsync both files. The caller fsyncs their folder. `batches` is emptied."""
    parquet_path, index_path = paths_of(stem)

    def write_parquet() -> pa.Buffer:
        data = parquet_file.encode(rows, list(encoded))
        _write(parquet_path, data)
        return data

    with ThreadPoolExecutor(_WORKERS, "opsql-seal") as pool:
        rows = _in_time_order(batches, pool)
        if not 0 < len(rows) <= MAX_SEGMENT_ROWS:
            raise InternalError(f"a segment cannot hold {len(rows)} rows")
        encoded = _encode_repetitive(rows, pool)
        parquet = pool.submit(write_parquet)
        index, checksum = _build_index(rows, encoded, parquet.result, pool)
    _write(index_path, index)
    positions = pc.min_max(rows[POSITION]).as_py()
    return SegmentSummary(
        rows=len(rows),
        first_time_ns=rows[TIME][0].value,
        last_time_ns=rows[TIME][-1].value,
        first_position=positions["min"],
        last_position=positions["max"],
        stored_bytes=parquet.result().size + len(index),
        decoded_bytes=rows.nbytes,
        checksum=checksum,
    )


def rebuild_index(path: Path, parquet: pa.Buffer) -> None:
    rows = parquet_file.decode(parquet)
    with ThreadPoolExecutor(_WORKERS, "opsql-seal") as pool:
        index, _ = _build_index(rows, _encode_repetitive(rows, pool), lambda: parquet, pool)
    # Other processes may be reading the index, or rebuilding it too.
    draft = path.with_name(f"{path.name}.{secrets.token_hex(8)}")
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    try:
        _write(draft, index)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _write(path: Path, data: Any) -> None:
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _numbers(column: pa.ChunkedArray) -> Integers:
    numbers: Integers = column.to_numpy().view(np.int64)
    return numbers


def _in_time_order(batches: list[pa.RecordBatch], pool: Executor) -> pa.Table:
    """Ties keep their order of arrival. Each copy of the rows is let go once the next is made."""
    rows = unify(batches)
    batches.clear()
    schema, joining = rows.schema, pool.map(_whole, rows.columns)
    order = np.argsort(_numbers(rows[POSITION]), kind="stable")
    order = order[np.argsort(_numbers(rows[TIME])[order], kind="stable")]
    del rows
    columns = list(joining)

    def reorder(place: int) -> None:
        columns[place] = columns[place].take(order)

    if not (order[1:] > order[:-1]).all():
        list(pool.map(reorder, sorted(range(len(columns)), key=lambda n: -columns[n].nbytes)))
    return pa.table(columns, schema=schema)


def _encode_repetitive(rows: pa.Table, pool: Executor) -> dict[str, pa.DictionaryArray]:
    names = [name for name in rows.column_names if name != POSITION]
    encoded = zip(names, pool.map(_as_codes, rows.select(names).columns), strict=True)
    return {name: values for name, values in encoded if values is not None}


def _as_codes(column: pa.ChunkedArray) -> pa.DictionaryArray | None:
    tests = (pa.types.is_string, pa.types.is_integer, pa.types.is_boolean)
    if not any(test(column.type) for test in tests):
        return None
    sample = column[:: -(-len(column) // _SAMPLE_ROWS)]
    # With the most distinct values allowed, about 3% of a sample are repeats.
    if len(sample.unique()) >= 0.98 * len(sample):
        return None
    values = _whole(column).dictionary_encode(null_encoding="encode")
    most = min(MAX_DISTINCT_VALUES, len(column) // _LEAST_REPEATS)
    return values if len(values.dictionary) <= most else None


def _whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _build_index(
    rows: pa.Table,
    encoded: dict[str, pa.DictionaryArray],
    parquet: Callable[[], pa.Buffer],
    pool: Executor,
) -> tuple[bytearray, str]:
    # Importing numba takes a second, which readers must not pay.
    from opsql.storage.segments.text_builder import add_text_index

    index = IndexWriter()
    index.add_table("schema", rows.schema.empty_table())
    minute_starts = add_timeline(index, _numbers(rows[TIME]))

    def add_field(number: int) -> dict[str, Any]:
        name, column = rows.field(number).name, rows.column(number)
        facts: dict[str, Any] = {"nulls": column.null_count, "is_time": column.equals(rows[TIME])}
        if name in encoded:
            values, codes = encoded[name].dictionary, encoded[name].indices.to_numpy()
            # In order, so that a range of values is a range of codes.
            order = pc.sort_indices(values).to_numpy()
            values = values.take(order)
            counts = add_rollup(index, str(number), minute_starts, codes, order)
            index.add_table(f"{number}/values", pa.table({"value": values, "rows": counts}))
        else:
            values = _whole(column)
        if (text := _searchable_text(name, values)) is not None:
            facts["text"] = add_text_index(index, str(number), text.fill_null(""))
        return facts

    largest_first = sorted(range(rows.num_columns), key=lambda n: -rows.column(n).nbytes)
    adding = {number: pool.submit(add_field, number) for number in largest_first}
    checksums = parquet_file.add_checksums(index, parquet())
    fields = [adding[number].result() for number in sorted(adding)]
    return index.finish({"fields": fields, **checksums}), checksums["checksum"]


def _searchable_text(name: str, values: pa.Array) -> pa.Array | None:
    if name == SPARSE:
        values = pa.ListArray.from_arrays(values.offsets, values.values.field("value"))
    if values.type == pa.list_(pa.string()):
        return pc.binary_join(map_elements(values, lambda texts: texts.fill_null("")), " ")
    return values if pa.types.is_string(values.type) else None
