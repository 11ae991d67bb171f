"""Reads CSV and TSV. A row that is short or long loses no value."""

import csv
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from opsql.connectors.files.blocks import MAX_EVENT_BYTES, Data, Offsets
from opsql.connectors.files.csv_header import find_header, unnamed
from opsql.connectors.files.csv_values import Typing
from opsql.connectors.files.lines import as_strings, is_utf8
from opsql.connectors.files.reading import Reading
from opsql.errors import DataError
from opsql.records import to_batches
from opsql.types import string_buffers

_QUOTE, _CR, _LF = b'"\r\n'
_MAX_COLUMNS = 10_000


class Delimited:
    def __init__(self, head: bytes, likeliest_delimiter: str, reading: Reading) -> None:
        header = find_header(head, likeliest_delimiter)
        self.first = header.end
        self._delimiter, self.names = header.delimiter, header.names
        self._header = head[header.start : header.end].strip(b"\r\n")
        self._spaced = f"{self._delimiter} ".encode() in self._header
        self._has_quoting = self._delimiter != "\t" or _quotes_whole_fields(head)
        opening = f"(?:^|(?<=[{re.escape(self._delimiter)}\r\n])){' *' * self._spaced}"
        self._quoted_field = re.compile(rf'{opening}"(?:[^"]++|"")*+("|\Z)'.encode())
        rows = head[header.end :]
        sample = self._texts(rows[: self.cut(rows)])
        self._typing = Typing(sample, self._delimiter, reading)

    def cut(self, data: Data, *, idle: bool = False) -> int:
        if _QUOTE not in data:
            return max(data.rfind(_LF), data.rfind(_CR)) + 1
        return int(self._row_ends(data)[0].max(initial=0))

    def starts(self, data: Data) -> Offsets:
        return self._rows(data)[0]

    def parse(self, data: Data) -> Iterator[pa.RecordBatch]:
        return map(self._typing.apply, self._texts(data))

    def _row_ends(self, data: Data) -> tuple[Offsets, int | None]:
        """The offset after each line break outside quotes, and that of a quote left open."""
        values = np.frombuffer(data, np.uint8)
        breaks = np.flatnonzero((values == _LF) | (values == _CR))
        if _QUOTE not in data or not self._has_quoting:
            return breaks + 1, None
        quotes = np.flatnonzero(values == _QUOTE)
        before_opening = values[quotes[::2][quotes[::2] > 0] - 1]
        if not np.isin(before_opening, [_QUOTE, _CR, _LF, ord(self._delimiter)]).all():
            # A quote within a field, as in 5" disk, is only a character.
            fields = self._quoted_field.finditer(data)
            spans = ((f.start(), f.end() - 1) if f[1] else (f.start(),) for f in fields)
            quotes = np.array([at for span in spans for at in span], np.int64)
        outside = np.searchsorted(quotes, breaks) % 2 == 0
        return breaks[outside] + 1, int(quotes[-1]) if len(quotes) % 2 else None

    def _rows(self, data: Data) -> tuple[Offsets, pa.Array]:
        """Those that are neither empty nor the header again, with their line breaks."""
        bounds = np.concatenate([[0], self._row_ends(data)[0], [len(data)]])
        rows = as_strings(data, bounds)
        filled = pc.not_equal(pc.ascii_ltrim(rows, f'{self._delimiter}" \t\r\n'), "")
        bare = pc.ascii_rtrim(rows, "\r\n").view(pa.binary())
        headers = pa.array([self._header, "\ufeff".encode() + self._header])
        kept = pc.and_not(filled, pc.is_in(bare, headers))
        return bounds[:-1][np.asarray(kept)], rows.filter(kept)

    def _texts(self, data: Data) -> Iterator[pa.RecordBatch]:
        if not is_utf8(data):
            raise DataError("it is not UTF-8 text; give its --encoding, such as cp1252")
        if (opened := self._row_ends(data)[1] if _QUOTE in data else None) is not None:
            excerpt = data[opened : opened + 40].decode(errors="replace")
            raise DataError(f"the quote at {excerpt!r} is never closed")
        rows = self._rows(data)[1]
        if not len(rows):
            return iter(())
        try:
            if not self._spaced:
                return iter([self._regular(pa.py_buffer(string_buffers(rows)[0]))])
        except pa.ArrowInvalid:
            pass
        return map(_all_text, to_batches(self._irregular(rows.to_pylist())))

    def _regular(self, rows: pa.Buffer) -> pa.RecordBatch:
        table = pyarrow.csv.read_csv(
            rows,
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=rows.size + 1, column_names=self.names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._delimiter,
                quote_char=self._has_quoting and '"',
                newlines_in_values=True,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(self.names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        return pa.concat_batches(table.to_batches())

    def _irregular(self, rows: list[str]) -> Iterator[dict[str, str | None]]:
        csv.field_size_limit(MAX_EVENT_BYTES)
        names = self.names
        for cells in csv.reader(
            rows,
            delimiter=self._delimiter,
            skipinitialspace=self._spaced,
            quoting=csv.QUOTE_MINIMAL if self._has_quoting else csv.QUOTE_NONE,
        ):
            if len(cells) > _MAX_COLUMNS:
                raise DataError(f"a row has over {_MAX_COLUMNS:,} columns")
            row = {name: cell or None for name, cell in zip(names, cells, strict=False)}
            extra = enumerate(cells[len(names) :], start=len(names) + 1)
            yield row | {unnamed(number): cell for number, cell in extra if cell}


def _quotes_whole_fields(head: bytes) -> bool:
    """Spreadsheets quote a TSV field as they do in CSV. Databases write a quote as it is."""
    whole_fields = re.sub(rb'(?<![^\t\r\n])"(?:[^"]++|"")*+(?:"(?![^\t\r\n])|\Z)', b"", head)
    return _QUOTE in head and not re.search(rb'(?<![^\t\r\n])"', whole_fields)


def _all_text(batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch.cast(pa.schema(dict.fromkeys(batch.schema.names, pa.string())))
