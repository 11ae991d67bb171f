"""The sandbox, memory, time limits, cancelling, and each catalog's caps."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import opsql
from opsql.engine.execution.control import Control
from opsql.engine.execution.duckdb_runner import DuckDB
from opsql.errors import SourceError

ENDLESS = "SELECT max(a.id * b.id + c.id * d.id + e.id) FROM " + ", ".join(
    f"mem.logs {name}" for name in "abcde"
)


@pytest.fixture
def installed(tmp_path, monkeypatch, connect, source):
    """Opens a home in which `source` is the catalog `ext`, as another package would add it."""
    package = tmp_path / "site" / "outside-1.0.dist-info"
    package.mkdir(parents=True)
    (package / "METADATA").write_text("Name: outside\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text("[opsql.connectors]\noutside = outside:Connector\n")
    monkeypatch.syspath_prepend(package.parent)
    module = SimpleNamespace(Connector=lambda catalog, settings: source)
    monkeypatch.setitem(sys.modules, "outside", module)
    return lambda more="", **options: connect(
        f'[catalogs.ext]\ntype = "outside"\n{more}', **options
    )


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM read_text('{file}')",
        "SELECT * FROM '{file}'",
        'SELECT * FROM "{file}"',
        "COPY (SELECT 1) TO '{file}'",
        "ATTACH '{file}.db'",
        "SET enable_external_access = true",
    ],
)
def test_neither_sql_nor_duckdb_reaches_files(conn, tmp_path, sql):
    file = tmp_path / "private.csv"
    file.write_text("a\n1\n")
    with pytest.raises(opsql.Error):
        conn.execute(sql.format(file=file), language="sql")
    duckdb = DuckDB(10**8)
    with pytest.raises(opsql.Error, match=r"disabled|locked"):
        list(duckdb.run(sql.format(file=file), {}, pa.schema([]), Control()))
    duckdb.close()
    assert file.read_text() == "a\n1\n"


@pytest.fixture
def big(source):
    """About 100 MB."""
    numbers = pa.arange(0, 250_000)
    texts = pc.utf8_rpad(numbers.cast(pa.string()), 400, "x")
    source.tables["big"] = pa.table({"n": numbers, "text": texts})
    return source


def test_a_sort_larger_than_the_memory_limit_spills(connect, big):
    conn = connect('[query]\nmemory_limit = "80MB"', big)
    cursor = conn.execute("SELECT n, text FROM mem.big ORDER BY -n")
    numbers = [batch[0] for batch in cursor.fetch_arrow_batches()]
    assert pa.concat_arrays(numbers) == pa.arange(249_999, -1, -1)


def test_a_join_larger_than_the_memory_limit_spills(connect, big):
    conn = connect('[query]\nmemory_limit = "80MB"\n', big)
    conn.execute("SET SESSION pushdown = false")
    sql = "SELECT count(*) FROM mem.big a JOIN mem.big b ON a.text = b.text AND a.n = b.n"
    assert conn.execute(sql).fetchall() == [(250_000,)]


def test_work_that_cannot_spill_names_the_limit(connect, big):
    conn = connect('[query]\nmemory_limit = "20MB"', big)
    with pytest.raises(opsql.OperationalError, match=r"20 MB.*memory_limit"):
        conn.execute("SELECT array_agg(text) FROM mem.big")


def test_timeout(connect, source):
    conn = connect('[query]\ntimeout = "200ms"', source)
    with pytest.raises(opsql.OperationalError, match=r"time limit of 0\.2 s"):
        conn.execute(ENDLESS)
    assert source.open_tables == 0


def test_cancel(conn, source):
    cursor = conn.cursor()
    source.before_batch = lambda _: threading.Timer(0.1, cursor.cancel).start()
    with pytest.raises(opsql.OperationalError, match="cancelled"):
        cursor.execute(ENDLESS)
    assert conn.execute("SELECT 1").fetchall() == [(1,)]


def test_a_silent_source_does_not_outlast_the_timeout(installed, source):
    def wait_until_closed(_):
        while source.open_tables:
            time.sleep(0.01)

    source.before_batch = wait_until_closed
    with pytest.raises(opsql.OperationalError, match="time limit"):
        installed(timeout=0.2).execute("SELECT * FROM ext.logs")


@pytest.mark.parametrize("sql", ["SELECT n FROM ext.big", "SELECT n + 1 FROM ext.big"])
def test_a_late_failure_is_never_a_shorter_answer(installed, source, sql):
    def fail_late(number):
        if number == 3:
            raise SourceError("ext", "a shard failed")

    source.tables["big"] = pa.table({"n": pa.arange(0, 50_000)})
    source.before_batch = fail_late
    cursor = installed().cursor()
    with pytest.raises(SourceError, match="catalog ext: a shard failed"):
        cursor.execute(sql).fetchall()
    with pytest.raises(opsql.Error):
        cursor.fetchall()
    assert source.open_tables == 0


def test_max_rows_counts_all_of_a_querys_tables(installed):
    conn = installed("max_rows = 305")
    assert len(conn.execute("SELECT id FROM ext.logs").fetchall()) == 300
    with pytest.raises(SourceError, match=r"catalog ext: .* more than 305 rows"):
        conn.execute("SELECT id FROM ext.logs UNION ALL SELECT cores FROM ext.hosts").fetchall()


def test_sources_are_read_at_once_up_to_the_cap(installed, source):
    active, most, pair = [], [], threading.Barrier(2, timeout=20)

    def work(_):
        active.append(1)
        most.append(len(active))
        pair.wait()
        time.sleep(0.02)
        active.pop()

    source.before_batch = work
    sql = " UNION ALL ".join(["SELECT id FROM ext.logs"] * 6)
    assert len(installed("max_concurrent_requests = 2").execute(sql).fetchall()) == 1800
    assert max(most) == 2


def test_threads_share_one_connection(conn):
    def work(worker):
        for step in range(5):
            conn.append("t", [{"worker": worker, "step": step}])
            count = conn.execute("SELECT count(*) FROM t WHERE worker = ?", [worker])
            total = conn.execute(f"SELECT sum(step * step) FROM t WHERE worker = {worker}")
            assert count.fetchall() == [(step + 1,)]
            assert total.fetchall() == [(sum(n * n for n in range(step + 1)),)]

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
