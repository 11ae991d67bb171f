"""Rare fields share one column of names and values, so that a segment may have thousands."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from opsql.schema import POSITION, TIME
from opsql.storage.events import SPARSE
from opsql.storage.fields import merge_schemas
from opsql.types import as_text, convert

MAX_DENSE_FIELDS = 256

# A column costs a few bytes for each row that lacks it, so only a small table can afford rare ones.
_ALWAYS_DENSE_FIELDS = 32
_RAREST_DENSE_SHARE = 1 / 64

_FIELDS = b"fields"
_ENTRY = pa.struct({"name": pa.string(), "value": pa.string()})


def packed_fields(schema: pa.Schema) -> pa.Schema:
    if SPARSE not in schema.names:
        return pa.schema([])
    return pa.ipc.read_schema(
        pa.py_buffer(bytes.fromhex(schema.field(SPARSE).metadata[_FIELDS].decode()))
    )


def entries_of(packed: pa.Array) -> tuple[pa.Array, pa.Array, pa.Array]:
    """The row, name and text of each value in a packed column."""
    names, texts = packed.flatten().flatten()
    return pc.list_parent_indices(packed), names, texts


def unpack(packed: pa.Array, field: pa.Field) -> pa.Array:
    rows, names, texts = entries_of(packed)
    wanted = pc.equal(names, field.name)
    values = texts.filter(wanted).cast(field.type)
    return pc.scatter(values, rows.filter(wanted), max_index=len(packed) - 1)


def unpack_sparse(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Give a column to each packed field that the batch holds. Meant for small batches."""
    if SPARSE not in batch.schema.names:
        return batch
    packed, fields = batch[SPARSE], packed_fields(batch.schema)
    held = [fields.field(name) for name in entries_of(packed)[1].unique().to_pylist()]
    dense = batch.drop_columns([SPARSE])
    columns = dense.columns + [unpack(packed, field) for field in held]
    return pa.RecordBatch.from_arrays(columns, schema=pa.schema([*dense.schema, *held]))


def unify(batches: Sequence[pa.RecordBatch]) -> pa.Table:
    """One table for batches whose fields and types may differ."""
    fields = _merged(batches)
    rare = _rare_fields(batches, fields)
    dense = [field for field in fields if field.name not in rare]
    if rare:
        serialized = pa.schema(f for f in fields if f.name in rare).serialize().hex()
        dense.append(pa.field(SPARSE, pa.list_(_ENTRY), metadata={_FIELDS: serialized}))
    schema = pa.schema(dense)
    return pa.Table.from_batches([_conformed(b, schema, rare) for b in batches], schema)


def _merged(batches: Iterable[pa.RecordBatch]) -> pa.Schema:
    fields: dict[str, pa.Field] = {}
    previous = None
    for batch in batches:
        if previous is None or not previous.equals(batch.schema, check_metadata=True):
            previous = batch.schema
            arriving = [f for f in (*previous, *packed_fields(previous)) if f.name != SPARSE]
            known = pa.schema(fields[field.name] for field in arriving if field.name in fields)
            fields |= {field.name: field for field in merge_schemas(known, pa.schema(arriving))}
    return pa.schema(field for field in fields.values() if not pa.types.is_null(field.type))


def _rare_fields(batches: Sequence[pa.RecordBatch], fields: pa.Schema) -> set[str]:
    if len(fields) <= _ALWAYS_DENSE_FIELDS:
        return set()
    filled: Counter[str] = Counter()
    for batch in batches:
        for name, values in zip(batch.schema.names, batch.columns, strict=True):
            if name == SPARSE:
                names, counts = entries_of(values)[1].value_counts().flatten()
                filled.update(dict(zip(names.to_pylist(), counts.to_pylist(), strict=True)))
            else:
                filled[name] += len(values) - values.null_count
    enough = _RAREST_DENSE_SHARE * sum(batch.num_rows for batch in batches)
    ranked = enumerate(filled.most_common(MAX_DENSE_FIELDS))
    dense = {name for rank, (name, n) in ranked if rank < _ALWAYS_DENSE_FIELDS or n >= enough}
    return {f.name for f in fields if _survives_text(f.type)} - dense - {TIME, POSITION}


def _survives_text(data_type: pa.DataType) -> bool:
    tests = (pa.types.is_string, pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)
    return any(test(data_type) for test in tests)


def _conformed(batch: pa.RecordBatch, schema: pa.Schema, rare: Collection[str]) -> pa.RecordBatch:
    if batch.schema.equals(schema) and not rare:
        return batch
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    packed = columns.pop(SPARSE, None)
    for field in packed_fields(batch.schema):
        if field.name not in rare:
            columns[field.name] = unpack(packed, field)
    if rare:
        columns[SPARSE] = _packed(batch.num_rows, columns, packed, rare)
    absent = pa.nulls(batch.num_rows)
    arrays = [convert(columns.get(field.name, absent), field.type) for field in schema]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def _packed(
    length: int, columns: dict[str, pa.Array], packed: pa.Array | None, rare: Collection[str]
) -> pa.Array:
    pieces = [entries_of(pa.array([], pa.list_(_ENTRY)))]
    if packed is not None:
        entries = entries_of(packed)
        still_rare = pc.is_in(entries[1], pa.array(rare))
        rows, names, texts = (part.filter(still_rare) for part in entries)
        pieces.append((rows, names, texts))
    for name, values in columns.items():
        if name in rare and values.null_count < length:
            rows = pc.indices_nonzero(values.is_valid()).view(pa.int64())
            pieces.append((rows, pa.repeat(name, len(rows)), as_text(values.take(rows))))
    rows, names, texts = map(pa.concat_arrays, zip(*pieces, strict=True))
    entries = pa.StructArray.from_arrays([names, texts], fields=list(_ENTRY))
    ends = np.bincount(rows.to_numpy() + 1, minlength=length + 1).cumsum()
    return pa.ListArray.from_arrays(ends.astype(np.int32), entries.take(pc.sort_indices(rows)))
