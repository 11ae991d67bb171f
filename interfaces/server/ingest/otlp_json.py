"""OTLP's JSON as the arguments of its protobuf messages.

Protobuf's own reader takes several times as long, and would read the hex of an id as Base64.
"""

from base64 import urlsafe_b64decode
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from google.protobuf.descriptor import FieldDescriptor

_HEX_FIELDS = ("trace_id", "span_id")


def fields_of(document: dict[str, Any], descriptor: Any) -> dict[str, Any]:
    """Nulls and unknown members are passed over, as the protocol asks."""
    readers, fields = _readers(descriptor), {}
    for key, value in document.items():
        if key in readers and value is not None:
            name, read = readers[key]
            fields[name] = read(value) if read else value
    return fields


@cache
def _readers(descriptor: Any) -> dict[str, tuple[str, Callable[[Any], Any] | None]]:
    readers = {}
    for field in descriptor.fields:
        read = _reader(field)
        if read and field.is_repeated:
            read = partial(_each, read)
        readers[field.name] = readers[field.json_name] = field.name, read
    return readers


def _each(read: Callable[[Any], Any], values: list[Any]) -> list[Any]:
    return list(map(read, values))


def _reader(field: Any) -> Callable[[Any], Any] | None:
    """Any number may be written as a string."""
    if field.message_type:
        descriptor = field.message_type
        return lambda document: fields_of(document, descriptor)
    if field.type == FieldDescriptor.TYPE_BYTES:
        is_hex = field.name in _HEX_FIELDS
        return bytes.fromhex if is_hex else lambda text: urlsafe_b64decode(text + "==")
    if field.type == FieldDescriptor.TYPE_DOUBLE:
        return float
    is_plain = field.enum_type or field.type in (field.TYPE_STRING, field.TYPE_BOOL)
    return None if is_plain else _integer


def _integer(value: Any) -> int:
    if (whole := int(value)) != value and isinstance(value, float):
        raise ValueError(f"{value} is not an integer")
    return whole
