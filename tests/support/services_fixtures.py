"""The `opensearch` and `clickhouse` fixtures, for tests marked `services`.

OPSQL_TEST_OPENSEARCH and OPSQL_TEST_CLICKHOUSE may each hold the URL of a server already running
on loopback. Tests replace the indices and tables that they name, so never name one in real use.
"""

from dataclasses import dataclass

import orjson
import pytest
import urllib3

from tests.support.services import clickhouse_server, given_or_started, opensearch_server


@dataclass
class OpenSearch:
    url: str

    @property
    def settings(self):
        """The catalog's settings, as opsql.toml would give them."""
        return {"type": "elasticsearch", "url": self.url}

    def request(self, method, path, body=None):
        reply = urllib3.request(
            method,
            self.url + path,
            body=body if body is None or isinstance(body, bytes) else orjson.dumps(body),
            headers={"Content-Type": "application/json"},
            timeout=120,
        )
        assert reply.status < 300, reply.data
        return reply.json()

    def load(self, index, documents, properties=None, *, shards=1, settings=None, mappings=None):
        """Replace an index with one that holds these documents, ready to search."""
        self.request("DELETE", f"/{index}?ignore_unavailable=true")
        definition = {
            "settings": {"number_of_shards": shards, "number_of_replicas": 0, **(settings or {})},
            "mappings": {"properties": properties or {}, **(mappings or {})},
        }
        self.request("PUT", f"/{index}", definition)
        self.add(index, documents)

    def add(self, index, documents):
        lines = [b'{"create":{}}\n%b\n' % orjson.dumps(document) for document in documents]
        for start in range(0, len(lines), 20_000):
            reply = self.request("POST", f"/{index}/_bulk", b"".join(lines[start : start + 20_000]))
            assert not reply["errors"], next(i for i in reply["items"] if "error" in i["create"])
        self.request("POST", f"/{index}/_refresh")


@dataclass
class ClickHouse:
    url: str

    @property
    def settings(self):
        """The catalog's settings, as opsql.toml would give them."""
        return {"type": "clickhouse", "url": self.url}

    def execute(self, sql):
        """Run one statement, and return its answer as tab-separated text."""
        reply = urllib3.request("POST", self.url, body=sql.encode(), timeout=120)
        assert reply.status == 200, reply.data
        return reply.data.decode().removesuffix("\n")

    def load(self, table, columns, rows=(), engine="MergeTree ORDER BY tuple()"):
        """Replace a table. `columns` is as in CREATE TABLE, and rows are dicts."""
        self.execute(f"DROP TABLE IF EXISTS {table} SYNC")
        self.execute(f"CREATE TABLE {table} ({columns}) ENGINE = {engine}")
        if lines := b"\n".join(orjson.dumps(row, default=str) for row in rows).decode():
            lenient = "SETTINGS date_time_input_format = 'best_effort'"
            self.execute(f"INSERT INTO {table} {lenient} FORMAT JSONEachRow\n{lines}")


@pytest.fixture(scope="session")
def opensearch():
    with given_or_started("OPSQL_TEST_OPENSEARCH", opensearch_server) as url:
        yield OpenSearch(url)


@pytest.fixture(scope="session")
def clickhouse():
    with given_or_started("OPSQL_TEST_CLICKHOUSE", clickhouse_server) as url:
        yield ClickHouse(url)
