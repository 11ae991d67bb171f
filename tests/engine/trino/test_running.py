"""What Trino reads, and how a query there is watched and stopped."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pyarrow as pa
import pytest

import opsql
from opsql.engine.trino.publishing import Publisher
from opsql.errors import OperationalError, ProgrammingError
from tests.support.ledgers import events
from tests.support.server import OPSQL, serving
from tests.support.services import eventually

pytestmark = pytest.mark.cluster

QUERIES = "on-trino/trino/queries"


def seal(connection, rows, table="logs"):
    connection.append(table, rows)
    connection.engine.store.store.seal(table)


@pytest.fixture
def copied(monkeypatch):
    """How many rows each query wrote for Trino, beside those that it read in place."""
    counts, copy = [], Publisher._copied

    def counting(self, schema, batches, check):
        batches = list(batches)
        counts.append(sum(map(len, batches)))
        return copy(self, schema, batches, check)

    monkeypatch.setattr(Publisher, "_copied", counting)
    return counts


def test_segments_are_read_where_they_lie_and_fresh_rows_are_included(here, there, s3, copied):
    for first, unit in enumerate(("ms", "us", "ns")):
        times = pa.array(
            [1_700_000_000_123_456_789 // 10 ** (6 - 3 * first)] * 9000, pa.timestamp(unit, "UTC")
        )
        numbers = pa.array(range(9000), pa.int64() if first else pa.int32())
        seal(
            here,
            pa.table({"ts": times, "n": numbers, "k8s.Pod": ["a"] * 9000, f"only{first}": numbers}),
        )
    here.append("logs", [{"n": -1, "ts": datetime(2020, 1, 1, tzinfo=UTC)}])
    query = 'SELECT _time, "k8s.Pod", count(only1), sum(n) FROM logs GROUP BY 1, 2 ORDER BY 1'
    expected = here.execute(query).fetch_arrow_table()
    assert (there.execute(query).fetch_arrow_table(), len(expected), copied) == (expected, 4, [1])
    assert s3.keys(QUERIES) == []


def test_fields_that_trino_would_misread_are_converted_first(here, there, copied):
    wide = [{"n": n, "took": 1.5, f"rare{n}": n} for n in range(300)]
    seal(here, wide)
    seal(here, [{"n": 300, "took": "slow", "Level": "a", "level": "b", "o": [{"A.b": 1}]}])
    for columns in ("took", "rare299, rare0", '"Level", level', "o", "n"):
        query = f"SELECT {columns} FROM logs ORDER BY n"
        assert there.execute(query).fetchall() == here.execute(query).fetchall()
    assert copied == [300, 300, 1, 1, 0]


def test_a_merge_during_a_query_shows_no_row_twice(here, there, monkeypatch):
    for first in range(0, 30, 10):
        seal(here, events(range(first, first + 10)).drop_columns("_time"))
    register = Publisher._register

    def merging_first(*arguments):
        here.engine.store.store.compact("logs")
        return register(*arguments)

    monkeypatch.setattr(Publisher, "_register", merging_first)
    for _ in ("while three become one", "afterwards"):
        assert there.execute("SELECT count(*), count(DISTINCT n) FROM logs").fetchall() == [
            (30, 30)
        ]
    assert [len(here.engine.store.store.snapshot("logs").segments)] == [1]


def test_dropping_the_table_in_trino_leaves_the_segments(setting, here, there, monkeypatch):
    seal(here, [{"n": 1}])

    def drop(self, name):
        setting.trino.execute(f"DROP TABLE opsql.queries.{name}")

    with monkeypatch.context() as patch:
        patch.setattr(Publisher, "_withdraw", drop)
        assert there.execute("SELECT n FROM logs").fetchall() == [(1,)]
    assert there.execute("SELECT n FROM logs").fetchall() == [(1,)]


def test_the_store_joins_other_sources_and_trinos_own_tables(here, there, opensearch, clickhouse):
    opensearch.load("on_trino", [{"key": 1, "Tags": "a"}, {"key": 2, "Tags": "b"}])
    clickhouse.load("on_trino", "key UInt8, name String", [{"key": 1, "name": "one"}])
    seal(here, [{"key": 1}, {"key": 1}, {"key": 2}])
    query = """SELECT e."Tags", c.name, r.name, count(*) FROM logs JOIN es.on_trino e USING (key)
        LEFT JOIN ch.on_trino c ON c.key = e.key
        JOIN far."tpch.tiny".region r ON r.regionkey = e.key
        GROUP BY 1, 2, 3 ORDER BY 1"""
    expected = [("a", "one", "AMERICA", 2), ("b", None, "ASIA", 1)]
    assert there.execute(query).fetchall() == here.execute(query).fetchall() == expected


def test_trino_reads_elasticsearch_by_the_file_that_opsql_wrote(setting, there, opensearch):
    opensearch.load("by_trino", [{"key": 1}, {"key": 2}])
    assert there.execute('SELECT sum(key) FROM far."es.default".by_trino').fetchall() == [(3,)]
    assert ["ch"] in setting.trino.execute("SHOW CATALOGS")


def test_progress_is_reported_and_cancelling_stops_trino(setting, there):
    control = there.engine.new_control()
    slow = 'SELECT max(comment) FROM far."tpch.sf1000".lineitem'
    running = (
        "SELECT count(*) FROM system.runtime.queries WHERE state = 'RUNNING' AND source = 'opsql'"
    )
    with ThreadPoolExecutor(1) as pool:
        work = pool.submit(there.engine.execute, slow, (), there.session, control=control)
        eventually(lambda: control.progress.startswith("Trino: running"))
        assert setting.trino.execute(running) == [[1]]
        control.cancel()
        with pytest.raises(OperationalError, match="cancelled"):
            work.result(30)
    eventually(lambda: setting.trino.execute(running) == [[0]])


def test_the_engine_is_chosen_by_option_setting_or_statement(setting, home, here):
    seal(here, [{"n": 1}])
    explain = [OPSQL, "--home", home, "explain", "source=logs"]
    assert b"On Trino" in subprocess.check_output([*explain, "--engine", "trino"])
    query = [OPSQL, "--home", home, "query", "--engine", "trino", "--format", "csv", "source=logs"]
    assert subprocess.check_output(query).split() == [b"n", b"1"]
    with (
        serving(home, config=f'[query]\nengine = "trino"\n{setting.config}') as server,
        server.connect() as remote,
    ):
        assert ("On Trino:",) in remote.execute("EXPLAIN source=logs").fetchall()
        assert remote.execute("source=logs").fetchall() == [(1,)]
        remote.execute("SET SESSION engine = 'embedded'")
        assert ("On Trino:",) not in remote.execute("EXPLAIN source=logs").fetchall()
    (home / "opsql.toml").write_text("")
    with (
        opsql.connect(home, engine="trino") as alone,
        pytest.raises(ProgrammingError, match="trino"),
    ):
        alone.execute("SELECT 1")
