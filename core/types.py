"""What happens when one field meets two types: both widen to one, and no value is lost."""

from typing import Any

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from opsql.schema import TIME_TYPE

LARGEST_EXACT_DOUBLE = 2**53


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


def _as_list(values: pa.Array, target: pa.DataType) -> pa.Array:
    if pa.types.is_list(values.type):
        lengths, elements = pc.list_value_length(values).fill_null(0), values.flatten()
    else:
        lengths, elements = values.is_valid().cast(pa.int32()), values.drop_null()
    offsets = pa.concat_arrays([pa.array([0], pa.int32()), pc.cumulative_sum(lengths)])
    elements = convert(elements, target.value_type)
    return pa.ListArray.from_arrays(offsets, elements, target, mask=values.is_null())


def as_text(values: pa.Array) -> pa.Array:
    """Each value as text, the same whether or not it passed through a wider type before."""
    if pa.types.is_nested(values.type):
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
    return values.cast(pa.string())


def _as_json(value: Any) -> bytes | None:
    return None if value is None else orjson.dumps(without_absent_members(value), default=str)


def without_absent_members(value: Any) -> Any:
    """Arrow gives each object every member that any has. This takes the nulls out again."""
    if isinstance(value, dict):
        return {k: without_absent_members(v) for k, v in value.items() if v is not None}
    if isinstance(value, list):
        return list(map(without_absent_members, value))
    return value
