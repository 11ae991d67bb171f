"""A statement's answer, as a stream of Arrow batches."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Self

import pyarrow as pa

from opsql.engine.execution.control import Control
from opsql.engine.session import Session

_NO_COLUMNS = pa.schema([])


class Result:
    """Can be iterated once. Reading to the end, a failure or `close` releases the sources."""

    def __init__(
        self,
        schema: pa.Schema = _NO_COLUMNS,
        batches: Iterable[pa.RecordBatch] = (),
        control: Control | None = None,
        *,
        rows_changed: int | None = None,
        warnings: tuple[str, ...] = (),
        session: Session | None = None,
    ) -> None:
        self.schema = schema
        """Has no columns if the statement returns no rows."""
        self.rows_changed = rows_changed
        self.warnings = warnings
        self.session = session
        """For the statements that follow, if this one changed it."""
        self.rows_read = 0
        self._batches = iter(batches)
        self._control = control or Control()

    @classmethod
    def of_text(cls, columns: dict[str, list[str]]) -> Self:
        schema = pa.schema((name, pa.string()) for name in columns)
        return cls(schema, [pa.record_batch(columns, schema)])

    def start(self) -> Self:
        """Wait for the first batch, so that most failures come before any output."""
        first = list(islice(self, 1))
        self._batches, self.rows_read = chain(first, self._batches), 0
        return self

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        return self

    def __next__(self) -> pa.RecordBatch:
        try:
            # A stream that broke must not look finished to whoever asks again.
            if self._control.failure is not None:
                raise self._control.failure
            batch = next(self._batches)
        except BaseException as error:
            if not isinstance(error, StopIteration):
                self._control.fail(error)
            self.close()
            raise
        self.rows_read += len(batch)
        return batch

    def read_all(self) -> pa.Table:
        return pa.Table.from_batches(self, self.schema)

    def close(self) -> None:
        self._batches = iter(())
        self._control.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()
