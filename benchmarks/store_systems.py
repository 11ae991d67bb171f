"""opsql and its peers, each loaded and asked through its own Python interface."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

import orjson
import urllib3

import opsql
from benchmarks.store_queries import FIELDS, Json, Question, Rows
from benchmarks.timing import Usage, run_measured
from opsql.connectors.store.groups import PARTIAL
from opsql.storage.segments import cache

_BULK_ROWS = 10_000


class System(Protocol):
    name: str

    def load(self, path: Path) -> None:
        """Return once the events are fsynced and indexed."""

    def settle(self) -> int:
        """Do any merging that helps queries, untimed, and give the bytes on disk."""

    def ask(self, question: Question) -> Rows | None:
        """None if the system cannot answer it."""


def _bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


class Opsql:
    name = "opsql"

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self._home = folder
        self._cursor = stack.enter_context(opsql.connect(folder)).cursor()

    def command(self, *arguments: str | Path) -> Usage:
        program = Path(sys.executable).with_name("opsql")
        return run_measured([program, "--home", self._home, *arguments])

    def load(self, path: Path) -> None:
        self.ingest = self.command("ingest", path, "--table", "logs")

    def settle(self) -> int:
        return _bytes_in(self._home)

    def ask(self, question: Question) -> Rows:
        rows: Rows = self._cursor.execute(f"source=logs {question.search}").fetchall()
        return rows

    def forget_results(self) -> None:
        cache.forget(lambda _, key: key[0] == PARTIAL)


class ClickHouse:
    name = "ClickHouse"

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        import chdb

        self._session = chdb.connect(str(folder))
        stack.callback(self._session.close)
        for statement in (
            "SET use_query_condition_cache = 0, session_timezone = 'UTC'",
            "SET date_time_input_format = 'best_effort'",
            """CREATE TABLE IF NOT EXISTS logs (
                ts DateTime64(3, 'UTC') CODEC(Delta, ZSTD(1)),
                level LowCardinality(String) CODEC(ZSTD(1)),
                service LowCardinality(String) CODEC(ZSTD(1)),
                host LowCardinality(String) CODEC(ZSTD(1)),
                status UInt16 CODEC(ZSTD(1)),
                latency_ms UInt32 CODEC(T64, ZSTD(1)),
                trace_id String CODEC(ZSTD(1)),
                message String CODEC(ZSTD(1)),
                INDEX words lower(message) TYPE text(tokenizer = splitByNonAlpha),
                INDEX traces trace_id TYPE bloom_filter(0.001) GRANULARITY 1
            ) ENGINE = MergeTree ORDER BY ts SETTINGS fsync_after_insert = 1""",
        ):
            self._session.query(statement)

    def load(self, path: Path) -> None:
        self._session.query(
            "INSERT INTO logs SELECT * FROM file({path:String}, JSONEachRow)",
            params={"path": str(path)},
        )

    def settle(self) -> int:
        self._session.query("OPTIMIZE TABLE logs FINAL")
        size = "SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND table = 'logs'"
        return int(self._rows(size)[0][0])

    def ask(self, question: Question) -> Rows:
        return self._rows(question.clickhouse)

    def _rows(self, sql: str) -> Rows:
        # The quickest of chdb's ways to get small results into Python.
        lines = self._session.query(sql, "JSONCompactEachRow").bytes().splitlines()
        return [tuple(orjson.loads(line)) for line in lines]


class OpenSearch:
    name = "OpenSearch"

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        from tests.support.services import opensearch_server

        self._url = stack.enter_context(opensearch_server(heap="4g"))
        self._http = urllib3.PoolManager(timeout=3600)
        types = dict.fromkeys(FIELDS, "keyword")
        types |= {"ts": "date", "status": "short", "latency_ms": "integer"}
        fields: Json = {name: {"type": kind} for name, kind in types.items()}
        fields["message"] = {"type": "text", "analyzer": "pattern", "norms": False}
        settings = {"number_of_replicas": 0, "refresh_interval": -1, "requests.cache.enable": False}
        self._call("PUT", "", {"settings": {"index": settings}, "mappings": {"properties": fields}})

    def load(self, path: Path) -> None:
        from concurrent.futures import ThreadPoolExecutor

        def send(lines: list[bytes]) -> None:
            body = b'{"index":{}}\n'.join([b"", *lines])
            if self._call("POST", "/_bulk?filter_path=errors", body)["errors"]:
                raise SystemExit("OpenSearch refused an event")

        with path.open("rb") as file, ThreadPoolExecutor(4) as pool:
            while chunks := [c for _ in range(8) if (c := list(islice(file, _BULK_ROWS)))]:
                list(pool.map(send, chunks))
        self._call("POST", "/_refresh")

    def settle(self) -> int:
        self._call("POST", "/_forcemerge?max_num_segments=1")
        self._call("POST", "/_refresh")
        self._call("POST", "/_flush")
        return int(self._call("GET", "/_stats/store")["_all"]["total"]["store"]["size_in_bytes"])

    def ask(self, question: Question) -> Rows | None:
        if question.opensearch is None:
            return None
        reply = self._call("POST", "/_search", question.opensearch)
        if "aggregations" in reply:
            return list(_flattened(reply["aggregations"], ()))
        if question.opensearch.get("size") == 0:
            return [(reply["hits"]["total"]["value"],)]
        return [tuple(hit["_source"][name] for name in FIELDS) for hit in reply["hits"]["hits"]]

    def _call(self, method: str, path: str, body: Json | bytes | None = None) -> Any:
        reply = self._http.request(
            method,
            f"{self._url}/bench-logs{path}",
            body=orjson.dumps(body) if isinstance(body, dict) else body,
            headers={"Content-Type": "application/json"},
        )
        if reply.status != 200:
            raise SystemExit(f"OpenSearch: {reply.data.decode()}")
        return orjson.loads(reply.data)


def _flattened(node: Json, keys: tuple[Any, ...]) -> Iterator[tuple[Any, ...]]:
    if "by" not in node:
        yield node["doc_count"], *keys
    elif "values" in node["by"]:
        yield *node["by"]["values"].values(), *keys
    else:
        for bucket in node["by"]["buckets"]:
            yield from _flattened(bucket, (*keys, bucket.get("key_as_string", bucket["key"])))


def in_common_form(rows: Rows) -> Rows:
    """Each system spells times in its own way."""

    def common(value: Any) -> Any:
        if isinstance(value, str) and value[:2] == "20" and value[4:5] == "-":
            value = datetime.fromisoformat(value)
        return value.replace(tzinfo=None) if isinstance(value, datetime) else value

    return [tuple(map(common, row)) for row in rows]
