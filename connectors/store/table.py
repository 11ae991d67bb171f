"""A snapshot of a table, answering scans from its segments and its unsealed rows together."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from copy import copy
from functools import partial
from itertools import chain

import pyarrow as pa

from opsql.connectors import aggregation, ranking
from opsql.connectors.contract import Aggregate, Grouping, Scan, Support
from opsql.connectors.evaluate import chosen_rows
from opsql.connectors.predicates import Predicate, fields_of, spelled
from opsql.connectors.store import groups
from opsql.connectors.store.export import Readable, readable
from opsql.connectors.store.first_rows import winners
from opsql.connectors.store.selection import Search, Selection, pieces, searches
from opsql.connectors.store.workers import Workers
from opsql.schema import TableSchema
from opsql.storage.segments.reader import Rows
from opsql.storage.snapshot import Snapshot
from opsql.types import batch_of, convert

# More groups than this are left to the engine, which can spill.
_MOST_GROUPS = 2**22
_COUNT = Grouping((), (Aggregate("count"),))

_Task = Callable[[], pa.RecordBatch]


class StoreTable:
    def __init__(self, snapshot: Snapshot, schema: TableSchema, workers: Workers) -> None:
        self.schema = schema
        self._snapshot = snapshot
        self._segments = snapshot.segments
        self._workers = workers

    def supports(self, predicate: Predicate) -> Support:
        return Support.EXACT

    def accepts(self, scan: Scan) -> bool:
        if scan.grouping is None:
            return ranking.can_rank(scan.order, scan.limit or 0, self.schema)
        if not aggregation.can_group(scan.grouping, self.schema):
            return False
        bound = partial(groups.most_groups, grouping=scan.grouping)
        segments = self._segments if scan.grouping.keys else ()
        return sum(segment.read(bound) for segment in segments) <= _MOST_GROUPS

    def explain(self, scan: Scan) -> str:
        chosen = self._searches(scan)
        left = sum(search.run(_most_rows) for search in chosen)
        sealed = sum(segment.summary.rows for segment in self._segments)
        lines = [
            *scan.outline(),
            *(f"where {spelled(predicate)}" for predicate in scan.filters),
            f"the time range touches {len(chosen):,} of {len(self._segments):,} segments",
            f"the indexes leave {left:,} of {sealed:,} sealed rows",
        ]
        return "\n".join(lines)

    def read(self, scan: Scan) -> Generator[pa.RecordBatch]:
        if scan.grouping == _COUNT:
            yield pa.record_batch([[self._count(scan)]], schema=scan.result_schema(self.schema))
        elif scan.grouping is not None:
            yield from self._grouped(scan, scan.grouping).to_batches()
        elif scan.limit != 0:
            yield from self._rows(scan)

    def export(self, scan: Scan) -> tuple[list[Readable], Iterator[pa.RecordBatch]]:
        """The segments in the scan's time range that need no converting, and all other rows."""
        in_range = (search.segment for search in self._searches(scan))
        found = {segment: readable(segment, scan.columns, self.schema) for segment in in_range}
        rest = copy(self)
        rest._segments = tuple(segment for segment, files in found.items() if files is None)
        return [files for files in found.values() if files], rest.read(scan)

    def close(self) -> None:
        self._snapshot.close()

    def _searches(self, scan: Scan) -> list[Search]:
        return searches(self._segments, scan.filters, self.schema)

    def _count(self, scan: Scan) -> int:
        """Set apart from other groupings, since an index often has the answer ready."""
        total, tasks = sum(batch.num_rows for batch in self._unsealed(scan, [])), []
        for search in self._searches(scan):
            if (count := search.run(Selection.known_count)) is None:
                tasks.append(partial(search.run, partial(groups.partial_result, scan=scan)))
            else:
                total += count
        return total + sum(int(counted[0][0]) for counted in self._workers.run(tasks))

    def _grouped(self, scan: Scan, grouping: Grouping) -> pa.Table:
        ready, tasks = [], []
        for search in self._searches(scan):
            for span, kept in search.run(partial(groups.ready_results, scan=scan)):
                if kept is None:
                    work = partial(groups.partial_result, scan=scan, span=span)
                    tasks.append(partial(search.run, work))
                elif len(kept):
                    ready.append(kept)
        fresh = (aggregation.group(grouping, b) for b in self._unsealed(scan, grouping.fields))
        with closing(self._workers.run(tasks)) as computed:
            return aggregation.merge(scan, self.schema, chain(ready, computed, fresh))

    def _rows(self, scan: Scan) -> Iterator[pa.RecordBatch]:
        names = list(dict.fromkeys([*scan.columns, *(key.field for key in scan.order)]))
        wanted = pa.schema((name, self.schema.by_name[name].type) for name in names)
        with closing(self._workers.run(self._reads(scan, wanted))) as sealed:
            batches: Iterator[pa.RecordBatch] = chain(sealed, self._unsealed(scan, names))
            if scan.limit is not None:
                batches = ranking.first_rows(batches, scan.order, scan.limit)
            for batch in batches:
                if batch.num_rows:
                    yield batch if tuple(names) == scan.columns else batch.select(scan.columns)

    def _reads(self, scan: Scan, wanted: pa.Schema) -> Iterator[_Task]:
        if scan.limit and scan.order:
            for search, rows in winners(self._searches(scan), scan.order, scan.limit):
                for piece in pieces(rows, len(wanted)):
                    yield partial(search.run, partial(Selection.read, wanted=wanted, rows=piece))
            return
        for search in self._searches(scan):
            rows, reads_text = search.run(lambda s: (s.candidates(s.span), s.reads_text))
            for piece in pieces(rows if reads_text else rows[: scan.limit], len(wanted)):
                yield partial(search.run, partial(_read_confirmed, wanted, piece, scan.limit))

    def _unsealed(self, scan: Scan, names: list[str]) -> Iterator[pa.RecordBatch]:
        def in_table_types() -> Iterator[pa.RecordBatch]:
            needed: set[str] = set()
            for batch in self._snapshot.unsealed():
                needed = needed or set(names).union(*map(fields_of, scan.filters))
                held = {n: self.schema.by_name[n].type for n in batch.schema.names if n in needed}
                columns = {name: convert(batch[name], target) for name, target in held.items()}
                yield batch_of(pa.schema(held), columns, batch.num_rows)

        return chosen_rows(scan.filters, names, self.schema, in_table_types())


def _most_rows(selection: Selection) -> int:
    return len(selection.candidates(selection.span))


def _read_confirmed(
    wanted: pa.Schema, piece: Rows, limit: int | None, selection: Selection
) -> pa.RecordBatch:
    return selection.read(wanted, selection.confirmed(piece)[:limit])
