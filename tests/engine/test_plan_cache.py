import time
from datetime import UTC, datetime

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


@pytest.mark.parametrize("test", ["ts >= TIMESTAMP '{}'", "ts < TIMESTAMP '{} UTC'", "ts > ?"])
def test_other_times_need_no_planning(conn, reference, plannings, test):
    [(first, last)] = conn.execute("SELECT min(ts), max(ts) FROM mem.logs").fetchall()
    plannings.clear()
    for fifth in range(1, 5):
        moment = first + (last - first) * fifth / 5
        text = f"{moment:%Y-%m-%d %H:%M:%S.%f}"
        sql = f"SELECT count(*) FROM mem.logs WHERE {test.format(text)}"
        got = conn.execute(sql, [moment] if "?" in test else []).fetchall()
        sign = test.split()[1]
        assert got == reference.rows(f"SELECT count(*) FROM logs WHERE ts {sign} '{text}+00'")
    assert len(plannings) == 2


def test_times_are_planned_anew_where_the_offset_varies(conn):
    conn.append("t", [{"ts": datetime(2025, 7, 1, 11, 30, tzinfo=UTC)}])
    conn.execute("SET TIME ZONE 'Europe/London'")
    counts = [
        conn.execute(f"SELECT count(*) FROM t WHERE ts >= TIMESTAMP '2025-{day} 12:00'").fetchone()
        for day in ("01-01", "01-02", "01-03", "07-01", "07-02")
    ]
    assert counts == [(1,), (1,), (1,), (1,), (0,)]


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
