"""What happens when one field meets two types: both widen to one, and no value is lost."""

from collections.abc import Callable
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from opsql.schema import TIME_TYPE

LARGEST_EXACT_DOUBLE = 2**53

_PLAIN_TYPES = {
    pa.large_string(): pa.string(),
    pa.string_view(): pa.string(),
    pa.large_binary(): pa.binary(),
    pa.binary_view(): pa.binary(),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    **dict.fromkeys((pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64()), pa.int64()),
}


def _is_number(data_type: pa.DataType) -> bool:
    return bool(pa.types.is_integer(data_type) or pa.types.is_floating(data_type))


def widen(left: pa.DataType, right: pa.DataType, *, large_integers: bool = False) -> pa.DataType:
    """The narrowest type that holds the values of both. Text holds anything.

    `large_integers` says that an integer beyond 2**53 is among them, which a double would round.
    """
    if left == right or pa.types.is_null(right):
        return left
    if pa.types.is_null(left):
        return right
    if pa.types.is_list(left) or pa.types.is_list(right):
        elements = (t.value_type if pa.types.is_list(t) else t for t in (left, right))
        return pa.list_(widen(*elements, large_integers=large_integers))
    if pa.types.is_struct(left) and pa.types.is_struct(right):
        members = {member.name: member.type for member in left}
        for member in right:
            known = members.get(member.name, pa.null())
            members[member.name] = widen(known, member.type, large_integers=large_integers)
        return pa.struct(members)
    if pa.types.is_integer(left) and pa.types.is_integer(right):
        return pa.int64()
    if _is_number(left) and _is_number(right):
        both_floating = pa.types.is_floating(left) and pa.types.is_floating(right)
        return pa.float64() if both_floating or not large_integers else pa.string()
    if pa.types.is_timestamp(left) and pa.types.is_timestamp(right):
        return TIME_TYPE
    return pa.string()


def convert(values: pa.Array, target: pa.DataType) -> pa.Array:
    """The same values in a type that `widen` chose."""
    if values.type == target:
        return values
    if pa.types.is_null(values.type):
        return pa.nulls(len(values), target)
    if pa.types.is_string(target):
        return as_text(values)
    if pa.types.is_list(target):
        return _as_list(values, target)
    if pa.types.is_struct(target):
        have = dict(zip((member.name for member in values.type), values.flatten(), strict=True))
        members = [convert(have.get(m.name, pa.nulls(len(values))), m.type) for m in target]
        return pa.StructArray.from_arrays(members, fields=list(target), mask=values.is_null())
    if pa.types.is_float32(values.type):
        # Through its shortest decimal, so that 0.3 does not become 0.30000001192.
        values = values.cast(pa.string())
    return values.cast(target)


def batch_of(schema: pa.Schema, columns: dict[str, pa.Array], length: int) -> pa.RecordBatch:
    """Absent columns are null. With no columns at all, the batch still has its length."""
    if not schema:
        return pa.record_batch({"": pa.nulls(length)}).select([])
    absent = {field.type for field in schema if field.name not in columns}
    nulls = {data_type: pa.nulls(length, data_type) for data_type in absent}
    arrays = [columns[f.name] if f.name in columns else nulls[f.type] for f in schema]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def conform(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """The batch in a schema that its own has been merged into."""
    held = set(batch.schema.names)
    columns = {f.name: convert(batch[f.name], f.type) for f in schema if f.name in held}
    return batch_of(schema, columns, batch.num_rows)


def _as_list(values: pa.Array, target: pa.DataType) -> pa.Array:
    if not pa.types.is_list(values.type):
        values = _lists(values.is_valid().cast(pa.int32()), values.drop_null(), values.is_null())
    return map_elements(values, lambda elements: convert(elements, target.value_type), deep=False)


def _lists(lengths: pa.Array, elements: pa.Array, is_null: pa.Array) -> pa.Array:
    offsets = pa.concat_arrays([pa.array([0], pa.int32()), pc.cumulative_sum(lengths)])
    return pa.ListArray.from_arrays(offsets, elements, mask=is_null)


def map_elements(
    values: pa.Array, change: Callable[[pa.Array], pa.Array], *, deep: bool = True
) -> pa.Array:
    """Apply a change to plain values, or to the elements of arrays (and of arrays in those)."""
    if not pa.types.is_list(values.type):
        return change(values)
    elements = map_elements(values.flatten(), change) if deep else change(values.flatten())
    return _lists(pc.list_value_length(values).fill_null(0), elements, values.is_null())


def has_large_integers(values: pa.Array) -> bool:
    if pa.types.is_list(values.type):
        return has_large_integers(values.flatten())
    if pa.types.is_struct(values.type):
        return any(map(has_large_integers, values.flatten()))
    if not pa.types.is_int64(values.type):
        return False
    return any(abs(end or 0) > LARGEST_EXACT_DOUBLE for end in pc.min_max(values).as_py().values())


def plain(values: pa.Array) -> pa.Array:
    """The same values in the one Arrow layout that opsql uses for their type."""
    data_type = values.type
    if pa.types.is_dictionary(data_type):
        return plain(values.dictionary_decode())
    if isinstance(data_type, pa.BaseExtensionType):
        return plain(values.storage)
    if pa.types.is_struct(data_type) and data_type.num_fields:
        members = [plain(member) for member in values.flatten()]
        fields = [f.with_type(m.type) for f, m in zip(data_type, members, strict=True)]
        return pa.StructArray.from_arrays(members, fields=fields, mask=values.is_null())
    if hasattr(data_type, "value_type") and not pa.types.is_map(data_type):
        return map_elements(values.cast(pa.list_(data_type.value_type)), plain, deep=False)
    if pa.types.is_fixed_size_binary(data_type):
        return values.cast(pa.binary())
    if pa.types.is_uint64(data_type) and (pc.max(values).as_py() or 0) >= 2**63:
        return values.cast(pa.string())
    return values.cast(_PLAIN_TYPES[data_type]) if data_type in _PLAIN_TYPES else values


def check_sound(rows: pa.RecordBatch | pa.Table) -> None:
    """Arrow's readers trust their input. This raises ValueError for bad offsets, text or names."""
    rows.validate(full=True)
    pending = list(rows.schema)
    while pending:
        field = pending.pop()
        field.name.encode()
        pending += map(field.type.field, range(field.type.num_fields))


def as_text(values: pa.Array) -> pa.Array:
    """Each value as text, the same whether or not it passed through a wider type before."""
    if pa.types.is_nested(values.type) or pa.types.is_interval(values.type):
        return pa.array(map(_as_json, values.to_pylist()), pa.string(), size=len(values))
    if pa.types.is_timestamp(values.type):
        text = values.cast(pa.timestamp("ns")).cast(pa.string())
        return pc.replace_substring_regex(text, r"^(\S+) ([\d:]+)(?:\.0+|(\.\d*?)0*)$", r"\1T\2\3Z")
    if pa.types.is_floating(values.type):
        values = convert(values, pa.float64())
        whole = pc.and_(
            pc.equal(pc.floor(values), values),
            pc.less_equal(pc.abs(values), float(LARGEST_EXACT_DOUBLE)),
        )
        integers = pc.if_else(whole, values, None).cast(pa.int64())
        return pc.coalesce(integers.cast(pa.string()), values.cast(pa.string()))
    if pa.types.is_duration(values.type):
        return pc.binary_join_element_wise(values.cast(pa.string()), values.type.unit, " ")
    try:
        return values.cast(pa.string())
    except pa.ArrowInvalid:
        # Bytes that are not UTF-8 are kept as escapes, as in files.
        decoded = (
            v if v is None else v.decode(errors="backslashreplace") for v in values.to_pylist()
        )
        return pa.array(decoded, pa.string(), size=len(values))


def _as_json(value: Any) -> bytes | None:
    return None if value is None else orjson.dumps(without_absent_members(value), default=str)


def without_absent_members(value: Any) -> Any:
    """Arrow gives each object every member that any has. This takes the nulls out again."""
    if isinstance(value, dict):
        return {k: without_absent_members(v) for k, v in value.items() if v is not None}
    if isinstance(value, list):
        return list(map(without_absent_members, value))
    return value


def string_buffers(values: pa.Array) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
    """The bytes of a string array, without a copy, and where in them each value starts."""
    _, offsets, data = values.buffers()
    starts = np.frombuffer(offsets, np.int32, len(values) + 1, 4 * values.offset)
    text = np.frombuffer(data or b"", np.uint8)[starts[0] : starts[-1]]
    text.setflags(write=False)
    return text, starts - starts[0]
