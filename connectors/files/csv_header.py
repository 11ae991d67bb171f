"""Finds the delimiter and the header of a CSV file, below any title."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from typing import NamedTuple

from opsql.connectors.files.content import HEAD_BYTES
from opsql.connectors.files.lines import after_byte_order_mark
from opsql.errors import DataError

_DELIMITERS = ",;\t|"
_SAMPLE_ROWS = 200
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[\r\n]')
# A year may head a column; other numbers, dates and addresses do not.
_IS_VALUE = re.compile(r"(?!(?:19|20)\d\d$)[-+]?\d[\d.,:/ TZ+-]*")


class Header(NamedTuple):
    delimiter: str
    cells: list[str]
    """As written."""
    start: int
    end: int

    @property
    def names(self) -> list[str]:
        """Each is distinct, and none is empty."""
        names: dict[str, None] = {}
        for number, cell in enumerate(self.cells, start=1):
            name = " ".join(cell.split()) or unnamed(number)
            while name in names:
                name = f"{name}_{number}"
            names[name] = None
        return list(names)


class _Row(NamedTuple):
    cells: list[str]
    start: int
    end: int

    @property
    def width(self) -> int:
        return max(number for number, cell in enumerate(self.cells, start=1) if cell.strip())

    @property
    def holds_values(self) -> bool:
        return any(_IS_VALUE.fullmatch(cell.strip()) for cell in self.cells)


def unnamed(number: int) -> str:
    return f"column_{number}"


def find_header(head: bytes, likeliest: str) -> Header:
    skipped = after_byte_order_mark(head)
    # One character for each byte keeps the offsets true.
    text = head[skipped:].decode("latin-1")
    if len(head) == HEAD_BYTES:
        text = text[: max(text.rfind("\n"), text.rfind("\r")) + 1]
    hint = _EXCEL_HINT.match(text)
    choices = hint[1] if hint else dict.fromkeys(likeliest + _DELIMITERS)
    samples = {delimiter: _rows(text, delimiter)[bool(hint) :] for delimiter in choices}
    delimiter = max(samples, key=lambda delimiter: _fit(samples[delimiter]))
    if not (rows := samples[delimiter]):
        if len(head) == HEAD_BYTES:
            raise DataError(f"it has no header in its first {HEAD_BYTES >> 10} kB")
        return Header(delimiter, [], 0, len(head))
    row = _header_row(rows)
    cells = [cell.encode("latin-1").decode(errors="backslashreplace") for cell in row.cells]
    return Header(delimiter, cells, skipped + row.start, skipped + row.end)


def _rows(text: str, delimiter: str) -> list[_Row]:
    stream, rows, start = io.StringIO(text, newline=""), [], 0
    reader = csv.reader(iter(stream.readline, ""), delimiter=delimiter, skipinitialspace=True)
    for cells in islice(reader, _SAMPLE_ROWS):
        if "".join(cells).strip():
            rows.append(_Row(cells, start, stream.tell()))
        start = stream.tell()
    return rows


def _fit(rows: list[_Row]) -> tuple[int, int]:
    """The right delimiter cuts the most rows alike. A decimal comma leaves the header out."""
    counts = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    headed = {len(row.cells) for row in rows if not row.holds_values}
    fits = ((count, width) for width, count in counts.items() if headed & {width, width - 1})
    return max(fits, default=(0, 0))


def _header_row(rows: list[_Row]) -> _Row:
    """A title is narrower than the rows below it."""
    widths = Counter(row.width for row in rows)
    usual = max(widths, key=lambda width: (widths[width], width))
    if usual == 1 and len(rows[0].cells) > 1:
        usual = max(widths)
    at = next(at for at, row in enumerate(rows) if row.width >= usual)
    heads_values = not rows[at].holds_values and any(row.holds_values for row in rows[at:])
    if not heads_values:
        # The header may lack a few names. If that cannot be told from a title, no row is dropped.
        for above in reversed(range(at)):
            if rows[above].end != rows[above + 1].start:
                break
            if 2 * rows[above].width > usual and not rows[above].holds_values:
                at = above
    if not rows[at].holds_values:
        return rows[at]
    value = next(cell for cell in rows[at].cells if _IS_VALUE.fullmatch(cell.strip()))
    raise DataError(
        f"it has no header: its first row holds the value {value!r}."
        " Add a row of names, or give --format lines and a script with e_csv"
    )
