"""An index of the benchmarks' events in OpenSearch, asked by hand-written requests."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any

import orjson
import urllib3

from benchmarks.store_queries import FIELDS, Json, Rows

_BULK_ROWS = 5000


class Index:
    def __init__(self, url: str, message: Json, shards: int) -> None:
        self._url = url
        self._http = urllib3.PoolManager(timeout=3600, headers={"Content-Type": "application/json"})
        types = dict.fromkeys(FIELDS, "keyword")
        types |= {"ts": "date", "status": "short", "latency_ms": "integer"}
        fields = {name: {"type": kind} for name, kind in types.items()} | {"message": message}
        settings = {
            "number_of_shards": shards,
            "number_of_replicas": 0,
            "refresh_interval": -1,
            "requests.cache.enable": False,
            "analysis.analyzer.tokens": {"type": "pattern", "pattern": r"[^\p{L}\p{N}]+"},
        }
        self._call("PUT", "", {"settings": {"index": settings}, "mappings": {"properties": fields}})

    def load(self, path: Path) -> None:
        def send(lines: list[bytes]) -> None:
            body = b'{"index":{}}\n'.join([b"", *lines])
            if self._call("POST", "/_bulk?filter_path=errors", body)["errors"]:
                raise SystemExit("OpenSearch refused an event")

        with path.open("rb") as file, ThreadPoolExecutor(4) as pool:
            while chunks := [c for _ in range(8) if (c := list(islice(file, _BULK_ROWS)))]:
                list(pool.map(send, chunks))
        self._call("POST", "/_refresh")

    def settle(self) -> int:
        """Merges it, and gives its bytes."""
        for step in ("/_forcemerge?max_num_segments=1", "/_refresh", "/_flush"):
            self._call("POST", step)
        return int(self._call("GET", "/_stats/store")["_all"]["total"]["store"]["size_in_bytes"])

    def search(self, request: Json) -> Rows:
        reply = self._call("POST", "/_search", request)
        if "aggregations" in reply:
            return list(_groups(reply["aggregations"], ()))
        if request.get("size") == 0:
            return [(reply["hits"]["total"]["value"],)]
        return [tuple(hit["_source"][name] for name in FIELDS) for hit in reply["hits"]["hits"]]

    def _call(self, method: str, path: str, body: Json | bytes | None = None) -> Any:
        data = orjson.dumps(body) if isinstance(body, dict) else body
        reply = self._http.request(method, self._url + path, body=data)
        if reply.status != 200:
            raise SystemExit(f"OpenSearch: {reply.data.decode()}")
        return orjson.loads(reply.data)


def _groups(node: Json, keys: tuple[Any, ...]) -> Iterator[tuple[Any, ...]]:
    match node.get("by"):
        case None:
            yield node["doc_count"], *keys
        case {"value": value}:
            yield value, *keys
        case {"values": values}:
            yield *values.values(), *keys
        case {"buckets": buckets}:
            for bucket in buckets:
                yield from _groups(bucket, (*keys, bucket.get("key_as_string", bucket["key"])))
