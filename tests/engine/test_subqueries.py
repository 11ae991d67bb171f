"""Joins, windows and groupings that ClickHouse runs whole."""

import pytest

import opsql

pytestmark = pytest.mark.services

BIG = 2**63 - 1


@pytest.fixture(scope="module")
def conn(tmp_path_factory, clickhouse):
    home = tmp_path_factory.mktemp("home")
    (home / "opsql.toml").write_text(
        f'[catalogs.ch]\ntype = "clickhouse"\nurl = "{clickhouse.url}"'
    )
    rows = [{"k": 1, "n": BIG, "s": "it's"}, {"k": 2, "n": BIG, "s": "b"}, {"k": 3, "s": "b"}]
    clickhouse.load("whole_a", "k UInt8, n Nullable(Int64), s String", rows)
    clickhouse.load("whole_b", "k Int64, v Int32", [{"k": 2, "v": 5}, {"k": 9, "v": 7}])
    with opsql.connect(home) as connection:
        connection.execute("USE ch")
        yield connection


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        (
            "SELECT a.k, b.k, v FROM whole_a a FULL JOIN whole_b b ON a.k = b.k ORDER BY 1",
            [(1, None, None), (2, 2, 5), (3, None, None), (None, 9, 7)],
        ),
        ("SELECT s, v FROM whole_a a, whole_b b WHERE a.k = b.k AND v > a.k", [("b", 5)]),
        (
            "SELECT count(*), sum(v), avg(v), min(s), count(DISTINCT s)"
            " FROM whole_a a JOIN whole_b b ON a.k = b.k AND v = a.k",
            [(0, None, None, None, 0)],
        ),
        (
            "SELECT k, lag(k) OVER (PARTITION BY s ORDER BY k), rank() OVER (ORDER BY s),"
            " sum(k) OVER (ORDER BY k ROWS BETWEEN 1 PRECEDING AND CURRENT ROW)"
            " FROM whole_a ORDER BY k",
            [(1, None, 3, 1), (2, None, 1, 3), (3, 2, 1, 5)],
        ),
        ("SELECT k FROM whole_a WHERE k IN (SELECT k FROM whole_b)", [(2,)]),
        ("SELECT s, count(*) FROM whole_a GROUP BY s ORDER BY 2 DESC LIMIT 1", [("b", 2)]),
        ("SELECT count(DISTINCT s) FROM whole_a", [(2,)]),
        ("SELECT k FROM whole_a WHERE n > k AND (s = 'it''s' OR n < k)", [(1,)]),
        ("SELECT count(*) FROM (SELECT k FROM whole_a UNION SELECT k FROM whole_b)", [(4,)]),
    ],
)
def test_one_request_gives_the_answer(conn, sql, rows):
    assert conn.execute(sql).fetchall() == rows
    plan = conn.engine.explain(sql, conn.session, analyzes=True)
    assert plan.count("  gave ") == 1
    assert f"  gave {len(rows)} row" in plan


@pytest.mark.parametrize("value", ["n + a.k", "sum(n) OVER ()", "CAST(n AS integer)"])
def test_overflow_is_an_error(conn, value):
    sql = f"SELECT {value} FROM whole_a a LEFT JOIN whole_b b ON a.k = b.k LIMIT 9"
    with pytest.raises(opsql.DatabaseError):
        conn.execute(sql).fetchall()


def test_a_function_that_differs_there_runs_here(conn):
    sql = "SELECT v / a.k, upper(s || 'é') FROM whole_a a JOIN whole_b b ON a.k = b.k"
    assert conn.execute(sql).fetchall() == [(2, "BÉ")]
    assert " JOIN " in conn.engine.explain(sql, conn.session)
