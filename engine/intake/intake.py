"""Takes one request's events through their table's script, and into the store."""

import threading
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from cachetools import LRUCache

from opsql.engine.access import Access, covers
from opsql.engine.ingest.routes import DEFAULT_TARGET, unchanged
from opsql.engine.ingest.targets import describe_failures
from opsql.engine.intake.recent_ids import ID, RecentIds
from opsql.engine.pipeline import Pipeline
from opsql.errors import ProgrammingError
from opsql.storage.settings import ADMIN_TABLES, ERRORS_TABLE
from opsql.storage.store import require_valid_name
from opsql.storage.writer import OffsetMovedError

if TYPE_CHECKING:
    from opsql.engine.engine import Engine

_TABLES_REMEMBERED = 64


class Receipt(NamedTuple):
    rows: dict[str, int]
    """Stored, by table."""
    repeated: set[str]
    """The ids that had been stored before."""


class Intake:
    def __init__(self, engine: Engine, scripts: Mapping[str, Path]) -> None:
        """`scripts` are by table, and a table takes the first whose pattern covers it."""
        self._engine = engine
        self._scripts = {
            pattern: Pipeline.from_file(file, fetch_table=engine.read_table)
            for pattern, file in scripts.items()
        }
        self._recent: LRUCache[str, RecentIds] = LRUCache(_TABLES_REMEMBERED)
        self._mutex = threading.Lock()

    def store(
        self,
        table: str,
        batches: Iterable[pa.RecordBatch],
        access: Access,
        *,
        ids: pa.Array | None = None,
        schema: Mapping[str, str] | None = None,
        zone: str = "UTC",
    ) -> Receipt:
        """Durable on return. `ids` has one for each event, or null, and holds none twice."""
        self._check(table, access)
        by_table: dict[str, list[pa.RecordBatch]] = defaultdict(list)
        for target, events, own_ids in self._routed(table, batches, ids):
            name = table if target == DEFAULT_TARGET else target
            if name == ERRORS_TABLE:
                events = describe_failures(events, f"token {access.user}", table)
            elif name != table:
                self._check(name, access)
            if own_ids is not None:
                # The event's own field of that name keeps its value under another.
                events = events.rename_columns([n + "_" * (n == ID) for n in events.schema.names])
                events = events.append_column(ID, own_ids)
            declared = schema if name == table else None
            by_table[name].append(
                self._engine.store.prepare(name, events, declared=declared, zone=zone)
            )
        receipt = Receipt({}, set())
        for name, prepared in by_table.items():
            if ids is None:
                self._append(name, prepared, receipt)
            else:
                self._append_new(name, prepared, ids.drop_null(), receipt)
        return receipt

    def _check(self, table: str, access: Access) -> None:
        require_valid_name("table", table)
        if table in ADMIN_TABLES:
            raise ProgrammingError(f"only opsql writes to '{table}'; choose another table")
        self._engine.require_writable(table, access)

    def _routed(
        self, table: str, batches: Iterable[pa.RecordBatch], ids: pa.Array | None
    ) -> Iterator[tuple[str, pa.RecordBatch, pa.Array | None]]:
        script = next((s for pattern, s in self._scripts.items() if covers(pattern, table)), None)
        if script and ids is None:
            batches = script.assembled(batches)
        first = 0
        for batch in batches:
            routed = script.process(batch) if script and len(batch) else unchanged(batch)
            for target, events, origins in routed:
                yield target, events, None if ids is None else ids.take(np.add(origins, first))
            first += len(batch)

    def _append(self, table: str, batches: Sequence[pa.RecordBatch], receipt: Receipt) -> None:
        for batch in batches:
            self._engine.store.store.append(table, batch)
        receipt.rows[table] = sum(map(len, batches))

    def _append_new(
        self, table: str, batches: Sequence[pa.RecordBatch], ids: pa.Array, receipt: Receipt
    ) -> None:
        store = self._engine.store.store
        with self._mutex:
            recent = self._recent.setdefault(table, RecentIds(self._engine.store, table))
        pending, receipt.rows[table] = deque(batches), 0
        with store.lock(f"ids {table}"):
            while pending:
                repeated = recent.among(ids)
                # A cluster's lock can lapse, and then another server may have stored the same ids.
                with suppress(OffsetMovedError):
                    while pending:
                        is_repeat = pc.is_in(pending[0][ID], repeated)
                        fresh = pending[0].filter(pc.invert(is_repeat)) if repeated else pending[0]
                        recent.append(fresh)
                        receipt.rows[table] += len(fresh)
                        receipt.repeated.update(pending.popleft()[ID].filter(is_repeat).to_pylist())
