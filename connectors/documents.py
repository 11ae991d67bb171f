"""Stored events as JSON objects, shaped as they arrived."""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterable, Sequence

import orjson
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from opsql.schema import TIME
from opsql.storage.fields import describe
from opsql.strings import glued, run_together
from opsql.types import as_text

Member = tuple[tuple[str, ...], pa.Array]
"""A field's path through nested objects, and its values."""


def members_of(events: pa.RecordBatch, time_field: str | None = "@timestamp") -> list[Member]:
    """An event that lacks `time_field` gets its `_time` there."""
    paths = {f.name: f.path or (f.name,) for f in describe(events.schema).fields if not f.hidden}
    columns = {name: events[name] for name in paths}
    if time_field and (own := columns.get(time_field, pa.nulls(len(events)))).null_count:
        columns[time_field] = pc.coalesce(as_text(own), as_text(events[TIME]))
    return [(paths.get(name, (name,)), values) for name, values in columns.items()]


def as_documents(members: Iterable[Member], rows: int) -> pa.Array:
    """One line of JSON for each row, without the members that are null in it."""
    return _objects(members, rows).fill_null("{}")


def as_lines(documents: pa.Array) -> bytes:
    return bytes(run_together(documents, "\n")) + b"\n"


def _objects(members: Iterable[Member], rows: int) -> pa.Array:
    named: list[tuple[str, pa.Array]] = []
    inner: dict[str, list[Member]] = defaultdict(list)
    for path, values in members:
        if len(path) > 1:
            inner[path[0]].append((path[1:], values))
        elif values.null_count < rows:
            named.append((path[0], _as_json(values)))
    named += [(name, _objects(members, rows)) for name, members in inner.items()]
    pieces = (glued(f",{orjson.dumps(name).decode()}:", json) for name, json in named)
    text = glued(pa.repeat("", rows), *(piece.fill_null("") for piece in pieces))
    objects = glued(pc.binary_replace_slice(text, 0, 1, "{"), "}")
    return pc.if_else(pc.equal(text, ""), None, objects)


def _as_json(values: pa.Array) -> pa.Array:
    kind = values.type
    if pa.types.is_binary(kind):
        encoded: Sequence[bytes | None] = [v and b64encode(v) for v in values.to_pylist()]
        values = pa.array(encoded, pa.string())
    text = as_text(values)
    if pa.types.is_floating(kind):
        # With its point, so that a store which guesses types does not take it for an integer.
        text = pc.replace_substring_regex(text, r"^-?\d+$", r"\0.0")
        return pc.if_else(pc.is_finite(values), text, glued('"', text, '"'))
    bare = (pa.types.is_integer, pa.types.is_decimal, pa.types.is_boolean, pa.types.is_nested)
    if any(test(kind) for test in bare):
        return text
    objects = pl.Series("v", text).to_frame().to_struct().struct.json_encode()
    quoted = objects.str.strip_prefix('{"v":').str.strip_suffix("}").to_arrow().cast(pa.string())
    return pc.if_else(values.is_valid(), quoted, None)
