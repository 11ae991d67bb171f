"""Writes an Iceberg table over Parquet files that are already in the bucket."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple
from uuid import UUID

import pyarrow as pa
from pyiceberg import manifest
from pyiceberg.io.pyarrow import PyArrowFile, pyarrow_to_schema
from pyiceberg.partitioning import UNPARTITIONED_PARTITION_SPEC
from pyiceberg.table.metadata import new_table_metadata
from pyiceberg.table.name_mapping import MappedField, NameMapping
from pyiceberg.table.refs import MAIN_BRANCH, SnapshotRef, SnapshotRefType
from pyiceberg.table.snapshots import Operation, Snapshot, Summary
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.typedef import Record

from opsql.storage.objects import Objects

# Trino insists on a version and a UUID. The folder is what tells tables apart.
METADATA_FILE = f"00000-{UUID(int=0)}.metadata.json"

_SNAPSHOT = 1


class DataFile(NamedTuple):
    key: str
    rows: int
    size_bytes: int


def write_table(
    objects: Objects,
    folder: str,
    schema: pa.Schema,
    names: Sequence[str],
    files: Sequence[DataFile],
) -> None:
    """The files have no field ids, so `names` says what each column is called in them."""

    def output(name: str) -> PyArrowFile:
        key = f"{folder}/metadata/{name}"
        return PyArrowFile(f"s3://{key}", key, objects.system)

    numbers = iter(range(1, 2**31))
    numbering = NameMapping([_numbered(field, numbers) for field in schema])
    metadata = new_table_metadata(
        pyarrow_to_schema(schema, numbering),
        UNPARTITIONED_PARTITION_SPEC,
        UNSORTED_SORT_ORDER,
        f"s3://{folder}",
        {},
    )
    table_schema = metadata.schema()
    mapping = NameMapping(
        [
            field.model_copy(update={"names": [name]})
            for field, name in zip(table_schema.name_mapping, names, strict=True)
        ]
    )
    with objects.reporting(f"write {folder}"):
        with manifest.write_manifest(
            2, metadata.spec(), table_schema, output("files.avro"), _SNAPSHOT, "deflate"
        ) as entries:
            for file in files:
                entries.add_entry(_entry(file))
        listing = output("snapshot.avro")
        with manifest.write_manifest_list(2, listing, _SNAPSHOT, None, 1, "deflate") as manifests:
            manifests.add_manifests([entries.to_manifest_file()])
    snapshot = Snapshot.model_validate(
        {
            "snapshot_id": _SNAPSHOT,
            "sequence_number": 1,
            "manifest_list": listing.location,
            "summary": Summary(Operation.APPEND),
            "schema_id": table_schema.schema_id,
        }
    )
    main = SnapshotRef.model_validate({"snapshot_id": _SNAPSHOT, "type": SnapshotRefType.BRANCH})
    changes = {
        "snapshots": [snapshot],
        "current_snapshot_id": _SNAPSHOT,
        "last_sequence_number": 1,
        "refs": {MAIN_BRANCH: main},
        # The files are the store's: dropping the table must leave them alone.
        "properties": {
            "schema.name-mapping.default": mapping.model_dump_json(),
            "gc.enabled": "false",
        },
    }
    text = metadata.model_copy(update=changes).model_dump_json()
    objects.put(f"{folder}/metadata/{METADATA_FILE}", text.encode())


def _numbered(field: pa.Field, numbers: Iterator[int]) -> MappedField:
    members = [field.type.field(place) for place in range(field.type.num_fields)]
    if pa.types.is_map(field.type):
        members = [field.type.key_field, field.type.item_field]
    elif pa.types.is_list(field.type):
        members = [field.type.value_field.with_name("element")]
    inner = [_numbered(member, numbers) for member in members]
    return MappedField.model_validate(
        {"field_id": next(numbers), "names": [field.name], "fields": inner}
    )


def _entry(file: DataFile) -> manifest.ManifestEntry:
    data_file = manifest.DataFile.from_args(
        content=manifest.DataFileContent.DATA,
        file_path=f"s3://{file.key}",
        file_format=manifest.FileFormat.PARQUET,
        partition=Record(),
        record_count=file.rows,
        file_size_in_bytes=file.size_bytes,
    )
    return manifest.ManifestEntry.from_args(
        status=manifest.ManifestEntryStatus.ADDED, snapshot_id=_SNAPSHOT, data_file=data_file
    )
