"""Aligned columns, for people."""

from collections.abc import Iterator, Sequence
from typing import BinaryIO
from unicodedata import combining, east_asian_width

import pyarrow as pa

from opsql.engine.result import Result
from opsql.interfaces.formats.cells import as_text, is_number, printable, printable_column

_PAGE_ROWS = 1000
_WIDEST_PADDING = 120


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(2 if east_asian_width(char) in "WF" else not combining(char) for char in text)


def _pages(result: Result) -> Iterator[list[list[str]]]:
    """The cells by column, about a page at a time. There is at least one page."""
    page: list[list[str]] = [[] for _ in result.schema]
    for batch in result:
        for cells, column in zip(page, batch.columns, strict=True):
            cells += printable_column(as_text(column)).fill_null("NULL").to_pylist()
        if len(page[0]) >= _PAGE_ROWS:
            yield page
            page = [[] for _ in result.schema]
    yield page


def _lines(page: Sequence[Sequence[str]], widths: list[int], schema: pa.Schema) -> bytes:
    columns = []
    for index, (cells, width) in enumerate(zip(page, widths, strict=True)):
        if is_number(schema.types[index]):
            cells = [" " * (width - _width(cell)) + cell for cell in cells]
        elif index < len(widths) - 1:
            cells = [cell + " " * (width - _width(cell)) for cell in cells]
        columns.append(cells)
    return "".join("  ".join(row) + "\n" for row in zip(*columns, strict=True)).encode()


def write_table(result: Result, output: BinaryIO) -> None:
    """The first page sets the widths, so that a long answer streams. No value is cut short."""
    pages = _pages(result)
    first = next(pages)
    names = list(map(printable, result.schema.names))
    widths = [
        min(max(map(_width, [name, *cells])), _WIDEST_PADDING)
        for name, cells in zip(names, first, strict=True)
    ]
    heading = [[name, "-" * width] for name, width in zip(names, widths, strict=True)]
    output.writelines(_lines(page, widths, result.schema) for page in (heading, first))
    output.writelines(_lines(page, widths, result.schema) for page in pages)


def write_vertical(result: Result, output: BinaryIO) -> None:
    """Each row as a list of its fields, for rows that are wider than a screen."""
    names = list(map(printable, result.schema.names))
    width = max(map(_width, names))
    labels = [name + " " * (width - _width(name)) for name in names]
    rows = (row for page in _pages(result) for row in zip(*page, strict=True))
    for number, row in enumerate(rows, start=1):
        lines = (f"{label} | {cell}\n" for label, cell in zip(labels, row, strict=True))
        output.write(f"-[ row {number} ]-\n{''.join(lines)}".encode())
