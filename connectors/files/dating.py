"""Finds the time at the start of a log's lines, whatever else they hold."""

import pyarrow as pa
import pyarrow.compute as pc

from opsql.timestamps import parse_timestamps

_CLOCK = r"\d\d?:\d\d:\d\d(?:[.,]\d+)?"
_OFFSET = r"(?:Z| ?[+-]\d\d:?\d\d\b| UTC| GMT)?"
_MONTH = r"[A-Z][a-z]{2}"
_SPELLINGS = (
    rf"\d{{4}}[-/.]\d\d[-/.]\d\d[T _]{_CLOCK}{_OFFSET}",
    rf"\d\d?[-/ ]{_MONTH}[-/ ]\d{{4}}[: ]{_CLOCK}{_OFFSET}",
    rf"{_MONTH} +\d\d? {_CLOCK}(?: (?:19|20)\d\d\b)?",
    rf"{_MONTH} \d\d?, \d{{4}} {_CLOCK}(?: [AP]M)?",
    rf"\d\d\.\d\d\.\d{{4}} {_CLOCK}{_OFFSET}",
)
_LOOKED_AT_CHARACTERS = 120


def time_pattern(sample: pa.Array) -> str | None:
    """The spelling that most of the lines have near their start."""
    patterns = [rf"^(?:.{{0,{_LOOKED_AT_CHARACTERS}}}?\D)??(?P<time>{one})" for one in _SPELLINGS]
    counts = {p: pc.match_substring_regex(sample, p).true_count for p in patterns}
    best = max(counts, key=counts.__getitem__)
    return best if 2 * counts[best] >= len(sample) > 0 else None


def times_of(lines: pa.Array, pattern: str, zone: str) -> pa.Array:
    return parse_timestamps(pc.extract_regex(lines, pattern).flatten()[0], zone)
