import time

import pytest

from opsql.engine import queries


@pytest.fixture
def plannings(monkeypatch):
    """Counts the queries that are planned anew."""
    planned, plan_query = [], queries.plan_query

    def counting(*arguments, **options):
        planned.append(arguments[0])
        return plan_query(*arguments, **options)

    monkeypatch.setattr(queries, "plan_query", counting)
    return planned


@pytest.mark.parametrize(
    "text",
    [
        "source=mem.logs message={word} status>={status} | stats count()",
        "SELECT count(*) FROM mem.logs WHERE match_text('{word}', message) AND status >= {status}",
        "SELECT count(*) FROM mem.logs WHERE match_text(?, message) AND status >= ?",
    ],
)
def test_a_shape_seen_twice_needs_no_planning(conn, reference, plannings, text):
    for word, status in [("disk", 200), ("full", 404), ("login", 500), ("disk", 503)]:
        parameters = (word, status) if "?" in text else ()
        got = conn.execute(text.format(word=word, status=status), parameters).fetchall()
        assert got == reference.rows(
            f"SELECT count(*) FROM logs WHERE message LIKE '%{word}%' AND status >= {status}"
        )
    assert len(plannings) == 2


def test_a_value_that_the_engine_itself_tests_is_not_reused(conn, reference):
    sql = "SELECT count(*) FROM {}logs WHERE status = {} OR bytes * 2 < 9"
    for status in (200, 404, 500, 503):
        got = conn.execute(sql.format("mem.", status)).fetchall()
        assert got == reference.rows(sql.format("", status))


def test_a_value_outside_the_fields_type_is_planned_anew(conn):
    conn.append("small", [{"n": 1}], schema={"n": "byte"})
    counts = [
        conn.execute("SELECT count(*) FROM small WHERE n < ?", [bound]).fetchone()[0]
        for bound in (0, 1, 2, 1000, -1000, 1.5, None)
    ]
    assert counts == [0, 0, 1, 1, 0, 1, 0]


def test_relative_times_move_with_the_clock(conn, source, plannings):
    for _ in range(4):
        started_ns = time.time_ns()
        conn.execute("source=mem.logs earliest=-1h | stats count()").fetchall()
        [bound] = source.scans[-1][1].filters
        assert bound.value >= started_ns - 3600 * 10**9 - 1000
        time.sleep(0.002)
    assert len(plannings) == 2


def test_a_new_field_and_a_new_type_are_seen(conn):
    conn.append("t", [{"a": 1}])
    assert conn.execute("SELECT * FROM t").fetchall() == [(1,)]
    conn.append("t", [{"a": "x", "b": 2}])
    assert conn.execute("SELECT * FROM t").fetchall() == [("1", None), ("x", 2)]


def test_sessions_do_not_share_plans(conn):
    sql = "SELECT hour(min(ts)) FROM mem.logs"
    [(utc,)] = conn.execute(sql).fetchall()
    conn.execute("SET TIME ZONE 'Asia/Tokyo'")
    assert conn.execute(sql).fetchall() == [(utc + 9,)]
