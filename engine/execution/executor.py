"""Runs a plan: with Arrow alone where a shortcut serves, and otherwise with DuckDB."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from opsql.engine.execution.control import Batches, Control
from opsql.engine.execution.join_keys import send_join_keys
from opsql.engine.execution.sources import Source
from opsql.engine.planner.planning import LocalPlan
from opsql.engine.planner.shortcut import Shortcut
from opsql.translators.sql import conform

if TYPE_CHECKING:
    from opsql.engine.execution.duckdb_runner import DuckDB

# More than this is sorted by DuckDB, which can spill to disk.
_SMALL_ROWS = 100_000
_SMALL_BYTES = 64 * 2**20


class Executor:
    def __init__(self, memory_limit_bytes: int) -> None:
        self._memory_limit_bytes = memory_limit_bytes
        self._duckdb: DuckDB | None = None
        self._starting = threading.Lock()

    def run(
        self, plan: LocalPlan, sources: Mapping[str, Source], control: Control
    ) -> Iterator[pa.RecordBatch]:
        if shortcut := plan.shortcut:
            source = sources[shortcut.stream]
            batches = _sorted(source, shortcut) if shortcut.order else source.read()
            if batches is not None:
                return _finish(batches, shortcut, plan.schema)
        send_join_keys(plan.key_flows, sources)
        for source in sources.values():
            source.begin()
        answer = self._started_duckdb().run(plan.duckdb_sql, sources, plan.schema, control)
        control.resources.callback(answer.close)
        return answer

    def _started_duckdb(self) -> DuckDB:
        with self._starting:
            if self._duckdb is None:
                from opsql.engine.execution.duckdb_runner import DuckDB

                self._duckdb = DuckDB(self._memory_limit_bytes)
            return self._duckdb

    def close(self) -> None:
        if self._duckdb is not None:
            self._duckdb.close()


def _sorted(source: Source, shortcut: Shortcut) -> list[pa.RecordBatch] | None:
    batches = source.peek(_SMALL_ROWS, _SMALL_BYTES)
    if not batches:
        return batches
    whole = batches[0] if len(batches) == 1 else pa.concat_batches(batches)
    columns = whole.columns
    keys = [key(columns) for key in shortcut.keys]
    # Arrow puts NaN beside the nulls, where SQL has it greater than every number.
    if any(pa.types.is_floating(key.type) and pc.is_nan(key).true_count for key in keys):
        return None
    named = pa.RecordBatch.from_arrays(keys, [name for name, *_ in shortcut.order])
    return [whole.take(pc.sort_indices(named, shortcut.order))]


def _finish(batches: Iterable[pa.RecordBatch], shortcut: Shortcut, schema: pa.Schema) -> Batches:
    to_skip, wanted = shortcut.offset, shortcut.count
    for whole in batches:
        batch = (
            whole.slice(min(to_skip, len(whole)), wanted)
            if to_skip or wanted is not None
            else whole
        )
        to_skip = max(to_skip - len(whole), 0)
        if len(batch):
            columns = batch.columns
            outputs = [output(columns) for output in shortcut.outputs]
            yield conform(pa.RecordBatch.from_arrays(outputs, schema.names), schema)
        if wanted is not None and not (wanted := wanted - len(batch)):
            return
