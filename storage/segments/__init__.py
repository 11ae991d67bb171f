"""Sealed segments: immutable Parquet in time order, with an index file beside it."""

from opsql.storage.segments.layout import MAX_SEGMENT_ROWS, SEGMENT_SUFFIXES, SegmentSummary
from opsql.storage.segments.segment import Segment
from opsql.storage.segments.sparse import unpack_sparse
from opsql.storage.segments.writer import write_segment

__all__ = [
    "MAX_SEGMENT_ROWS",
    "SEGMENT_SUFFIXES",
    "Segment",
    "SegmentSummary",
    "unpack_sparse",
    "write_segment",
]
