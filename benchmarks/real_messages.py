"""Messages drawn from real logs, with words to look for that nobody chose."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from benchmarks.corpus import WORDS, Wording

_FRESH_DIGIT = "\x01"
_COMMON_SHARES = (0.005, 0.1)


def _common(lines: Sequence[str], pattern: str) -> list[str]:
    """Evenly spread over those that are neither rare nor in most lines."""
    counts = Counter(found for line in lines for found in set(re.findall(pattern, line.lower())))
    least, most = (share * len(lines) for share in _COMMON_SHARES)
    fitting = sorted((count, text) for text, count in counts.items() if least <= count <= most)
    if len(fitting) < len(WORDS):
        raise SystemExit("these logs have too few common words")
    return [text for _, text in fitting[:: len(fitting) // len(WORDS)]][: len(WORDS)]


def read_wording(paths: Sequence[Path]) -> Wording:
    """A number of four digits or more is drawn anew each time, so that few lines repeat."""
    lines = [line for path in paths for line in path.read_text().splitlines()]
    pool = pa.array(re.sub(r"\d{4,}", lambda m: _FRESH_DIGIT * len(m[0]), line) for line in lines)

    def draw(rng: np.random.Generator, count: int) -> pl.Series:
        _, offsets, text = pool.take(rng.integers(len(pool), size=count)).buffers()
        data = np.frombuffer(text, np.uint8).copy()
        fresh = data == ord(_FRESH_DIGIT)
        data[fresh] = rng.integers(ord("0"), ord("9") + 1, fresh.sum())
        return pl.Series(pa.StringArray.from_buffers(count, offsets, pa.py_buffer(data)))

    phrases = _common(lines, r"\b[a-z]{3,} [a-z]{3,}\b")
    regexes = [rf"(?i){phrase}.*{number}\d\d" for number, phrase in enumerate(phrases)]
    return Wording(_common(lines, r"\b[a-z]{5,}\b"), phrases, regexes, draw)
