"""Loki's push requests as events: the line is `message`, and each label is a field."""

import codecs
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import orjson
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.message import DecodeError

from opsql.errors import DataError
from opsql.interfaces.server.ingest.events import add_fields

Event = dict[str, Any]

# Text is read as bytes, since protobuf would refuse a whole request for one stray byte.
_SCHEMA = """name: "loki.proto" syntax: "proto3"
message_type { name: "Push"
  field { name: "streams" number: 1 label: LABEL_REPEATED type_name: "Stream" } }
message_type { name: "Stream"
  field { name: "labels" number: 1 type: TYPE_BYTES }
  field { name: "entries" number: 2 label: LABEL_REPEATED type_name: "Entry" } }
message_type { name: "Entry"
  field { name: "time" number: 1 type_name: "Time" }
  field { name: "line" number: 2 type: TYPE_BYTES }
  field { name: "metadata" number: 3 label: LABEL_REPEATED type_name: "Pair" } }
message_type { name: "Time"
  field { name: "seconds" number: 1 type: TYPE_INT64 }
  field { name: "nanos" number: 2 type: TYPE_INT32 } }
message_type { name: "Pair"
  field { name: "name" number: 1 type: TYPE_BYTES }
  field { name: "value" number: 2 type: TYPE_BYTES } }"""
_POOL = descriptor_pool.DescriptorPool()
_POOL.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))
Push: Any = message_factory.GetMessageClass(_POOL.FindMessageTypeByName("Push"))

_STRING = r'"(?:[^"\\]|\\.)*+"'
_LABEL = re.compile(rf'\s*([^\s=,"]++|{_STRING})\s*=\s*({_STRING})\s*,?', re.DOTALL)
_ESCAPE = re.compile(
    r"""\\(?:[abfnrtv"'\\]|x[\da-fA-F]{2}|u[\da-fA-F]{4}|U00(?:0[\da-fA-F]|10)[\da-fA-F]{4})"""
)


def from_protobuf(body: bytes, tenant: str | None) -> Iterator[Event]:
    try:
        push = Push.FromString(body)
    except DecodeError:
        raise DataError("the body is not a push request of Loki's") from None
    for stream in push.streams:
        entries = (
            (
                entry.time.seconds * 10**9 + entry.time.nanos,
                _text(entry.line),
                {_text(pair.name): _text(pair.value) for pair in entry.metadata},
            )
            for entry in stream.entries
        )
        yield from _events(_labels(_text(stream.labels)), entries, tenant)


def from_json(body: bytes, tenant: str | None) -> Iterator[Event]:
    try:
        for stream in orjson.loads(body)["streams"]:
            entries = ((int(at), line, dict(*more)) for at, line, *more in stream["values"])
            yield from _events(dict(stream.get("stream") or {}), entries, tenant)
    except ValueError, TypeError, KeyError, AttributeError:
        shape = '{"streams": [{"stream": {...}, "values": [["<nanoseconds>", "<line>"]]}]}'
        raise DataError(f"a push request looks like {shape}") from None


def _events(
    labels: Event, entries: Iterable[tuple[int, str, Mapping[str, Any]]], tenant: str | None
) -> Iterator[Event]:
    shared = add_fields({"tenant": tenant} if tenant else {}, labels, "label")
    for nanoseconds, line, metadata in entries:
        event = add_fields({"__time_nano__": nanoseconds or None, "message": line}, shared, "label")
        yield add_fields(event, metadata, "metadata") if metadata else event


def _text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")


def _labels(text: str) -> Event:
    """From `{job="api", host="web-1"}`, with Go's escapes."""
    inner, labels, start = text.strip().removeprefix("{").removesuffix("}").strip(), {}, 0
    while start < len(inner):
        if not (found := _LABEL.match(inner, start)):
            raise DataError('a stream\'s labels look like {job="api", host="web-1"}')
        labels[_unquoted(found[1])], start = _unquoted(found[2]), found.end()
    return labels


def _unquoted(text: str) -> str:
    bare = text[1:-1] if text[0] == '"' else text
    return _ESCAPE.sub(lambda escape: codecs.decode(escape[0], "unicode_escape"), bare)
