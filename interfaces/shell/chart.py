"""Draws series over time as rows of bars."""

import numpy as np
import pyarrow as pa
from rich.console import Group
from rich.text import Text

from opsql.interfaces.formats.cells import as_text, printable
from opsql.interfaces.series import Series, series_of, time_column

_BARS = " ▁▂▃▄▅▆▇█"
_COLOURS = ("cyan", "magenta", "green", "yellow", "blue", "red")
_MOST_SERIES = 12
_TOTAL_HEIGHT = 8
_MARGIN = 10


def chart_of(rows: pa.Table, width: int) -> Group | None:
    """For an answer that opens with a column of times, as that of `timechart` does."""
    series = series_of(rows) if time_column(rows.schema) == 0 and rows.num_columns <= 4 else []
    if not 0 < len(series) <= _MOST_SERIES or max(len(line.times) for line in series) < 2:
        return None
    times = pa.concat_arrays([line.times.combine_chunks() for line in series]).unique().sort()
    ticks = _ticks(times)
    slots = min((ticks[-1] - ticks[0]) // np.diff(ticks).min(initial=2**62) + 1, width - _MARGIN)
    if slots < 2:
        return None
    heights = [_heights(line, ticks[0], ticks[-1], int(slots)) for line in series]
    low, high = min(0, *map(np.nanmin, heights)), max(0, *map(np.nanmax, heights))
    stretch, tall = (width - _MARGIN) // int(slots), max(_TOTAL_HEIGHT // len(series), 2)
    lines = []
    for number, (line, values) in enumerate(zip(series, heights, strict=True)):
        eighths = np.ceil(np.nan_to_num((values - low) / ((high - low) or 1)) * 8 * tall).astype(
            int
        )
        lines.append(Text(printable(line.title), "bold"))
        for row in reversed(range(tall)):
            label = {0: f"{low:.4g}", tall - 1: f"{high:.4g}"}.get(row, "")
            bars = "".join(_BARS[n] * stretch for n in np.clip(eighths - 8 * row, 0, 8))
            colour = _COLOURS[number % len(_COLOURS)]
            lines.append(Text.assemble((f"{label:>{_MARGIN - 1}}│", "dim"), (bars, colour)))
    first, last = as_text(times.take([0, len(times) - 1])).to_pylist()
    gap = max(stretch * int(slots) - len(first) - len(last), 1)
    return Group(*lines, Text(" " * _MARGIN + first + " " * gap + last, "dim"))


def _ticks(times: pa.Array) -> np.ndarray:
    return np.asarray(times.cast(pa.timestamp("ms"), safe=False).cast(pa.int64()))


def _heights(line: Series, first: int, last: int, slots: int) -> np.ndarray:
    """Where several points share a bar, it shows the greatest, so that no spike is lost."""
    places = np.rint((_ticks(line.times.combine_chunks()) - first) / (last - first) * (slots - 1))
    values, heights = line.values.to_numpy(), np.full(slots + 1, np.nan)
    np.fmax.at(heights, places.astype(int), np.where(np.isfinite(values), values, 0))
    return heights[:slots]
