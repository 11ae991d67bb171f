"""Times opsql over OpenSearch and ClickHouse, beside hand-written requests and beside Trino."""

import argparse
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

import clickhouse_connect
import orjson
import pyarrow.compute as pc
import trino

import opsql
from benchmarks import corpus
from benchmarks.federation_queries import Question, export, suite
from benchmarks.opensearch import Index
from benchmarks.store_queries import FIELDS, Rows
from benchmarks.store_systems import in_common_form
from benchmarks.timing import print_table, run_measured, timed
from tests.support.services import clickhouse_server, opensearch_server
from tests.support.services_trino import trino_server

TABLE = "bench_logs"

_WARM_UP = 3
_WARM_UP_SECONDS = 1
_TRINO_REPEATS = 2
_EXPORTED_ROWS = 1_000_000

Ask = Callable[[Question], Rows]
Suite = dict[str, list[Question]]


class OpenSearch(Index):
    def __init__(self, url: str) -> None:
        super().__init__(f"{url}/{TABLE}", {"type": "text"}, shards=2)

    def ask(self, question: Question) -> Rows:
        return self.search(question.opensearch)

    def forget(self) -> None:
        """Several kinds look for the same words, which the cache of filters would soon hold."""
        self._call("POST", "/_cache/clear?query=true")


class ClickHouse:
    def __init__(self, url: str) -> None:
        self._client = clickhouse_connect.get_client(
            dsn=url, compress=False, autogenerate_session_id=False
        )

    def load(self, events: Path) -> None:
        self._client.raw_query(
            f"""CREATE TABLE {TABLE} (
                ts DateTime64(3, 'UTC'), level LowCardinality(String),
                service LowCardinality(String), host LowCardinality(String),
                status UInt16, latency_ms UInt32, trace_id String, message String,
                INDEX words lower(message) TYPE text(tokenizer = splitByNonAlpha),
                INDEX traces trace_id TYPE bloom_filter(0.001) GRANULARITY 1
            ) ENGINE = MergeTree ORDER BY ts"""
        )
        self._client.raw_query(
            f"INSERT INTO {TABLE} SELECT * FROM file('{events}', JSONEachRow)"
            " SETTINGS date_time_input_format = 'best_effort'"
        )
        self._client.raw_query(f"OPTIMIZE TABLE {TABLE} FINAL")

    def ask(self, question: Question) -> Rows:
        sql = question.clickhouse.format(t=TABLE)
        lines = self._client.raw_query(f"{sql} FORMAT JSONCompactEachRow").splitlines()
        return [tuple(orjson.loads(line)) for line in lines]


def _check(question: Question, ours: Rows, theirs: Rows) -> None:
    left, right = (question.comparable(in_common_form(rows)) for rows in (ours, theirs))
    if not ours or left != right:
        raise SystemExit(f"the answers differ on {question.sql}:\n{ours[:5]}\n{theirs[:5]}")


def through(connection: Any, catalog: str) -> Ask:
    return lambda question: connection.execute(
        question.sql.format(t=f"{catalog}.{TABLE}")
    ).fetchall()


def _warm(ask: Ask, question: Question) -> None:
    """A JVM compiles a path only once it is hot, and the two sides take different paths."""
    deadline = time.monotonic() + _WARM_UP_SECONDS
    while time.monotonic() < deadline:
        ask(question)


def beside_native(
    name: str, ours: Ask, native: Ask, questions: Suite, forget: Callable[[], None] = lambda: None
) -> dict[str, float]:
    """Prints a table, and gives opsql's milliseconds."""
    rows: list[list[str | float]] = []
    medians = {}
    for repeats in questions.values():
        for ask in (ours, native):
            _warm(ask, repeats[0])
    for kind, repeats in questions.items():
        forget()
        times: dict[Ask, list[float]] = {ours: [], native: []}
        for number, question in enumerate(repeats):
            answers = {}
            # Whichever goes second finds the server's caches warmer.
            for ask in (ours, native) if number % 2 else (native, ours):
                seconds, answers[ask] = timed(partial(ask, question))
                times[ask].append(1000 * seconds)
            _check(question, answers[ours], answers[native])
        medians[kind], theirs = (median(times[ask][_WARM_UP:]) for ask in (ours, native))
        is_met = medians[kind] <= 1.25 * theirs + 5
        rows.append(
            [kind, medians[kind], theirs, medians[kind] / theirs, "yes" if is_met else "NO"]
        )
    print_table([name, "opsql, ms", "native, ms", "ratio", "within 1.25 times + 5 ms"], rows)
    return medians


def beside_trino(cursor: Any, ours: Ask, medians: dict[str, float], questions: Suite) -> None:
    """Trino takes up to minutes on each, so it is given its best of a few."""
    rows: list[list[str | float]] = []
    ratios = []
    for kind, repeats in questions.items():
        times = []
        for question in repeats[:_TRINO_REPEATS]:
            sql = question.trino.format(t=TABLE)
            seconds, answer = timed(lambda sql=sql: cursor.execute(sql).fetchall())  # type: ignore[misc]
            _check(question, ours(question), answer)
            times.append(1000 * seconds)
        ratios.append(min(times) / medians[kind])
        rows.append([kind, medians[kind], min(times), ratios[-1]])
    rows.append(["geometric mean", "", "", geometric_mean(ratios)])
    print_table(["OpenSearch", "opsql, ms", "Trino, ms", "times faster"], rows)


def time_export(connection: Any, cursor: Any, home: Path, total: int) -> None:
    """Both answers are checked by their rows and the sum of a column."""

    def ours(sql: str) -> tuple[int, int]:
        batches = connection.execute(sql.format(t=f"es.{TABLE}")).fetch_arrow_batches()
        totals = [(len(batch), pc.sum(batch["latency_ms"]).as_py() or 0) for batch in batches]
        return sum(rows for rows, _ in totals), sum(part for _, part in totals)

    def theirs(sql: str) -> tuple[int, int]:
        latencies = [row[FIELDS.index("latency_ms")] for row in cursor.execute(sql.format(t=TABLE))]
        return len(latencies), sum(latencies)

    table: list[list[str | float]] = []
    for share in (4, 1):
        sql = export(min(_EXPORTED_ROWS, total) // share, total)
        (seconds, found), (trino_seconds, wanted) = (timed(partial(f, sql)) for f in (ours, theirs))
        if found != wanted:
            raise SystemExit(f"the exports differ: {found} and {wanted}")
        program = Path(sys.executable).with_name("opsql")
        query = ["query", sql.format(t=f"es.{TABLE}"), "--format", "parquet"]
        usage = run_measured([program, "--home", home, *query])
        table.append([f"{found[0]:,}", seconds, trino_seconds, usage.peak_megabytes])
    print_table(["rows exported", "opsql, s", "Trino, s", "peak MB of `opsql query`"], table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--without-trino", action="store_true")
    arguments = parser.parse_args()
    Path(".bench").mkdir(exist_ok=True)
    with ExitStack() as stack:
        home = Path(stack.enter_context(TemporaryDirectory(dir=".bench"))).absolute()
        events = home / "events.jsonl"
        questions = suite(corpus.write(events, arguments.rows))
        heap = "4g" if arguments.rows >= _EXPORTED_ROWS else "1g"
        urls = {
            "es": stack.enter_context(opensearch_server(heap)),
            "ch": stack.enter_context(clickhouse_server(home / "clickhouse")),
        }
        (home / "opsql.toml").write_text(
            f'[catalogs.es]\ntype = "elasticsearch"\nurl = "{urls["es"]}"\n'
            f'[catalogs.ch]\ntype = "clickhouse"\nurl = "{urls["ch"]}"\n'
        )
        opensearch, clickhouse = OpenSearch(urls["es"]), ClickHouse(urls["ch"])
        print(f"loading {arguments.rows:,} events into each source", file=sys.stderr)
        opensearch.load(events)
        opensearch.settle()
        clickhouse.load(events)
        connection = stack.enter_context(opsql.connect(home))
        beside_native("ClickHouse", through(connection, "ch"), clickhouse.ask, questions)
        ours = through(connection, "es")
        medians = beside_native("OpenSearch", ours, opensearch.ask, questions, opensearch.forget)
        if arguments.without_trino:
            return
        catalog = {
            "connector.name": "elasticsearch",
            "elasticsearch.host": "127.0.0.1",
            "elasticsearch.port": urlsplit(urls["es"]).port,
            "elasticsearch.ignore-publish-address": "true",
            "elasticsearch.request-timeout": "10m",
        }
        url = stack.enter_context(
            trino_server(
                heap, {"es": catalog}, probe=f"SELECT host FROM es.default.{TABLE} LIMIT 1"
            )
        )
        session = {"user": "bench", "catalog": "es", "schema": "default", "timezone": "UTC"}
        peer = stack.enter_context(closing(trino.dbapi.connect(url, **session)))
        beside_trino(peer.cursor(), ours, medians, questions)
        time_export(connection, peer.cursor(legacy_primitive_types=True), home, arguments.rows)


if __name__ == "__main__":
    main()
