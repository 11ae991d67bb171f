"""What a table puts in a ledger entry, and the state that its entries add up to."""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import orjson
import pyarrow as pa

from opsql.errors import IntegrityError

_REMEMBERED_POSITIONS = 5
_COMPRESSED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
_ONE_THREAD = pa.ipc.IpcReadOptions(
    use_threads=False, ensure_alignment=pa.ipc.Alignment.DataTypeSpecific
)
# A smaller batch fits one block of the journal as it is.
_COMPRESS_FROM_ROWS = 8
# Larger ones come from a load, whose ledgers are sealed within seconds and not worth the time,
# unless they go to several bookies.
_COMPRESS_UP_TO_BYTES = 2**19


class Producer(NamedTuple):
    """Names one append, so that it is stored once however often it is sent."""

    name: str
    epoch: int
    """Raised by a new instance of the producer, which shuts out the old one."""
    sequence: int
    """From 0 in each epoch, without gaps."""


class _Produced(NamedTuple):
    epoch: int
    sequence: int
    positions: list[int]
    """Of its latest appends, ending with `sequence`."""


@dataclass(frozen=True)
class Head:
    """All that commits with an entry's rows."""

    serial: int
    """Counts the table's entries across its partitions, from 1."""
    position: int
    rows: int
    decoded_bytes: int
    arrival_ns: int
    offsets: Mapping[str, bytes]
    producer: Producer | None
    schema: pa.Schema | None
    """The table's schema, where this entry changes it."""

    def encode(self) -> bytes:
        return orjson.dumps(vars(self), default=_to_json)

    @staticmethod
    def decode(data: bytes) -> Head:
        fields = _from_json(data)
        producer = fields.pop("producer")
        return Head(**fields, producer=producer and Producer(*producer))


@dataclass(frozen=True)
class TableState:
    """A table after its first `serial` entries. It outlives their rows."""

    schema: pa.Schema
    serial: int = 0
    next_position: int = 0
    offsets: Mapping[str, bytes] = field(default_factory=dict)
    producers: Mapping[str, _Produced] = field(default_factory=dict)

    def encode(self) -> bytes:
        return orjson.dumps(vars(self), default=_to_json)

    @staticmethod
    def decode(data: bytes) -> TableState:
        fields = _from_json(data)
        producers = {name: _Produced(*seen) for name, seen in fields.pop("producers").items()}
        return TableState(**fields, producers=producers)

    def after(self, heads: Iterable[Head]) -> TableState:
        """Apply the entries that follow on, in any order given, up to the first gap."""
        by_serial = {head.serial: head for head in heads}
        serial, schema = self.serial, self.schema
        if serial + 1 not in by_serial:
            return self
        offsets, producers = dict(self.offsets), dict(self.producers)
        while head := by_serial.get(serial + 1):
            serial, next_position = head.serial, head.position + head.rows
            schema = schema if head.schema is None else head.schema
            offsets.update(head.offsets)
            if head.producer:
                name, epoch, sequence = head.producer
                earlier = producers[name].positions if sequence else []
                positions = [*earlier, head.position][-_REMEMBERED_POSITIONS:]
                producers[name] = _Produced(epoch, sequence, positions)
        offsets = {key: offset for key, offset in offsets.items() if offset}
        return TableState(schema, serial, next_position, offsets, producers)

    def sharing_schema_with(self, other: TableState) -> TableState:
        """Callers cache by the identity of a schema, so an equal one is not swapped in."""
        same = self.schema.equals(other.schema, check_metadata=True)
        return replace(self, schema=other.schema) if same else self

    def is_repeat(self, producer: Producer) -> bool:
        """Whether the append is already stored. One that is out of order is refused."""
        name, epoch, sequence = producer
        seen = self.producers.get(name)
        if seen and epoch < seen.epoch:
            raise IntegrityError(f"producer {name!r} has moved from epoch {epoch} to {seen.epoch}")
        due = seen.sequence + 1 if seen and epoch == seen.epoch else 0
        if not 0 <= sequence <= due:
            raise IntegrityError(f"producer {name!r} sent sequence {sequence}, but {due} is next")
        return sequence < due

    def position_of(self, producer: Producer) -> int | None:
        seen = self.producers[producer.name]
        age = seen.sequence - producer.sequence
        return seen.positions[-1 - age] if age < len(seen.positions) else None


def encode_rows(batch: pa.RecordBatch, *, travels: bool = False) -> memoryview:
    sink = pa.BufferOutputStream()
    is_worth_it = batch.num_rows >= _COMPRESS_FROM_ROWS and (
        travels or batch.nbytes <= _COMPRESS_UP_TO_BYTES
    )
    options = _COMPRESSED if is_worth_it else None
    with pa.ipc.new_stream(sink, batch.schema, options=options) as writer:
        writer.write_batch(batch)
    return memoryview(sink.getvalue())


def decode_rows(body: bytes | memoryview) -> pa.RecordBatch:
    return pa.ipc.open_stream(pa.py_buffer(body), options=_ONE_THREAD).read_next_batch()


def _to_json(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(value)
    return b64encode(value.serialize() if isinstance(value, pa.Schema) else value).decode()


def _from_json(data: bytes) -> dict[str, Any]:
    fields: dict[str, Any] = orjson.loads(data)
    fields["offsets"] = {key: b64decode(offset) for key, offset in fields["offsets"].items()}
    if fields["schema"]:
        fields["schema"] = pa.ipc.read_schema(pa.py_buffer(b64decode(fields["schema"])))
    return fields
