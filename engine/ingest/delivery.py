"""Stores a file's events in each of its tables exactly once.

No commit spans two tables, so each has a mark of its own. Reading resumes at the earliest, and a
table passes over what it already has.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import pyarrow as pa

from opsql.connectors.files.blocks import Piece
from opsql.connectors.files.fingerprint import NOTHING
from opsql.connectors.files.formats import Reader
from opsql.engine.ingest.marks import Mark, OpenEvent, new_key
from opsql.engine.ingest.rotation import Found
from opsql.engine.ingest.targets import NO_ROWS, Batches, Targets
from opsql.storage.settings import ERRORS_TABLE


class Delivery:
    """For a pipe, which cannot be read again and so needs no marks."""

    def __init__(self, targets: Targets, stored: Counter[str]) -> None:
        """`stored` counts the rows of each table."""
        self._connector = targets.connector
        self._stored = stored

    def commit(self, piece: Piece, batches: Batches) -> None:
        for table, batch in batches.items():
            if batch.num_rows or table not in self._stored:
                self._connector.store.append(table, batch)
                self._stored[table] += batch.num_rows

    def flush(self) -> None:
        """Store whatever `commit` has held back."""


class MarkedDelivery(Delivery):
    def __init__(
        self, targets: Targets, stored: Counter[str], file: Found, marks: Mapping[str, Mark]
    ) -> None:
        super().__init__(targets, stored)
        self._table = targets.table
        self._file = file
        self._key = file.key or new_key(targets.table)
        self._marks = dict(marks)
        self._positions = {holder: mark.position for holder, mark in marks.items()}
        self._held: list[tuple[Piece, pa.RecordBatch]] = []
        self._held_rows = self._held_bytes = 0

    def resume(self, reader: Reader) -> tuple[int, set[int]]:
        """Where to read from, and where blocks must end. An event that has grown is taken back."""
        for table, mark in self._marks.items():
            if (event := mark.open_event) and reader.has_grown(event.start, mark.position):
                # A crash after this leaves the mark as it is, so the next run comes here too.
                rows = pa.arange(event.first_row, event.first_row + event.rows)
                self._connector.delete(table, rows)
                self._positions[table] = event.start
        start = min(self._positions.get(table, 0) for table in fed_tables(self._table, self._marks))
        return start, set(self._positions.values())

    def commit(self, piece: Piece, batches: Batches) -> None:
        """New events for the main table alone are held back, in case they fill a segment."""
        is_new = piece.end > self._positions.get(self._table, -1) and not piece.open_ended
        if not is_new or {*batches, *self._marks} != {self._table}:
            self.flush()
            self._commit(piece, batches)
            return
        batch, settings = batches[self._table], self._connector.store.site.settings
        rows, size = batch.num_rows, batch.nbytes
        if (
            self._held_rows + rows > settings.segment_rows
            or self._held_bytes + size > settings.segment_bytes
        ):
            self.flush()
        self._held.append((piece, batch))
        self._held_rows, self._held_bytes = self._held_rows + rows, self._held_bytes + size

    def flush(self) -> None:
        held, self._held, self._held_rows, self._held_bytes = self._held, [], 0, 0
        if not held:
            return
        table, mark, old = self._table, self._mark_after(held[-1][0]), self._marks.get(self._table)
        offsets, expected = {self._key: mark.encode()}, {self._key: old.encode() if old else None}
        events = [batch for _, batch in held]
        if rows := self._connector.store.append_sealed(table, events, offsets, expected):
            self._marks[table], self._positions[table] = mark, mark.position
            self._stored[table] += len(rows)
        else:
            for piece, batch in held:
                self._commit(piece, {table: batch})

    def _commit(self, piece: Piece, batches: Batches) -> None:
        if ERRORS_TABLE in batches and self._table not in self._marks:
            # The error table's mark counts only while the main table has one.
            self._append(self._table, NO_ROWS, Mark(*self._file[:2], NOTHING, 0))
        others = dict.fromkeys((*batches, *self._marks)).keys() - {self._table}
        for table in (*sorted(others), self._table):
            batch, old = batches.get(table, NO_ROWS), self._marks.get(table)
            if table == ERRORS_TABLE and not batch.num_rows:
                continue
            mark = self._mark_after(piece)
            if old is None or piece.end > self._positions[table]:
                self._append(table, batch, mark, piece.start if piece.open_ended else None)
            elif piece.last and piece.end == old.position:
                mark = replace(mark, fingerprint=old.fingerprint, open_event=old.open_event)
                if mark != old:
                    self._append(table, NO_ROWS, mark)

    def _mark_after(self, piece: Piece) -> Mark:
        routes = tuple(sorted(self._marks.keys() - {self._table, ERRORS_TABLE}))
        return Mark(*self._file[:2], piece.fingerprint, piece.end, piece.last, routes=routes)

    def _append(
        self, table: str, batch: pa.RecordBatch, mark: Mark, open_from: int | None = None
    ) -> None:
        def at(first_row: int) -> Mark:
            if open_from is None:
                return mark
            return replace(mark, open_event=OpenEvent(open_from, first_row, batch.num_rows))

        old = self._marks.get(table)
        rows = self._connector.store.append(
            table,
            batch,
            offsets={self._key: lambda first_row: at(first_row).encode()},
            expected={self._key: old.encode() if old else None},
        )
        assert rows is not None
        self._marks[table], self._positions[table] = at(rows.start), mark.position
        self._stored[table] += batch.num_rows


def fed_tables(table: str, marks: Mapping[str, Mark]) -> set[str]:
    """The tables that should hold all of a file's events that are theirs."""
    routes = marks[table].routes if table in marks else ()
    return {table, *routes, *marks} - {ERRORS_TABLE}
