"""What sources are asked, and the ways in which a federated plan goes wrong."""

from datetime import UTC, datetime

import pyarrow as pa
import pytest

import opsql
from opsql.connectors.contract import Aggregate, Grouping, SortKey, Support, TimeBucket
from opsql.connectors.predicates import Compare, In
from tests.support.random_queries import comparable

TABLES = {
    "x": pa.table({"a": [1, 2]}),
    "y": pa.table({"b": [1, 9]}),
    "five": pa.table({"a": [5]}),
    "nullable": pa.table({"b": [1, None]}),
    "huge": pa.table({"n": [2**63 - 1, 2**63 - 1]}),
    "floats": pa.table({"k": [1, 2, 3], "f": [1.0, float("nan"), None]}),
}


@pytest.mark.parametrize("pushdown", [True, False])
@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("SELECT * FROM x RIGHT JOIN y ON a = b WHERE b = 1", [(1, 1)]),
        ("SELECT * FROM x LEFT JOIN y ON a = b WHERE b IS NULL", [(2, None)]),
        ("SELECT * FROM x LEFT JOIN y ON a = b AND a = 2 ORDER BY a", [(1, None), (2, None)]),
        ("SELECT * FROM five JOIN (x RIGHT JOIN y ON x.a = b) ON five.a = x.a", []),
        ("SELECT a FROM x WHERE a NOT IN (SELECT b FROM nullable)", []),
        ("SELECT * FROM (SELECT a FROM x ORDER BY a LIMIT 1) WHERE a = 2", []),
        ("SELECT count(*) FROM x WHERE a * a = 4", [(1,)]),
        ("SELECT a FROM x WHERE a * a = 4 LIMIT 1", [(2,)]),
        ("SELECT b FROM nullable ORDER BY b DESC LIMIT 1", [(1,)]),
        ("SELECT count(*), sum(a), max(7) FROM x WHERE a > 5", [(0, None, None)]),
        ("SELECT count(*) FROM x WHERE a > 5 GROUP BY 'k'", []),
        ("SELECT avg(n) FROM huge", [(2.0**63,)]),
        ("SELECT k FROM floats ORDER BY f DESC", [(2,), (1,), (3,)]),
        ("SELECT k FROM floats WHERE NOT (f < 5)", [(2,)]),
    ],
)
def test_trap(conn, source, sql, rows, pushdown):
    source.tables |= TABLES
    conn.execute("USE mem")
    conn.execute(f"SET SESSION pushdown = {pushdown}")
    assert conn.execute(sql).fetchall() == rows


def test_pushed_sum_overflows_like_a_local_one(conn, source):
    source.tables |= TABLES
    with pytest.raises(opsql.DataError, match="bigint"):
        conn.execute("SELECT sum(n) FROM mem.huge").fetchall()


def only_scan(conn, source, text):
    conn.execute(text).fetchall()
    [(_, scan)] = source.scans
    return scan


def test_function_of_time_becomes_a_range(conn, source):
    scan = only_scan(conn, source, "SELECT id FROM mem.logs WHERE date(ts) = DATE '2024-03-02'")
    day_ns = int(datetime(2024, 3, 2, tzinfo=UTC).timestamp()) * 10**9
    assert scan.columns == ("id",)
    assert scan.filters[0].operands == (
        Compare("ts", ">=", day_ns),
        Compare("ts", "<", day_ns + 86_400 * 10**9),
    )


def test_the_clock_is_sent_as_a_constant(conn, source):
    scan = only_scan(conn, source, "SELECT id FROM mem.logs WHERE ts > now() - INTERVAL '1' HOUR")
    [bound] = scan.filters
    assert bound.value / 1e9 == pytest.approx(datetime.now(UTC).timestamp() - 3600, abs=60)


def test_histogram_is_grouped_by_the_source(conn, source):
    scan = only_scan(conn, source, "source=mem.logs | stats count() by span(ts, 1h)")
    assert scan.grouping == Grouping((TimeBucket("ts", 3600 * 10**9),), (Aggregate("count"),))


def test_newest_rows_are_chosen_by_the_source(conn, source):
    scan = only_scan(conn, source, "SELECT id FROM mem.logs ORDER BY ts DESC OFFSET 2 LIMIT 5")
    assert (scan.order, scan.limit) == ((SortKey("ts", True, False),), 7)


def test_nothing_is_pushed_above_an_inexact_filter(conn, source, reference):
    source.support = Support.SUPERSET
    sql = "SELECT count(*) FROM {}logs WHERE status = 500"
    assert conn.execute(sql.format("mem.")).fetchall() == reference.rows(sql.format(""))
    assert "checked again" in conn.engine.explain(sql.format("mem."))


@pytest.mark.parametrize(
    "text",
    [
        "source=mem.logs timeout | stats count()",
        "source=mem.logs | stats count() by span(ts, 1h), level",
        "source=mem.logs status>=500 | top 3 host",
        "source=mem.logs timeout | sort -ts | head 100",
        "SELECT level, avg(bytes) FROM mem.logs GROUP BY level ORDER BY 2 DESC",
    ],
)
def test_what_a_source_answers_does_not_pass_through_duckdb(conn, text):
    assert "without DuckDB" in conn.engine.explain(text)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT n FROM mem.big JOIN few ON n = k",
        "SELECT n FROM few LEFT JOIN mem.big ON n = k",
        "SELECT n FROM mem.big WHERE n IN (SELECT k FROM few)",
        "SELECT n FROM mem.big, few WHERE n = k GROUP BY n",
    ],
)
def test_join_keys_reach_the_large_side(conn, source, sql):
    source.tables["big"] = pa.table({"n": pa.arange(0, 50_000)})
    conn.append("few", [{"k": 7}, {"k": 40_000}])
    assert sorted(conn.execute(sql).fetchall()) == [(7,), (40_000,)]
    assert In("n", (7, 40_000)) in source.scans[-1][1].filters
    assert source.rows_given < 10


def test_a_side_without_keys_spares_the_other(conn, source):
    conn.append("few", [{"k": 7}])
    assert conn.execute("SELECT * FROM few JOIN mem.logs ON id = k WHERE k > 7").fetchall() == []
    assert source.scans == []


@pytest.mark.parametrize("fraction", [0, 0.1, 0.5, 0.95, 0.999, 1])
def test_percentile_from_counts_equals_that_of_the_rows(conn, source, fraction):
    sql = f"""SELECT host, approx_percentile(bytes, {fraction}), count(*),
        approx_percentile(status, {fraction}) FILTER (WHERE level = 'warn')
        FROM mem.logs WHERE id < 40 GROUP BY 1 ORDER BY 1"""
    pushed = conn.execute(sql).fetchall()
    assert source.scans[-1][1].grouping
    conn.execute("SET SESSION pushdown = false")
    assert pushed == conn.execute(sql).fetchall()


@pytest.mark.parametrize("pipes", ["stats count(), avg(bytes) by host", "sort -id | head 5"])
def test_tables_searched_together_each_do_their_part(conn, source, pipes):
    conn.append("other", [{"ts": "2024-03-09T00:00:00Z", "message": "disk", "bytes": 1}])
    search = f"source=mem.logs,other disk | {pipes}"
    pushed = conn.execute(search).fetchall()
    assert source.rows_given < 10
    conn.execute("SET SESSION pushdown = false")
    assert pushed == conn.execute(search).fetchall()


@pytest.mark.parametrize("zone", ["Asia/Kathmandu", "Australia/Lord_Howe", "Pacific/Pago_Pago"])
@pytest.mark.parametrize("key", ["date_trunc('day', ts)", "date_trunc('hour', ts)", "hour(ts)"])
def test_days_and_hours_of_a_zone_are_pushed(connect, source, zone, key):
    # Around the night on which Lord Howe's clocks go back half an hour.
    start_s = int(datetime(2024, 4, 3, tzinfo=UTC).timestamp())
    times = pa.arange(start_s, start_s + 9 * 86_400, 70).cast(pa.timestamp("s", "UTC"))
    source.tables["t"] = pa.table({"ts": times})
    conn = connect(source=source, zone=zone)
    days = "date(ts) IN (DATE '2024-04-06', DATE '2024-04-07')"
    sql = f"SELECT {key}, count(*) FROM mem.t WHERE {days} GROUP BY 1 ORDER BY 1"
    pushed = conn.execute(sql).fetch_arrow_table()
    assert source.rows_given <= 6 * 96
    conn.execute("SET SESSION pushdown = false")
    assert pushed == conn.execute(sql).fetch_arrow_table()


def test_objects_are_rebuilt_without_duckdb(conn):
    conn.append("t", [{"o": {"a": 1, "p": {"b": "x"}}}, {"o": {"a": 2}}, {"n": 1}])
    assert "without DuckDB" in conn.engine.explain("source=t | fields o | head 5")
    objects = [o for (o,) in conn.execute("source=t | fields o | head 5")]
    assert objects == [{"a": 1, "p": {"b": "x"}}, {"a": 2, "p": None}, None]


def test_tables_are_grouped_before_they_are_joined(conn, source, reference):
    conn.append("hosts", source.tables["hosts"])
    sql = "SELECT rack, count(*), avg(bytes) FROM hosts JOIN {}logs ON host = name GROUP BY rack"
    got = conn.execute(sql.format("mem.")).fetchall()
    assert comparable(got) == comparable(reference.rows(sql.format("")))
    assert source.scans[-1][1].grouping.keys == ("host",)
    assert source.rows_given < 10
