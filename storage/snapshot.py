"""A table at one moment, whose files stay in place while it is open."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from opsql.storage.entries import Head, TableState
from opsql.storage.ledgers.bookie import Progress
from opsql.storage.manifest import Manifest, Part
from opsql.storage.segments import Segment
from opsql.storage.unsealed import LedgerReader, RowCache


@dataclass(frozen=True)
class View:
    manifest: Manifest
    state: TableState
    segments: Mapping[int, Segment]
    readers: Mapping[int, LedgerReader]
    entries: Mapping[int, int]
    """How many entries of each ledger belong to `state`."""
    progress: Mapping[int, Progress]
    """Of each unclosed ledger."""
    early: Sequence[Head]
    """Confirmed entries that wait for an earlier one in another partition."""

    def heads(self, ledger: Part) -> list[Head]:
        return self.readers[ledger.number].heads(0, self.entries[ledger.number])

    def batches(self, part: Part) -> Iterator[pa.RecordBatch]:
        """One part's rows in order, past any cache."""
        if part.number in self.segments:
            return iter(self.segments[part.number].batches())
        return self.readers[part.number].batches(0, self.entries[part.number])


class Snapshot:
    def __init__(self, view: View, cache: RowCache, release: Callable[[View, bool], None]) -> None:
        self.view = view
        self.schema: pa.Schema = view.state.schema
        self.segments = tuple(view.segments.values())
        """By first position. Those of different partitions may overlap."""
        self._cache = cache
        self._release = [release]

    def unsealed(self) -> Iterator[pa.RecordBatch]:
        for number, entries in self.view.entries.items():
            yield from self._cache.batches(self.view.readers[number], entries)

    def close(self) -> None:
        if self._release:
            self._release.pop()(self.view, True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        # The collector may have interrupted code that holds a mutex, so the work is left for later.
        if self._release:
            self._release.pop()(self.view, False)
