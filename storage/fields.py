"""What the store remembers of a field beside its Arrow type, and how that follows the data."""

from typing import Any

import orjson
import pyarrow as pa

from opsql.schema import POSITION, TIME, TIME_TYPE, Field, Kind, TableSchema
from opsql.types import widen

# Keys of a stored field's Arrow metadata.
KIND = b"kind"
PATH = b"path"
DECLARED = b"declared"
LARGE_INTEGERS = b"large_integers"


def notes_of(field: pa.Field) -> dict[bytes, bytes]:
    return dict(field.metadata or {})


def merge_fields(known: pa.Field, arriving: pa.Field) -> pa.Field:
    notes = notes_of(known) | notes_of(arriving)
    merged = widen(known.type, arriving.type, large_integers=LARGE_INTEGERS in notes)
    if pa.types.is_string(merged):
        was_typed = {known.type, arriving.type} - {pa.string(), pa.null()}
        if was_typed and KIND not in notes:
            notes[KIND] = Kind.DRIFTED.encode()
    return pa.field(known.name, merged, metadata=notes or None)


def merge_schemas(known: pa.Schema, arriving: pa.Schema) -> pa.Schema:
    """A table's schema after one more batch: `known` itself if the batch brings nothing new."""
    changed = {}
    for field in arriving:
        index = known.get_field_index(field.name)
        if index < 0:
            changed[field.name] = field
        elif not (old := known.field(index)).equals(field, check_metadata=True):
            merged = merge_fields(old, field)
            if not merged.equals(old, check_metadata=True):
                changed[field.name] = merged
    if not changed:
        return known
    return pa.schema(({field.name: field for field in known} | changed).values(), known.metadata)


def declared_types(stored: pa.Schema) -> dict[str, str]:
    """The types that earlier writes declared, which go on applying to later ones."""
    notes = ((field.name, notes_of(field)) for field in stored)
    return {name: note[DECLARED].decode() for name, note in notes if DECLARED in note}


def describe(stored: pa.Schema) -> TableSchema:
    """The table as queries see it."""
    fields = [_describe(field) for field in stored if field.name not in (TIME, POSITION)]
    hidden = [Field(TIME, TIME_TYPE, hidden=True), Field(POSITION, pa.int64(), hidden=True)]
    return TableSchema((*fields, *hidden), time_field=TIME)


def _describe(field: pa.Field) -> Field:
    notes = notes_of(field)
    kind = Kind(notes.get(KIND, Kind.UNDECLARED.encode()).decode())
    path = tuple(orjson.loads(notes.get(PATH, b"[]")))
    return Field(field.name, _without_null_types(field.type), kind, path)


def _without_null_types(data_type: pa.DataType) -> Any:
    """A field that has only ever been null reads as text."""
    if pa.types.is_list(data_type):
        return pa.list_(_without_null_types(data_type.value_type))
    if pa.types.is_struct(data_type):
        return pa.struct({member.name: _without_null_types(member.type) for member in data_type})
    return pa.string() if pa.types.is_null(data_type) else data_type
