"""DuckDB, locked away from files, extensions and the network, reading the sources' streams."""

import tempfile
from collections.abc import Mapping
from typing import Any

import duckdb
import pyarrow as pa
from duckdb._sources.arrow import ArrowStreamSource

from opsql.engine.execution.control import Batches, Control
from opsql.engine.execution.sources import Source
from opsql.errors import Error, OperationalError
from opsql.translators.sql import DUCKDB_SETTINGS, conform, explain_failure

_BATCH_ROWS = 65_536
_UNKNOWN_ROWS = 10**7
# With much less for each thread, a sort runs out of memory before it can spill.
_BYTES_A_THREAD = 250 * 10**6
_LOCKED_DOWN = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "allow_persistent_secrets": False,
    "python_enable_replacements": False,
    "enable_external_access": False,
    "lock_configuration": True,
}


class _Feed:
    """One source as DuckDB scans it. Each scan reads afresh, since DuckDB may scan twice.

    DuckDB hands no filter to an object that offers only the C stream, so none can be dropped.
    """

    def __init__(self, source: Source) -> None:
        types = source.scan.result_schema(source.table.schema).types or [pa.null()]
        # Fields may differ only in case, which DuckDB ignores. It takes the columns by position.
        self._schema = pa.schema((f"c{index}", of) for index, of in enumerate(types))
        self._source = source

    def __arrow_c_schema__(self) -> Any:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> Any:
        batches = (
            pa.RecordBatch.from_arrays(batch.columns or [pa.nulls(len(batch))], schema=self._schema)
            for batch in self._source.read()
        )
        return pa.RecordBatchReader.from_batches(self._schema, batches).__arrow_c_stream__()


class _SizedFeed(ArrowStreamSource):
    """DuckDB takes a stream for one row, and so may build a join's hash table from its larger side.

    It has no public way to be told otherwise. The number only guides its plan.
    """

    def __init__(self, source: Source) -> None:
        feed = _Feed(source)
        super().__init__(feed)
        self.__arrow_c_stream__ = feed.__arrow_c_stream__
        self._rows = _UNKNOWN_ROWS if source.most_rows is None else source.most_rows

    def rows(self) -> int:
        return self._rows


class DuckDB:
    def __init__(self, memory_limit_bytes: int) -> None:
        self._memory_limit_bytes = memory_limit_bytes
        self._spill = tempfile.TemporaryDirectory(prefix="opsql-spill-")
        self._database = duckdb.connect(
            config={
                "temp_directory": self._spill.name,
                "memory_limit": f"{memory_limit_bytes}B",
                "threads": min(pa.cpu_count(), max(memory_limit_bytes // _BYTES_A_THREAD, 1)),
            }
        )
        for name, value in {**DUCKDB_SETTINGS, **_LOCKED_DOWN}.items():
            self._database.execute(f"SET GLOBAL {name} = ?", [value])

    def run(
        self, sql: str, sources: Mapping[str, Source], schema: pa.Schema, control: Control
    ) -> Batches:
        with self._database.cursor() as cursor, control.interrupting(cursor.interrupt):
            try:
                for name, source in sources.items():
                    cursor.register(name, _SizedFeed(source))
                with cursor.sql(sql).to_arrow_reader(_BATCH_ROWS) as reader:
                    for batch in reader:
                        control.check()
                        yield conform(batch, schema)
            except RuntimeError as error:
                # This is how DuckDB passes on what a signal's handler raised, as for Ctrl-C.
                raise error.__cause__ or error from None
            # A failure in mid-stream comes through Arrow's reader, as an OSError.
            except (duckdb.Error, OSError, pa.ArrowException) as error:
                raise control.failure or self._explain(error) from None
            control.check()

    def _explain(self, error: Exception) -> Error:
        if str(error).startswith("Out of Memory"):
            return OperationalError(
                f"the query needs more than {self._memory_limit_bytes / 1e6:,.0f} MB of memory; "
                "narrow it, or raise query.memory_limit in opsql.toml"
            )
        return explain_failure(str(error))

    def close(self) -> None:
        self._database.close()
        self._spill.cleanup()
