"""Runs statements, and hands out their rows as tuples or as Arrow."""

import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import pyarrow as pa

from opsql import errors
from opsql.engine.execution.control import Control
from opsql.engine.language import Language
from opsql.engine.result import Result
from opsql.engine.values import to_python
from opsql.errors import InterfaceError, ProgrammingError
from opsql.translators.sql.types import from_arrow

if TYPE_CHECKING:
    import pandas
    import polars

    from opsql.interfaces.dbapi.connection import Connection

Row = tuple[Any, ...]

# One `fetchone` should not pay for turning a whole large batch into Python values.
_ROWS_CONVERTED_AT_ONCE = 2048


class Column(NamedTuple):
    name: str
    type_code: str
    display_size: None = None
    internal_size: None = None
    precision: int | None = None
    scale: int | None = None
    null_ok: bool = True


class Cursor:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.arraysize = 1
        self.rowcount = -1
        """The rows that a statement changed, or those of a query once all have been fetched."""
        self._is_closed = False
        self._control: Control | None = None
        self._result: Result | None = None
        self._rows: deque[Row] = deque()
        self._batch: pa.RecordBatch | None = None
        self._converted = 0
        """How many rows of `_batch` have gone into `_rows`."""

    @property
    def description(self) -> list[Column] | None:
        if self._result is None or not self._result.schema:
            return None
        return [_described(field) for field in self._result.schema]

    def execute(
        self,
        operation: str,
        parameters: Sequence[Any] | None = (),
        *,
        language: Language | None = None,
    ) -> Self:
        """Run SQL or a search, with a value for each `?`."""
        self._require_open()
        self._release()
        if parameters and isinstance(parameters, str | bytes | Mapping):
            raise ProgrammingError("parameters are a list or tuple, with a value for each '?'")
        connection = self.connection
        engine = connection.engine
        self._control = control = engine.new_control(connection.timeout_seconds)
        self._result = result = engine.execute(
            operation, parameters or (), connection.session, language=language, control=control
        )
        if result.session is not None:
            connection.session = result.session
        if not result.schema:
            result.read_all()
        if result.rows_changed is not None:
            self.rowcount = result.rows_changed
        for warning in result.warnings:
            warnings.warn(warning, errors.Warning, stacklevel=2)
        return self

    def executemany(self, operation: str, parameter_rows: Iterable[Sequence[Any]]) -> Self:
        counts = [self.execute(operation, parameters).rowcount for parameters in parameter_rows]
        self.rowcount = -1 if -1 in counts else sum(counts)
        return self

    def fetchone(self) -> Row | None:
        return self._rows.popleft() if self._rows or self._convert_more() else None

    def fetchmany(self, size: int | None = None) -> list[Row]:
        self._open_result()
        return list(islice(self, max(self.arraysize if size is None else size, 0)))

    def fetchall(self) -> list[Row]:
        rows: list[Row] = []
        while self._rows or self._convert_more():
            rows += self._rows
            self._rows.clear()
        return rows

    def fetch_arrow_batches(self) -> Iterator[pa.RecordBatch]:
        """The rows not yet fetched, as they arrive."""
        start = self._converted - len(self._rows)
        if self._batch is not None and start < len(self._batch):
            rest, self._batch = self._batch.slice(start), None
            self._rows.clear()
            yield rest
        yield from iter(self._next_batch, None)

    def fetch_arrow_table(self) -> pa.Table:
        """The rows not yet fetched."""
        return pa.Table.from_batches(self.fetch_arrow_batches(), self._open_result().schema)

    def fetch_pandas(self) -> pandas.DataFrame:
        """The rows not yet fetched. It needs pandas to be installed."""
        return self.fetch_arrow_table().to_pandas()

    def fetch_polars(self) -> polars.DataFrame:
        """The rows not yet fetched."""
        import polars

        return polars.DataFrame(self.fetch_arrow_table())

    def _convert_more(self) -> bool:
        while self._batch is None or self._converted == len(self._batch):
            self._batch, self._converted = self._next_batch(), 0
            if self._batch is None:
                return False
        some = self._batch
        if len(some) > _ROWS_CONVERTED_AT_ONCE:
            some = some.slice(self._converted, _ROWS_CONVERTED_AT_ONCE)
        self._rows.extend(zip(*map(to_python, some.columns), strict=True))
        self._converted += len(some)
        return True

    def _next_batch(self) -> pa.RecordBatch | None:
        result = self._open_result()
        if (batch := next(result, None)) is None:
            self.rowcount = result.rows_read
        return batch

    def _open_result(self) -> Result:
        if self._result is None or not self._result.schema:
            self._require_open()
            raise ProgrammingError("there are no rows to fetch: the last statement was not a query")
        return self._result

    def _require_open(self) -> None:
        if self._is_closed:
            raise InterfaceError("the cursor is closed")

    def cancel(self) -> None:
        """Stop the running statement. Another thread may call this."""
        if self._control is not None:
            self._control.cancel()

    def _release(self) -> None:
        if self._result is not None:
            self._result.close()
        self._result = self._batch = None
        self._rows.clear()
        self.rowcount = -1

    def close(self) -> None:
        self._is_closed = True
        self.cancel()
        self._release()

    def setinputsizes(self, sizes: object) -> None:
        """PEP 249 asks for this method, and lets it do nothing."""

    def setoutputsize(self, size: int, column: int | None = None) -> None:
        """PEP 249 asks for this method, and lets it do nothing."""

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Row:
        if (row := self.fetchone()) is None:
            raise StopIteration
        return row

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _described(field: pa.Field) -> Column:
    of = from_arrow(field.type)
    if of.name == "decimal":
        return Column(field.name, str(of), precision=of.precision, scale=of.scale)
    return Column(field.name, str(of))
