"""Groups rows piece by piece, and merges the pieces' partial results."""

from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from opsql.connectors.contract import Aggregate, Grouping, Scan, TimeBucket
from opsql.schema import NANOSECONDS_IN, TableSchema

_MERGED_ROWS = 2**18


def can_group(grouping: Grouping, schema: TableSchema) -> bool:
    """Floating keys are left to the engine, since Arrow tells the zeros apart."""
    keys = [schema.by_name[key].type for key in grouping.keys if isinstance(key, str)]
    measured = [a.field for a in grouping.aggregates if a.field and a.function != "count"]
    types = keys + [schema.by_name[name].type for name in measured]
    return not any(map(pa.types.is_floating, keys)) and not any(map(pa.types.is_nested, types))


def group(grouping: Grouping, batch: pa.RecordBatch) -> pa.Table:
    return aggregate([key_values(key, batch) for key in grouping.keys], grouping.aggregates, batch)


def key_values(key: str | TimeBucket, batch: pa.RecordBatch) -> pa.Array:
    if isinstance(key, str):
        return batch[key]
    times = batch[key.field]
    unit = NANOSECONDS_IN[times.type.unit]
    ticks = times.cast(pa.int64()).fill_null(0).to_numpy()
    starts = round_down(ticks, key.width_ns // unit, key.origin_ns // unit)
    return pa.array(starts, times.type, mask=times.is_null().to_numpy(zero_copy_only=False))


def round_down(ticks: NDArray[Any], width: int, origin: int) -> NDArray[Any]:
    shift = origin % width
    rounded: NDArray[Any] = (ticks - shift) // width * width + shift
    return rounded


def aggregate(
    keys: Sequence[pa.Array], aggregates: Sequence[Aggregate], batch: pa.RecordBatch
) -> pa.Table:
    """A partial result: the columns of `Scan.result_schema`, some of them in narrower types."""
    columns = {f"key_{index}": key for index, key in enumerate(keys)}
    requests: list[tuple[Any, str]] = []
    for index, wanted in enumerate(aggregates):
        if wanted.field is None:
            requests.append(([], "count_all"))
            continue
        values = batch[wanted.field]
        columns[str(index)] = _summable(values) if wanted.function == "sum" else values
        requests.append((str(index), wanted.function))
    rows = pa.table(columns or {"": pa.nulls(batch.num_rows)})
    return _grouped(rows, len(keys), requests)


def merge(scan: Scan, schema: TableSchema, partials: Iterable[pa.Table]) -> pa.Table:
    assert scan.grouping is not None
    grouping, result = scan.grouping, scan.result_schema(schema)
    pending: list[pa.Table] = []
    rows, room = 0, _MERGED_ROWS
    for partial in partials:
        pending.append(partial if partial.schema == result else partial.cast(result))
        rows += len(partial)
        if rows > room:
            pending = [_merged(grouping, pending)]
            rows = len(pending[0])
            room = max(room, 2 * rows)
    if pending:
        return _merged(grouping, pending)
    if grouping.keys:
        return result.empty_table()
    nothing = [[0 if wanted.function == "count" else None] for wanted in grouping.aggregates]
    return pa.table(nothing, schema=result)


def _merged(grouping: Grouping, partials: list[pa.Table]) -> pa.Table:
    if len(partials) == 1:
        return partials[0]
    requests = [
        (f"aggregate_{index}", "sum" if wanted.function == "count" else wanted.function)
        for index, wanted in enumerate(grouping.aggregates)
    ]
    return _grouped(pa.concat_tables(partials), len(grouping.keys), requests)


def _grouped(rows: pa.Table, key_count: int, requests: Sequence[tuple[Any, str]]) -> pa.Table:
    keys = [f"key_{index}" for index in range(key_count)]
    grouped = rows.group_by(keys, use_threads=False).aggregate(list(requests))
    return grouped.rename_columns(keys + [f"aggregate_{n}" for n in range(len(requests))])


def _summable(values: pa.Array) -> pa.Array:
    """Arrow's sum of integers wraps without a word."""
    if pa.types.is_int64(values.type) or pa.types.is_uint64(values.type):
        largest = max(abs(end or 0) for end in pc.min_max(values).as_py().values())
        if largest * len(values) >= 2**63:
            return values.cast(pa.decimal128(38, 0))
    return values
