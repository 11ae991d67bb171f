"""Replacing parts by new segments in one step: how sealing, merging and deleting all work."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Self

import pyarrow as pa

from opsql.errors import OperationalError
from opsql.storage import tiers
from opsql.storage.entries import TableState
from opsql.storage.ledgers.bookie import FAILURES
from opsql.storage.manifest import Manifest, Part, State
from opsql.storage.open_ledgers import add_draft
from opsql.storage.segments import MAX_SEGMENT_ROWS, write_segment
from opsql.storage.table import Table


class OvertakenError(OperationalError):
    """The table was dropped, or another process replaced the same parts."""


class Rewrite:
    """Drafts that were not published get their tombstones on the way out."""

    def __init__(self, table: Table, table_id: str) -> None:
        self._table = table
        self._table_id = table_id
        self._sources: list[Part] = []
        self._drafts: list[Part] = []
        self._segments: list[Part] = []

    def replace(self, sources: Sequence[Part], batches: Iterable[pa.RecordBatch]) -> None:
        """Write the rows that will stand in for some neighbours in one partition."""
        self._sources += sources
        first = min(source.first_arrival_ns for source in sources)
        last = max(source.last_arrival_ns for source in sources)
        self.add(sources[0].partition, (first, last), batches)

    def add(
        self, partition: int, arrivals_ns: tuple[int, int], batches: Iterable[pa.RecordBatch]
    ) -> None:
        settings = self._table.site.settings
        rows = min(settings.segment_rows, MAX_SEGMENT_ROWS)
        # Planning goes by sizes without `_position`, so what it fitted is given room.
        for chunk in _chunks(batches, rows, settings.segment_bytes * 3 // 2):
            self._write(partition, arrivals_ns, chunk)

    def publish(self, checkpoint_of: Callable[[Manifest], TableState]) -> None:
        while True:
            manifest = self._manifest()
            if any(manifest.parts.get(p.number) != p for p in self._sources + self._drafts):
                raise OvertakenError(f"table '{manifest.name}' changed meanwhile")
            parts = self._segments + manifest.tombstones(self._sources)
            if self._table.manifests.swap(manifest, parts, checkpoint=checkpoint_of(manifest)):
                return

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        with suppress(OperationalError):
            while kind:
                # Asked of the metadata, because a swap that failed may still have landed.
                manifest = self._manifest()
                left = [part for part in manifest.in_state(State.DRAFT) if part in self._drafts]
                if not left or self._table.manifests.swap(manifest, manifest.tombstones(left)):
                    break
        with suppress(*FAILURES):
            for draft in self._drafts if kind else ():
                tiers.remove_if_unnamed(self._table, self._table_id, draft)

    def _write(
        self, partition: int, arrivals_ns: tuple[int, int], batches: list[pa.RecordBatch]
    ) -> None:
        site, draft = self._table.site, None
        while draft is None:
            draft = add_draft(self._table, self._manifest(), partition, ledger=False)
        self._drafts.append(draft)
        stem = site.stem(self._table_id, draft)
        if site.is_shared:
            site.disk.make_folder(stem.parent)
        summary = write_segment(stem, batches)
        site.disk.sync(stem.parent)
        part = replace(
            draft,
            state=State.SEALED,
            summary=asdict(summary),
            rows=summary.rows,
            first_position=summary.first_position,
            last_position=summary.last_position,
            decoded_bytes=summary.decoded_bytes,
            stored_bytes=summary.stored_bytes,
            first_arrival_ns=arrivals_ns[0],
            last_arrival_ns=arrivals_ns[1],
        )
        verify_segment(self._table, self._table_id, part)
        self._segments.append(tiers.upload(site, self._table_id, part) if site.is_shared else part)

    def _manifest(self) -> Manifest:
        manifest = self._table.manifest_of(self._table_id)
        if manifest is None:
            raise OvertakenError(f"table '{self._table.name}' was dropped")
        return manifest


def verify_segment(table: Table, table_id: str, part: Part) -> None:
    segment = table.site.segment(table_id, part)
    try:
        segment.verify()
    finally:
        segment.close()


def _chunks(
    batches: Iterable[pa.RecordBatch], max_rows: int, max_bytes: int
) -> Iterator[list[pa.RecordBatch]]:
    chunk: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in filter(len, batches):
        row_bytes = max(1, batch.nbytes // batch.num_rows)
        while batch.num_rows:
            room = max(1, min(max_rows - rows, (max_bytes - size) // row_bytes))
            chunk.append(batch.slice(0, room))
            batch = batch.slice(chunk[-1].num_rows)
            rows, size = rows + chunk[-1].num_rows, size + chunk[-1].num_rows * row_bytes
            if rows >= max_rows or size + row_bytes > max_bytes:
                yield chunk
                chunk, rows, size = [], 0, 0
    if chunk:
        yield chunk
