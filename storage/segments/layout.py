"""The sizes and names that the writer and the reader of a segment share."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

MAX_SEGMENT_ROWS = 2**20

ROW_GROUP_ROWS = 4096
"""Small, because fetching one row decompresses its whole group."""

SEGMENT_SUFFIXES = (".parquet", ".index")

Mask = NDArray[np.bool_]
Integers = NDArray[np.integer]


@dataclass(frozen=True)
class SegmentSummary:
    rows: int
    first_time_ns: int
    last_time_ns: int
    first_position: int
    last_position: int
    stored_bytes: int
    decoded_bytes: int
    checksum: str
    """Of the whole Parquet file."""


def paths_of(stem: Path) -> tuple[Path, Path]:
    parquet, index = (stem.with_name(stem.name + suffix) for suffix in SEGMENT_SUFFIXES)
    return parquet, index
