"""Optional schemas, in Elasticsearch's type names. A value that does not fit is never lost."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from opsql.errors import ProgrammingError, unknown_name
from opsql.schema import TIME_TYPE, Kind
from opsql.timestamps import parse_timestamps
from opsql.types import as_text, convert, map_elements

TYPES = {
    "keyword": pa.string(),
    "text": pa.string(),
    "ip": pa.string(),
    "long": pa.int64(),
    "integer": pa.int32(),
    "short": pa.int16(),
    "byte": pa.int8(),
    "double": pa.float64(),
    "float": pa.float32(),
    "boolean": pa.bool_(),
    "date": TIME_TYPE,
    "date_nanos": TIME_TYPE,
    "nested": pa.null(),
    "object": pa.null(),
}
KINDS = {"keyword": Kind.KEYWORD, "text": Kind.TEXT, "ip": Kind.IP}


def check_declared(declared: Mapping[str, str]) -> None:
    for field, name in declared.items():
        if not isinstance(name, str) or name not in TYPES:
            raise ProgrammingError(f"field '{field}' has {unknown_name('type', str(name), TYPES)}")


def apply_declared(values: pa.Array, name: str, zone: str) -> pa.Array:
    """The values in the declared type, or as they came if that would lose or round any."""
    if name == "nested" and pa.types.is_struct(values.type):
        return convert(values, pa.list_(values.type))
    if pa.types.is_null(TYPES[name]):
        return values
    return map_elements(values, lambda elements: _fitted(elements, TYPES[name], zone))


def _fitted(values: pa.Array, target: pa.DataType, zone: str) -> pa.Array:
    if values.type == target or pa.types.is_null(values.type) or pa.types.is_string(target):
        return convert(values, target)
    if target == TIME_TYPE:
        times = parse_timestamps(values, zone)
        return times if times.null_count == values.null_count else values
    try:
        fitted = values.cast(target)
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        return values
    if pa.types.is_boolean(target) and not pa.types.is_string(values.type):
        return fitted if fitted.cast(values.type).equals(values) else values
    if pa.types.is_float32(target):
        exact = pc.equal(convert(fitted, pa.float64()), as_text(values).cast(pa.float64()))
        return fitted if pc.all(exact, min_count=0).as_py() else _fitted(values, pa.float64(), zone)
    return fitted
