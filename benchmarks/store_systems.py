"""opsql and its peers, each loaded and asked through its own Python interface."""

import re
import sys
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import Any, Protocol

import orjson

import opsql
from benchmarks.opensearch import Index
from benchmarks.store_queries import Question, Rows
from benchmarks.timing import Usage, run_measured
from opsql.connectors.store.groups import PARTIAL
from opsql.storage.segments import cache

_TIME = re.compile(r"20\d\d-[\d:.TZ +-]+")


class System(Protocol):
    name: str

    def load(self, path: Path) -> None:
        """Return once the events are fsynced and indexed."""

    def empty(self) -> bool:
        """Make ready for another load, unless one takes too long to repeat."""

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

    def empty(self) -> bool:
        self._cursor.execute("DROP TABLE logs")
        return True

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

    def empty(self) -> bool:
        self._session.query("TRUNCATE TABLE logs SYNC")
        return True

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


class OpenSearch(Index):
    name = "OpenSearch"

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        from tests.support.services import opensearch_server

        url = stack.enter_context(opensearch_server(heap="4g"))
        message = {"type": "text", "analyzer": "tokens", "norms": False}
        super().__init__(f"{url}/bench-logs", message, shards=1)

    def empty(self) -> bool:
        return False

    def ask(self, question: Question) -> Rows | None:
        return None if question.opensearch is None else self.search(question.opensearch)


def in_common_form(rows: Rows) -> Rows:
    """Each system spells times in its own way."""

    def common(value: Any) -> Any:
        if isinstance(value, str) and _TIME.fullmatch(value):
            value = datetime.fromisoformat(value)
        return value.replace(tzinfo=None) if isinstance(value, datetime) else value

    return [tuple(map(common, row)) for row in rows]
