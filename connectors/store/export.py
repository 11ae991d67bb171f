"""A scan's rows for another engine: the segments that it can read as they lie, and the rest."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from opsql.schema import TIME_TYPE, TableSchema
from opsql.storage.events import SPARSE
from opsql.storage.segments import Segment
from opsql.storage.segments.files import SegmentFiles
from opsql.storage.segments.reader import SegmentReader

_PLAIN = (pa.bool_(), pa.int32(), pa.int64(), pa.float32(), pa.float64(), pa.string(), TIME_TYPE)
# The widenings that any engine does alike. A float's text, for one, is not among them.
_WIDER = {(pa.int32(), pa.int64()), (pa.int32(), pa.float64()), (pa.int64(), pa.float64())}


class Readable(NamedTuple):
    files: SegmentFiles
    rows: int
    size_bytes: int
    types: tuple[pa.DataType | None, ...]
    """Of each wanted column as the file has it, or None where it has no such field."""


def readable(segment: Segment, names: Sequence[str], schema: TableSchema) -> Readable | None:
    def describe(reader: SegmentReader) -> Readable | None:
        stored = reader.parquet().stored_schema
        for name in names:
            column, wanted = reader.columns.get(name), schema.by_name[name].type
            # Trino finds columns by their names in lower case, with dots between nested ones.
            rivals = (other.lower() for other in stored.names if other != name)
            if any(f"{name.lower()}.".startswith(f"{rival}.") for rival in rivals):
                return None
            if (column is None and reader.holds(name)) or name == SPARSE or not name.isascii():
                return None
            if column and not _is_read_alike(column.type, wanted):
                return None
        types = tuple(stored.field(n).type if n in reader.columns else None for n in names)
        return Readable(segment.files, segment.summary.rows, reader.parquet().size_bytes, types)

    return segment.read(describe) if segment.files.is_remote else None


def _is_read_alike(stored: pa.DataType, wanted: pa.DataType) -> bool:
    if pa.types.is_list(stored) and pa.types.is_list(wanted):
        return stored.value_type != TIME_TYPE and _is_read_alike(
            stored.value_type, wanted.value_type
        )
    return stored in _PLAIN and (stored == wanted or (stored, wanted) in _WIDER)
