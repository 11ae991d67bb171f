"""A table's records in the metadata. They change together, by a swap on the table's own key."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Any

import orjson

from opsql.errors import CorruptionError
from opsql.storage.entries import TableState
from opsql.storage.ledgers.bookie import NO_ENTRY
from opsql.storage.ledgers.bookies import Bookies
from opsql.storage.ledgers.placement import Placement
from opsql.storage.metadata import ABSENT, Metadata, in_steps

TABLE_PREFIX = "table/"
DROPPED_PREFIX = "dropped/"
GONE_PREFIX = "gone/"
"""A dropped table's lasting tombstone, for a bookie that was away."""
_CHECKPOINT = "checkpoint"


class State(StrEnum):
    DRAFT = "draft"
    """Named before its files exist, so that nothing on disk is ever a guess."""
    OPEN = "open"
    IN_RECOVERY = "in_recovery"
    CLOSED = "closed"
    SEALED = "sealed"
    DELETED = "deleted"
    """The tombstone that allows its files to be removed."""


@dataclass(frozen=True)
class Part:
    """A ledger or a segment. The totals of a ledger are set when it closes."""

    number: int
    """The generation that named it."""
    partition: int
    state: State
    owner: str
    """The lock that its writer holds while alive."""
    first_arrival_ns: int
    last_arrival_ns: int = 0
    rows: int = 0
    first_position: int = 0
    last_position: int = 0
    decoded_bytes: int = 0
    stored_bytes: int = 0
    placement: Placement | None = None
    """Only a ledger has one."""
    last_entry: int = NO_ENTRY
    summary: Mapping[str, Any] | None = None
    """Only a segment has one."""
    deleted_in: int = 0
    is_remote: bool = False
    """A segment that is in the bucket, so that any local files are only copies."""

    @property
    def is_unclosed(self) -> bool:
        return self.state in (State.OPEN, State.IN_RECOVERY)

    @staticmethod
    def decode(data: bytes) -> Part:
        fields = orjson.loads(data)
        placement = fields["placement"] and Placement(**fields["placement"])
        return Part(**fields | {"state": State(fields["state"]), "placement": placement})


@dataclass(frozen=True)
class Manifest:
    name: str
    id: str
    checkpoint: TableState
    """Covers at least every closed ledger."""
    version: int = ABSENT
    generation: int = 0
    epoch: int = 0
    """Names the lock under which writers take turns. Raised to leave a stuck holder behind."""
    partitions: int = 1
    recovered: Mapping[str, int] = field(default_factory=dict)
    """Where the latest fenced ledgers ended, which their writers may yet need to know."""
    parts: Mapping[int, Part] = field(default_factory=dict)

    @cached_property
    def unclosed(self) -> list[Part]:
        return [part for part in self.parts.values() if part.is_unclosed]

    @cached_property
    def finished(self) -> list[Part]:
        """The closed ledgers and the segments, oldest first."""
        parts = self.in_state(State.CLOSED, State.SEALED)
        return sorted(parts, key=lambda part: part.first_position)

    def in_state(self, *states: State) -> list[Part]:
        return [part for part in self.parts.values() if part.state in states]

    def tombstones(self, parts: Iterable[Part]) -> list[Part]:
        return [replace(p, state=State.DELETED, deleted_in=self.generation + 1) for p in parts]


def data_prefix(table_id: str) -> str:
    return f"data/{table_id}/"


def group_prefix(table_id: str) -> str:
    return f"group/{table_id}/"


def parts_left(metadata: Metadata, table_id: str) -> list[Part]:
    """Of a dropped table."""
    records = metadata.scan(data_prefix(table_id))
    return [Part.decode(r.value) for key, r in records.items() if not key.endswith(_CHECKPOINT)]


def forget_table(metadata: Metadata, table_id: str) -> None:
    for prefix in (data_prefix(table_id), group_prefix(table_id)):
        in_steps(metadata, dict.fromkeys(metadata.scan(prefix)))


class ManifestStore:
    """Reads and swaps one table's manifest, parsing only the records that changed."""

    def __init__(self, metadata: Metadata, bookies: Bookies, name: str) -> None:
        self._metadata = metadata
        self._bookies = bookies
        self._name = name
        self._key = TABLE_PREFIX + name
        self._parsed: dict[tuple[str, int], Any] = {}

    def is_current(self, manifest: Manifest) -> bool:
        return self._metadata.version(self._key) == manifest.version

    def load(self) -> Manifest | None:
        while table := self._metadata.get(self._key):
            fields = orjson.loads(table.value)
            prefix = data_prefix(fields["id"])
            records = self._metadata.scan(prefix)
            if self._metadata.version(self._key) != table.version:
                continue
            if len(records) != fields.pop("records"):
                raise CorruptionError(f"the metadata of table '{self._name}' has lost records")
            known = self._parsed
            parsed: dict[tuple[str, int], Any] = {}
            for key, (version, value) in records.items():
                decode = TableState.decode if key == prefix + _CHECKPOINT else Part.decode
                parsed[key, version] = known.get((key, version)) or decode(value)
            self._parsed = parsed
            checkpoint = parsed[prefix + _CHECKPOINT, records[prefix + _CHECKPOINT].version]
            parts = {p.number: p for p in parsed.values() if isinstance(p, Part)}
            return Manifest(
                self._name, checkpoint=checkpoint, version=table.version, parts=parts, **fields
            )
        return None

    def swap(
        self, old: Manifest, put: Iterable[Part] = (), forget: Iterable[Part] = (), **fields: Any
    ) -> bool:
        """Store the next generation, unless the table has changed since `old` was read."""
        new = replace(old, generation=old.generation + 1, **fields)
        prefix = data_prefix(old.id)
        written, forgotten = {p.number: p for p in put}, {p.number for p in forget}
        changes: dict[str, bytes | None] = {f"{prefix}{number}": None for number in forgotten}
        changes |= {f"{prefix}{number}": orjson.dumps(part) for number, part in written.items()}
        if old.version == ABSENT or new.checkpoint is not old.checkpoint:
            changes[prefix + _CHECKPOINT] = new.checkpoint.encode()
        kept = ("id", "generation", "epoch", "partitions", "recovered")
        records = len((old.parts.keys() | written.keys()) - forgotten) + 1
        changes[self._key] = orjson.dumps({k: getattr(new, k) for k in kept} | {"records": records})
        if old.version == ABSENT and written:
            # A copied table may have any number of parts. Nothing reads them before its key.
            in_steps(self._metadata, {k: changes.pop(k) for k in list(changes) if k != self._key})
        placed = {node for part in written.values() for node in _newly_named(old, part)}
        expected = {self._key: old.version} | self._bookies.conditions(sorted(placed))
        return self._metadata.swap(expected, changes)

    def drop(self, old: Manifest) -> bool:
        changes = {self._key: None, DROPPED_PREFIX + old.id: b""}
        return self._metadata.swap({self._key: old.version}, changes)


def _newly_named(manifest: Manifest, part: Part) -> set[str]:
    if part.placement is None or part.state is State.DELETED:
        return set()
    known = manifest.parts.get(part.number)
    return set(part.placement.nodes).difference(
        known.placement.nodes if known and known.placement else ()
    )
