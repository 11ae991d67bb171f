"""A scan, divided between what the indices can settle and the documents that they cannot."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

import orjson
import pyarrow as pa

from opsql.connectors import aggregation, ranking
from opsql.connectors.contract import Scan, SortKey, Support
from opsql.connectors.elasticsearch.client import Client, Json, Requests
from opsql.connectors.elasticsearch.filters import joined_ranges, overlong, select
from opsql.connectors.elasticsearch.groups import Groups, RoundedError, can_aggregate
from opsql.connectors.elasticsearch.hits import Columns
from opsql.connectors.elasticsearch.index_set import IndexSet
from opsql.connectors.elasticsearch.queries import (
    ALL,
    NONE,
    UNKNOWN,
    Selection,
    all_of,
    any_of,
    both,
    clause_count,
    none_of,
)
from opsql.connectors.elasticsearch.searches import (
    concurrently,
    finds_any,
    hits_of,
    index_path,
    probe,
    scroll,
    search,
)
from opsql.connectors.elasticsearch.words import screen
from opsql.connectors.evaluate import selects
from opsql.connectors.predicates import And, Predicate, fields_of
from opsql.schema import TableSchema

Batches = Generator[pa.RecordBatch]

_MOST_CLAUSES = 480
"""A cluster takes 1024 by default, and counts a clause twice if doc values can also answer it."""
_FEW_HITS = 500
_HITS_A_PAGE = 5000
_MOST_SLICES = 4


@dataclass(frozen=True)
class _Rows:
    """The documents that a query finds and that then pass `checks`."""

    query: Json
    names: Sequence[str]
    checks: tuple[Predicate, ...] = ()
    order: tuple[SortKey, ...] = ()
    limit: int | None = None
    doubts: Selection | None = None
    """The query in two parts. Its certain one is all that counts if the other finds nothing."""


class ElasticsearchTable:
    def __init__(self, client: Client, indices: IndexSet) -> None:
        self._client = client
        self._indices = self.definition = indices
        self._settings = client.settings
        self._running: set[Requests] = set()
        self._is_closed = False
        self._examined = 0

    @property
    def schema(self) -> TableSchema:
        return self._indices.schema

    def supports(self, predicate: Predicate) -> Support:
        selection = select(predicate, self._indices)
        if selection == UNKNOWN or _is_too_large(selection):
            return Support.NONE
        return Support.EXACT

    def accepts(self, scan: Scan) -> bool:
        if scan.grouping:
            return can_aggregate(scan, self._indices) and bool(scan.result_schema(self.schema))
        fields = [(key.field, self._indices.mapped[key.field]) for key in scan.order]
        return ranking.can_rank(scan.order, scan.limit or 0, self.schema) and all(
            # An address is ordered there as a number, and here as text.
            mapped.ordered and mapped.type not in ("ip", "unsigned_long")
            for _, mapped in fields
        )

    def explain(self, scan: Scan) -> str:
        settled, unsettled = self._divide(scan)
        if scan.grouping:
            first = Groups(scan, settled.query, self._indices, self._settings).request()
        else:
            first = self._request(settled)[0] | {"size": self._first_size(settled)}
        opening = f"POST {index_path(self._indices.name)}/_search"
        lines = [f"{opening} {orjson.dumps(first).decode()}"]
        if settled.checks:
            lines.append("the index cannot settle every hit, so each is tested here")
        if unsettled.query != NONE:
            request = orjson.dumps(self._request(unsettled)[0]).decode()
            lines.append(f"and for documents that the index cannot settle: {opening} {request}")
        return "\n".join(lines)

    def read(self, scan: Scan) -> Batches:
        settled, unsettled = self._divide(scan)
        if scan.grouping:
            try:
                groups = self._groups(scan, settled.query, unsettled)
            except RoundedError:
                everything = replace(unsettled, query=any_of(settled.query, unsettled.query))
                groups = self._groups(scan, NONE, everything)
            yield from groups.to_batches()
            return
        with closing(self._stoppable(partial(self._rows, settled))) as found:
            batches = found if scan.limit is None else ranking.first_rows(found, (), scan.limit)
            if unsettled.query != NONE and scan.limit:
                candidates = self._candidates(list(batches), unsettled)
                batches = ranking.first_rows(candidates, scan.order, scan.limit)
            for batch in batches:
                yield batch.select(scan.columns)

    def close(self) -> None:
        self._is_closed = True
        for requests in list(self._running):
            requests.stop()

    def _candidates(self, first: list[pa.RecordBatch], unsettled: _Rows) -> Batches:
        yield from first
        yield from self._stoppable(partial(self._rows, unsettled))

    def _divide(self, scan: Scan) -> tuple[_Rows, _Rows]:
        """What the cluster can group or order, and the other documents. None is in both."""
        selections = [select(predicate, self._indices) for predicate in scan.filters]
        while _is_too_large(selection := both(selections)):
            selections[selections.index(max(selections, key=_size))] = UNKNOWN
        pairs = zip(scan.filters, selections, strict=True)
        checks = tuple(predicate for predicate, its in pairs if not its.is_exact)
        keys = scan.grouping.fields if scan.grouping else [key.field for key in scan.order]
        fields = map(self._indices.mapped.__getitem__, keys)
        hidden = any_of(*(overlong(mapped, mapped.ordered) for mapped in fields if mapped.ordered))
        names = list(dict.fromkeys([*scan.columns, *keys]))
        if scan.grouping:
            settled = selection.certain
            unsettled = any_of(selection.unsettled, all_of(hidden, settled))
        else:
            settled = all_of(*(its.possible for its in selections))
            unsettled = all_of(hidden, settled)

        def visible(query: Json) -> Json:
            return joined_ranges(all_of(query, none_of(hidden)), self._indices)

        first = _Rows(visible(settled), names, (), scan.order, scan.limit)
        if checks and not scan.grouping:
            doubts = Selection(visible(selection.certain), selection.unsettled)
            first = replace(first, checks=checks, doubts=doubts)
        return first, _Rows(unsettled, names, checks)

    def _stoppable[T](self, start: Callable[[Requests], Generator[T]]) -> Generator[T]:
        requests = Requests(self._client)
        self._running.add(requests)
        try:
            if self._is_closed:
                requests.stop()
            yield from start(requests)
        finally:
            self._running.discard(requests)

    def _groups(self, scan: Scan, query: Json, unsettled: _Rows) -> pa.Table:
        grouping = scan.grouping
        assert grouping is not None

        def remote(requests: Requests) -> Generator[pa.Table]:
            if query != NONE:
                yield from Groups(scan, query, self._indices, self._settings).answer(requests)

        def local(requests: Requests) -> Generator[pa.Table]:
            with closing(self._rows(unsettled, requests)) as batches:
                for batch in batches:
                    yield aggregation.group(grouping, batch)

        def partials(requests: Requests) -> Generator[pa.Table]:
            if any(self._indices.mapped[name].constants for name in grouping.fields):
                # Several indices may share one constant, so even a lone result must be merged.
                yield scan.result_schema(self.schema).empty_table()
            if unsettled.query == NONE:
                yield from remote(requests)
            elif screened := _quick_superset(unsettled.query):
                has_doubts = probe(requests, self._indices.name, screened)
                yield from remote(requests)
                if has_doubts.result():
                    yield from local(requests)
            else:
                yield from concurrently(requests, [remote(requests), local(requests)])

        with closing(self._stoppable(partials)) as tables:
            return aggregation.merge(scan, self.schema, tables)

    def _request(self, rows: _Rows) -> tuple[Json, Columns]:
        names = dict.fromkeys([*rows.names, *sorted(fields_of(And(rows.checks)))])
        columns = Columns(list(names), self._indices, self._settings)
        order: list[Json | str] = [self._sort(key) for key in rows.order] or ["_doc"]
        return {"query": rows.query, "sort": order} | columns.request(), columns

    def _sort(self, key: SortKey) -> Json:
        mapped = self._indices.mapped[key.field]
        types = {"string": "keyword", "scaled_float": "double"}
        options = {
            "order": "desc" if key.descending else "asc",
            "missing": "_first" if key.nulls_first else "_last",
            "unmapped_type": types.get(mapped.type, mapped.type),
        }
        one_type = {"numeric_type": mapped.type} if mapped.narrowest else {}
        return {str(mapped.ordered): options | one_type}

    def _first_size(self, rows: _Rows) -> int:
        if rows.limit is None or rows.limit > self._indices.most_hits:
            return min(_FEW_HITS, self._indices.most_hits)
        spare = rows.limit // 4 + 10 if rows.checks else 0
        return min(rows.limit + spare, self._indices.most_hits)

    def _rows(self, rows: _Rows, requests: Requests) -> Batches:
        """One plain search serves most scans. If it is not enough, a scroll starts afresh."""
        name = self._indices.name
        screened = rows.doubts and _quick_superset(rows.doubts.doubtful)
        if rows.doubts and screened and not finds_any(requests, name, screened):
            rows = replace(rows, query=rows.doubts.certain, checks=())
        if rows.query == NONE or rows.limit == 0:
            return
        body, columns = self._request(rows)
        parts = columns.reply_parts()

        def checked(hits: list[Json]) -> pa.RecordBatch:
            self._examined += len(hits)
            batch = columns.batch(hits)
            if rows.checks:
                batch = batch.filter(selects(And(rows.checks), batch))
            return batch.select(rows.names)

        size = self._first_size(rows)
        first = body | {"size": size, "track_total_hits": False}
        hits = hits_of(search(requests, name, first, parts))
        if len(hits) < size or (rows.limit is not None and rows.limit <= size):
            batch = checked(hits)
            if len(hits) < size or batch.num_rows >= (rows.limit or 0):
                self._settings.check_rows(self._examined)
                yield from [batch] if batch.num_rows else []
                return
        # A slice of less than a shard costs the cluster a pass over all its ids.
        most = min(_MOST_SLICES, self._indices.shards, self._settings.max_concurrent_requests)
        count = 1 if rows.order else most
        body["size"] = min(_HITS_A_PAGE, self._indices.most_hits)
        slices = [body | {"slice": {"id": i, "max": count}} for i in range(count)]
        scrolls = [scroll(requests, name, b, parts) for b in (slices if count > 1 else [body])]
        with closing(concurrently(requests, scrolls)) as pages:
            for page in pages:
                batch = checked(page)
                self._settings.check_rows(self._examined)
                yield batch


def _quick_superset(query: Json) -> Json | None:
    return None if (screened := screen(query)) in (ALL, query) else screened


def _size(selection: Selection) -> int:
    return clause_count(selection.certain) + clause_count(selection.doubtful)


def _is_too_large(selection: Selection) -> bool:
    return _size(selection) > _MOST_CLAUSES
