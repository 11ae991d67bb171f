"""Arrow columns as plain Python values, the same whether or not pandas is installed."""

from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa

from opsql.errors import DataError
from opsql.schema import NANOSECONDS_IN

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def to_python(column: pa.Array) -> list[Any]:
    """Times are cut to microseconds, which is all that `datetime` holds."""
    data_type = column.type
    try:
        if isinstance(data_type, pa.TimestampType):
            return _datetimes(column)
        values: list[Any]
        if not data_type.num_fields and not isinstance(data_type, pa.Time64Type | pa.DurationType):
            values = column.to_pylist()
        else:
            column = column.cast(_in_microseconds(data_type), safe=False)
            values = column.to_pylist(maps_as_pydicts="lossy")
    except OverflowError:
        raise DataError("a time in the result lies outside the years 1 to 9999") from None
    return values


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


def _in_microseconds(data_type: pa.DataType) -> pa.DataType:
    match data_type:
        case pa.TimestampType():
            return pa.timestamp("us", data_type.tz)
        case pa.Time64Type():
            return pa.time64("us")
        case pa.DurationType():
            return pa.duration("us")
        case pa.MapType():
            return pa.map_(*map(_in_microseconds, (data_type.key_type, data_type.item_type)))
        case pa.ListType():
            return pa.list_(_in_microseconds(data_type.value_type))
        case pa.StructType():
            return pa.struct([m.with_type(_in_microseconds(m.type)) for m in data_type])
    return data_type
