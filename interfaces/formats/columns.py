"""The short tables that the admin commands print."""

from collections.abc import Iterable, Sequence


def print_columns(header: Sequence[str], lines: Iterable[Sequence[object]]) -> None:
    cells = [list(map(str, line)) for line in (header, *lines)]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    for name, *values in cells:
        print(name.ljust(first), *map(str.rjust, values, widths, strict=True), sep="  ")
