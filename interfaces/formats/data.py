"""The formats that other programs read."""

from collections.abc import Callable, Iterator
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from opsql.engine.result import Result
from opsql.errors import NotSupportedError, ProgrammingError
from opsql.interfaces.formats.cells import as_json, as_text, is_number, printable_column
from opsql.strings import glued, run_together

# A spreadsheet runs a cell that opens so, unless it is a number or a lone sign.
_FORMULA = r"^(?:[\t\r]|\s*[=+\-@])"
_HARMLESS = r"^[+-](?:\d+(?:\.\d+)?(?:[eE][+-]?\d+)?)?$"
_ROW_GROUP_BYTES = 64 * 2**20


def _distinct(names: list[str]) -> list[str]:
    """Readers of JSON and Parquet keep one value for a name, so a repeated name is numbered."""
    chosen: dict[str, None] = {}
    for name in names:
        candidate, number = name, 1
        while candidate in chosen or (number > 1 and candidate in names):
            number += 1
            candidate = f"{name}_{number}"
        chosen[candidate] = None
    return list(chosen)


def _objects(result: Result, before: str, after: str) -> Iterator[pa.Buffer]:
    keys = as_json(pa.array(_distinct(result.schema.names))).to_pylist()
    for batch in filter(len, result):
        pieces = []
        for index, (key, column) in enumerate(zip(keys, batch.columns, strict=True)):
            pieces += [f",{key}:" if index else f"{before}{{{key}:", as_json(column)]
        yield run_together(glued(*pieces, "}" + after))


def json_arrays(batch: pa.RecordBatch, encode: Callable[[pa.Array], pa.Array] = as_json) -> bytes:
    """Each row as an array, with commas between."""
    cells = pc.binary_join_element_wise(*map(encode, batch.columns), ",")
    return bytes(run_together(glued(",[", cells, "]"))[1:])


def jsonl_chunks(result: Result) -> Iterator[pa.Buffer]:
    return _objects(result, "", "\n")


def write_jsonl(result: Result, output: BinaryIO) -> None:
    output.writelines(jsonl_chunks(result))


def write_json(result: Result, output: BinaryIO) -> None:
    chunks = _objects(result, ",\n", "")
    # The array is closed only after the last row, so that a failed query leaves no valid JSON.
    first = next(chunks, None)
    output.writelines([b"["] if first is None else [b"[", first[1:]])
    output.writelines(chunks)
    output.write(b"]\n" if first is None else b"\n]\n")


def _csv_cells(column: pa.Array, *, for_terminal: bool) -> pa.Array:
    text = as_text(column)
    if not is_number(column.type):
        runs = pc.match_substring_regex(text, _FORMULA)
        if runs.true_count:
            runs = pc.and_not(runs, pc.match_substring_regex(text, _HARMLESS))
            text = pc.if_else(runs, glued("'", text), text)
        text = printable_column(text) if for_terminal else text
        # An empty string is quoted, which tells it from a null. So is a semicolon or a tab, at
        # which some spreadsheets would start a new cell.
        quoted = glued('"', pc.replace_substring(text, '"', '""'), '"')
        text = pc.if_else(pc.match_substring_regex(text, r'^$|[",;\t\r\n]'), quoted, text)
    return text.fill_null("")


def csv_chunks(result: Result, *, for_terminal: bool = False) -> Iterator[pa.Buffer | bytes]:
    header = _csv_cells(pa.array(result.schema.names, pa.string()), for_terminal=for_terminal)
    yield ",".join(header.to_pylist()).encode() + b"\n"
    for batch in filter(len, result):
        cells = [_csv_cells(column, for_terminal=for_terminal) for column in batch.columns]
        lines = pc.binary_join_element_wise(*cells, ",")
        yield run_together(glued(lines, "\n"))


def write_csv(result: Result, output: BinaryIO) -> None:
    output.writelines(csv_chunks(result, for_terminal=output.isatty()))


def write_parquet(result: Result, output: BinaryIO) -> None:
    import pyarrow.parquet as pq

    if output.isatty():
        raise ProgrammingError("Parquet is binary: send it to a file with > FILE")
    names = _distinct(result.schema.names)
    schema = pa.schema(zip(names, result.schema.types, strict=True))
    sink = _Sink(output)
    try:
        writer = pq.ParquetWriter(sink, schema, compression="zstd")
    except pa.ArrowNotImplementedError as error:
        raise NotSupportedError(f"Parquet cannot hold this result: {error}") from None
    with writer:
        try:
            for group in _row_groups(result):
                writer.write_table(group.rename_columns(names))
        except BaseException:
            # A footer would make part of the answer look like all of it.
            sink.abandon()
            raise


def _row_groups(result: Result) -> Iterator[pa.Table]:
    batches, size = [], 0
    for batch in result:
        batches.append(batch)
        size += batch.nbytes
        if size >= _ROW_GROUP_BYTES:
            yield pa.Table.from_batches(batches)
            batches, size = [], 0
    if batches:
        yield pa.Table.from_batches(batches)


class _Sink:
    closed = False

    def __init__(self, output: BinaryIO) -> None:
        self._output: BinaryIO | None = output

    def write(self, data: bytes) -> None:
        if self._output is not None:
            self._output.write(data)

    def abandon(self) -> None:
        self._output = None
