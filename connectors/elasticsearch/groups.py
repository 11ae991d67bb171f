"""A grouping as aggregations, whose answer is checked before it is believed."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa

from opsql.connectors.contract import Aggregate, Grouping, Scan, TimeBucket
from opsql.connectors.elasticsearch.client import Json, RefusalError, Requests
from opsql.connectors.elasticsearch.hits import many_values
from opsql.connectors.elasticsearch.index_set import IndexSet
from opsql.connectors.elasticsearch.mapping import INTEGERS, NUMBERS, Mapped, Reading
from opsql.connectors.elasticsearch.queries import ALL, all_of, any_of, exists, none_of
from opsql.connectors.elasticsearch.searches import probe, search
from opsql.connectors.elasticsearch.words import screen
from opsql.connectors.settings import Settings
from opsql.errors import DataError
from opsql.types import LARGEST_EXACT_DOUBLE

_MILLISECOND_NS = 10**6
_KEY_TYPES = ("string", "ip", "boolean", "date", *INTEGERS)
_MOST_NESTED_KEYS = 2
_MOST_TERMS = 10_000
_GROUPS_A_PAGE = 10_000
_TOO_LARGE = ("too_many_buckets_exception", "circuit_breaking_exception")

_Group = tuple[tuple[Any, ...], Json]


class RoundedError(Exception):
    """Metrics are doubles, and this one is beyond the integers that they hold."""


class _TooManyGroupsError(Exception):
    pass


def can_aggregate(scan: Scan, indices: IndexSet) -> bool:
    def has(name: str, types: Any) -> bool:
        mapped = indices.mapped[name]
        return bool(mapped.ordered and mapped.type in types and name not in indices.arrays)

    def is_key(key: str | TimeBucket) -> bool:
        if isinstance(key, str):
            return has(key, _KEY_TYPES) or indices.mapped[key].reading is Reading.INDEX
        whole = not key.width_ns % _MILLISECOND_NS and not key.origin_ns % _MILLISECOND_NS
        return whole and has(key.field, ("date", "date_nanos"))

    types = {"count": (*_KEY_TYPES, *NUMBERS, "date_nanos"), "sum": NUMBERS}
    assert scan.grouping is not None
    return all(map(is_key, scan.grouping.keys)) and all(
        a.field is None or has(a.field, types.get(a.function, (*NUMBERS, "date")))
        for a in scan.grouping.aggregates
    )


class Groups:
    def __init__(self, scan: Scan, query: Json, indices: IndexSet, settings: Settings) -> None:
        assert scan.grouping is not None
        self._grouping = scan.grouping
        self._schema = scan.result_schema(indices.schema)
        self._query = query
        self._mapped = indices.mapped
        self._settings = settings
        self._keys = [self._key(key) for key in scan.grouping.keys]
        # An array cannot spoil a least or greatest value, so only these need their counts checked.
        tallies = (a for a in scan.grouping.aggregates if a.function in ("count", "sum"))
        self._measured = list(dict.fromkeys(a.field for a in tallies if a.field))
        self._name, self._seen_null = indices.name, indices.seen_null

    def _key(self, key: str | TimeBucket) -> tuple[str, Json]:
        if isinstance(key, str):
            return "terms", {"field": self._mapped[key].ordered or "_index"}
        steps = {
            "field": self._mapped[key.field].ordered,
            "fixed_interval": f"{key.width_ns // _MILLISECOND_NS}ms",
        }
        offset_ms = key.origin_ns % key.width_ns // _MILLISECOND_NS
        return "date_histogram", steps | ({"offset": f"+{offset_ms}ms"} if offset_ms else {})

    def _metrics(self) -> Json:
        counted = {a.field for a in self._grouping.aggregates if a.function != "count"}
        tallies = {
            f"m{index}": {
                "stats" if name in counted else "value_count": {"field": self._mapped[name].ordered}
            }
            for index, name in enumerate(self._measured)
        }
        return tallies | {
            f"e{index}": {wanted.function: {"field": self._mapped[wanted.field].ordered}}
            for index, wanted in enumerate(self._grouping.aggregates)
            if wanted.field and wanted.field not in self._measured
        }

    def _request(self, aggregations: Json) -> Json:
        body = {"size": 0, "track_total_hits": True, "query": self._query}
        return body | ({"aggs": aggregations} if aggregations else {})

    def _lacking(self, names: list[str]) -> Json:
        fields = [str(self._mapped[name].ordered) for name in names]
        return {f"l{i}": {"filter": none_of(exists(field))} for i, field in enumerate(fields)}

    def request(self, *, with_nulls: bool = True) -> Json:
        """Nested buckets are several times faster than `composite`."""
        if len(self._keys) > _MOST_NESTED_KEYS:
            return self._page_request(None)
        inner = self._metrics()
        for kind, options in reversed(self._keys):
            below = {"aggs": inner} if inner else {}
            size = {"size": _MOST_TERMS} if kind == "terms" else {"min_doc_count": 1}
            inner = {"by": {kind: options | size} | below}
            if with_nulls and options["field"] != "_index":
                inner["null"] = {"filter": none_of(exists(options["field"]))} | below
        return self._request(inner | self._lacking(self._measured if with_nulls else []))

    def _page_request(self, after: Json | None) -> Json:
        sources = [
            {f"k{index}": {kind: options | {"missing_bucket": True}}}
            for index, (kind, options) in enumerate(self._keys)
        ]
        page: Json = {"composite": {"size": _GROUPS_A_PAGE, "sources": sources}}
        page |= {"aggs": metrics} if (metrics := self._metrics()) else {}
        if after:
            page["composite"]["after"] = after
            return self._request({"page": page}) | {"track_total_hits": False}
        names = self._indexed_names()
        counts = {
            f"m{index}": {"value_count": {"field": self._mapped[name].ordered}}
            for index, name in enumerate(names)
        }
        return self._request({"page": page} | counts | self._lacking(names))

    def _indexed_names(self) -> list[str]:
        names = dict.fromkeys([*Grouping(self._grouping.keys, ()).fields, *self._measured])
        return [name for name in names if self._mapped[name].ordered]

    def answer(self, requests: Requests) -> Iterator[pa.Table]:
        """Partial results: one group may be in several."""
        if len(self._keys) <= _MOST_NESTED_KEYS:
            try:
                groups = self._without_nulls(requests) or self._nested_groups(
                    self._ask(requests, self.request())
                )
            except _TooManyGroupsError:
                pass
            except RefusalError as refusal:
                if refusal.cause_type not in _TOO_LARGE:
                    raise
            else:
                yield self._table(groups)
                return
        yield from self._pages(requests)

    def _ask(self, requests: Requests, body: Json) -> Json:
        return search(requests, self._name, body, ["aggregations"])

    def _without_nulls(self, requests: Requests) -> list[_Group] | None:
        """A cluster can count a whole index's terms and times without visiting its documents,
        but not beside a bucket for nulls, which also slows nested ones. So it is asked meanwhile
        whether there are any."""
        names = tuple(str(self._mapped[name].ordered) for name in self._indexed_names())
        if not names or not (self._query == ALL or len(names) > 1) or names in self._seen_null:
            return None
        lacking = all_of(screen(self._query), any_of(*(none_of(exists(name)) for name in names)))
        has_nulls = probe(requests, self._name, lacking)
        reply = self._ask(requests, self.request(with_nulls=False))
        if has_nulls.result():
            self._seen_null.add(names)
            return None
        # Counts that do not add up may be due to a null that has only just arrived.
        with suppress(DataError):
            return self._nested_groups(reply)
        return None

    def _nested_groups(self, reply: Json) -> list[_Group]:
        whole = reply.get("aggregations", {}) | {"doc_count": reply["hits"]["total"]["value"]}
        groups: list[_Group] = [((), whole)]
        for key in self._grouping.keys:
            inner: list[_Group] = []
            for keys, bucket in groups:
                # When no shard left a term out, every count is exact.
                if bucket["by"].get("sum_other_doc_count"):
                    raise _TooManyGroupsError
                inner += [((*keys, b["key"]), b) for b in bucket["by"]["buckets"]]
                if bucket.get("null", {}).get("doc_count"):
                    inner.append(((*keys, None), bucket["null"]))
            groups = inner
            if sum(bucket["doc_count"] for _, bucket in groups) != whole["doc_count"]:
                raise many_values(
                    self._settings.catalog, key if isinstance(key, str) else key.field
                )
        self._check_counts(self._measured, whole, [bucket for _, bucket in groups])
        return groups

    def _check_counts(self, names: list[str], whole: Json, buckets: list[Json]) -> None:
        for index, name in enumerate(names):
            values = sum(_count(bucket[f"m{index}"]) for bucket in buckets)
            if values + whole.get(f"l{index}", {}).get("doc_count", 0) != whole["doc_count"]:
                raise many_values(self._settings.catalog, name)

    def _pages(self, requests: Requests) -> Iterator[pa.Table]:
        after, groups = None, 0
        while True:
            reply = self._ask(requests, self._page_request(after))
            if after is None:
                whole = reply["aggregations"] | {"doc_count": reply["hits"]["total"]["value"]}
                self._check_counts(self._indexed_names(), whole, [whole])
            page = reply["aggregations"]["page"]
            self._settings.check_rows(groups := groups + len(page["buckets"]))
            names = [f"k{index}" for index in range(len(self._keys))]
            yield self._table([(tuple(map(b["key"].get, names)), b) for b in page["buckets"]])
            if len(page["buckets"]) < _GROUPS_A_PAGE:
                return
            after = page["after_key"]

    def _table(self, groups: list[_Group]) -> pa.Table:
        columns = [
            self._key_column(key, [keys[index] for keys, _ in groups])
            for index, key in enumerate(self._grouping.keys)
        ]
        buckets = [bucket for _, bucket in groups]
        aggregates = enumerate(self._grouping.aggregates)
        columns += [self._metric_column(index, wanted, buckets) for index, wanted in aggregates]
        return pa.table(columns, names=self._schema.names).cast(self._schema)

    def _key_column(self, key: str | TimeBucket, values: list[Any]) -> pa.Array:
        if isinstance(key, TimeBucket):
            return pa.array(values, pa.timestamp("ms", "UTC"))
        mapped = self._mapped[key]
        if mapped.reading is Reading.INDEX:
            values = list(map(dict(mapped.constants).get, values))
        elif mapped.type == "boolean":
            values = [value if value is None else value in (1, "true") for value in values]
        return pa.array(values, mapped.arrow)

    def _metric_column(self, index: int, wanted: Aggregate, buckets: list[Json]) -> pa.Array:
        if wanted.field is None:
            return pa.array([bucket["doc_count"] for bucket in buckets], pa.int64())
        mapped = self._mapped[wanted.field]
        if wanted.field not in self._measured:
            ends = (bucket[f"e{index}"] for bucket in buckets)
            values = [
                None if end["value"] is None else _value(end, "value", mapped) for end in ends
            ]
            return pa.array(values, mapped.arrow)
        metrics = [bucket[f"m{self._measured.index(wanted.field)}"] for bucket in buckets]
        if wanted.function == "count":
            return pa.array(map(_count, metrics), pa.int64())
        # The sum of no values is 0 there.
        values = [_value(m, wanted.function, mapped) if m["count"] else None for m in metrics]
        if wanted.function != "sum":
            return pa.array(values, mapped.arrow)
        return pa.array(values, pa.decimal128(38, 0) if mapped.type in INTEGERS else pa.float64())


def _count(metric: Json) -> int:
    return int(metric["count"] if "count" in metric else metric["value"])


def _value(stats: Json, function: str, mapped: Mapped) -> float | int:
    if pa.types.is_floating(mapped.arrow):
        return float(stats[function])
    reach = abs(stats[function])
    if function == "sum" and stats["min"] < 0 < stats["max"]:
        reach = max(-stats["min"], stats["max"]) * stats["count"]
    if reach >= LARGEST_EXACT_DOUBLE:
        raise RoundedError
    return int(stats[function])
