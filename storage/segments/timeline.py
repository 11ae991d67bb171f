"""The time index: the row at which each minute starts, and counts by minute of common fields."""

import numpy as np

from opsql.storage.segments.index_file import IndexFile, IndexWriter
from opsql.storage.segments.layout import Integers

MINUTE_NS = 60 * 10**9

# A rollup is kept only where it is at least this much smaller than the rows it counts.
_LEAST_ROLLUP_GAIN = 16


def run_starts(values: Integers) -> Integers:
    """Where each run of equal values starts, and then where the last ends."""
    return np.concatenate([[0], np.flatnonzero(values[1:] != values[:-1]) + 1, [len(values)]])


def add_timeline(index: IndexWriter, times_ns: Integers) -> Integers:
    minutes = times_ns // MINUTE_NS
    starts = run_starts(minutes)
    index.add("minutes", minutes[starts[:-1]])
    index.add("minute_starts", starts)
    return starts


def add_rollup(
    index: IndexWriter, name: str, starts: Integers, codes: Integers, order: Integers
) -> Integers:
    """Returns how many rows have each code. `order` lists the codes as the index has them."""
    cells = (len(starts) - 1) * len(order)
    if cells * _LEAST_ROLLUP_GAIN > len(codes):
        return np.bincount(codes)[order]
    places = np.repeat(np.arange(0, cells, len(order)), np.diff(starts))
    places += codes
    counts = np.bincount(places, minlength=cells).reshape(-1, len(order))[:, order]
    index.add(f"{name}/rollup", counts.ravel().astype("<u4"))
    totals: Integers = counts.sum(axis=0)
    return totals


class Timeline:
    def __init__(self, file: IndexFile) -> None:
        self._file = file
        self.minutes: Integers = file.array("minutes")
        """Each minute since the epoch that has rows."""
        self.starts: Integers = file.array("minute_starts")

    def rows_around(self, time_ns: int) -> range:
        """Earlier rows are before the time, and later ones are not."""
        minute, remainder = divmod(time_ns, MINUTE_NS)
        place = int(self.minutes.searchsorted(minute))
        inside = remainder > 0 and place < len(self.minutes) and self.minutes[place] == minute
        return range(self.starts[place], self.starts[place + int(inside)])

    def counts_before(self, name: str) -> Integers | None:
        """Rows of each code before each of `starts`, for a field that has few values."""

        def add_up() -> Integers:
            counts = self._file.array(f"{name}/rollup").reshape(len(self.minutes), -1)
            return np.pad(counts.cumsum(axis=0, dtype=np.int64), ((1, 0), (0, 0)))

        if f"{name}/rollup" not in self._file:
            return None
        return self._file.cache.get((name, "counts before"), add_up)
