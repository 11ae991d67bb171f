"""Arrow columns as plain Python values, the same whether or not pandas is installed."""

from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import pairwise, starmap
from typing import Any, cast
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from opsql.collector import collector_paused
from opsql.errors import DataError
from opsql.schema import NANOSECONDS_IN

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def to_python(column: pa.Array) -> list[Any]:
    """Times are cut to microseconds, which is all that `datetime` holds."""
    if column.type.num_fields:
        values = _nested(column)
        for row in pc.indices_nonzero(column.is_null()).to_pylist() if column.null_count else ():
            values[row] = None
        return values
    try:
        match column.type:
            case pa.TimestampType():
                return _datetimes(column)
            case pa.Time64Type():
                column = column.cast(pa.time64("us"), safe=False)
            case pa.DurationType():
                column = column.cast(pa.duration("us"), safe=False)
        return cast(list[Any], column.to_pylist())
    except OverflowError:
        raise DataError("a time in the result lies outside the years 1 to 9999") from None


def elements_of(column: pa.ListArray) -> tuple[pa.Array, pa.Array]:
    """The offsets, from 0, and the elements of arrays or maps that may be a slice of many more."""
    first, last = column.offsets[0], column.offsets[-1]
    return pc.subtract(column.offsets, first), column.values[first.as_py() : last.as_py()]


@collector_paused()
def _nested(column: pa.Array) -> list[Any]:
    """Column by column, which is several times quicker than Arrow's own way."""
    if pa.types.is_struct(column.type):
        rows = zip(*map(to_python, column.flatten()), strict=True)
        return list(map(dict, map(partial(zip, column.type.names), rows)))
    offsets, elements = elements_of(column)
    bounds = starmap(slice, pairwise(offsets.to_pylist()))
    if not pa.types.is_map(column.type):
        return list(map(to_python(elements).__getitem__, bounds))
    entries = list(zip(*map(to_python, elements.flatten()), strict=True))
    return [dict(entries[span]) for span in bounds]


def _datetimes(column: pa.Array) -> list[datetime | None]:
    zone, scale = column.type.tz, NANOSECONDS_IN[column.type.unit]
    epoch = EPOCH if zone else EPOCH.replace(tzinfo=None)
    times = [
        None if ticks is None else epoch + timedelta(0, 0, ticks * scale // 1000)
        for ticks in column.view(pa.int64()).to_pylist()
    ]
    if zone in (None, "UTC"):
        return times
    local = datetime.strptime(zone, "%z").tzinfo if zone[0] in "+-" else ZoneInfo(zone)
    return [time and time.astimezone(local) for time in times]
