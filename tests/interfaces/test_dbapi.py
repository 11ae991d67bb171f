from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest

import opsql
from opsql.interfaces.dbapi import DATETIME, NUMBER, STRING


@pytest.fixture
def conn(tmp_path):
    with opsql.connect(tmp_path) as connection:
        yield connection


def test_appended_rows_are_seen_in_both_languages_and_after_reopening(tmp_path):
    rows = [{"host": "a", "message": "Timeout!"}, {"host": "b", "message": "ok"}]
    with opsql.connect(tmp_path) as conn:
        assert conn.append("logs", rows) == 2
        assert conn.append("logs", pa.Table.from_pylist(rows[:1])) == 1
        assert conn.cursor().execute("source=logs timeout | top 5 host").fetchall() == [("a", 2)]
    with opsql.connect(str(tmp_path)) as conn:
        assert conn.execute("SELECT count(*) FROM logs").fetchall() == [(3,)]


def test_no_rows_still_make_the_table(conn):
    conn.append("t", [], schema={"n": "long"})
    assert conn.execute("SELECT count(n) FROM t").fetchall() == [(0,)]


def test_fetching_in_every_way_gives_each_row_once(conn):
    conn.append("t", pa.table({"n": range(5000)}))
    cursor = conn.execute("SELECT n FROM t ORDER BY n")
    assert cursor.rowcount == -1
    assert [cursor.fetchone(), next(cursor), *cursor.fetchmany()] == [(0,), (1,), (2,)]
    assert cursor.fetchmany(2500)[-1] == (2502,)
    assert cursor.fetch_arrow_table() == pa.table({"n": range(2503, 5000)})
    assert (cursor.fetchone(), cursor.fetchall(), cursor.rowcount) == (None, [], 5000)


def test_description(conn):
    cursor = conn.execute("SELECT 'a' AS s, 1.50 AS d, now() AS t WHERE false")
    assert [column[0] for column in cursor.description] == ["s", "d", "t"]
    assert [column[1] for column in cursor.description] == [STRING, NUMBER, DATETIME]
    assert cursor.description[0][1] != NUMBER
    assert cursor.description[1][4:6] == (3, 2)
    assert cursor.execute("CREATE TABLE t (a bigint)").description is None


def test_parameters_come_back_as_they_went(conn):
    values = (None, True, 2**40, 0.1, "it's ? -- x", b"\xff", Decimal("1.10"), date(2024, 2, 29))
    values += (datetime(2024, 1, 1, 1, 2, 3, 456789, UTC), timedelta(seconds=90), [1, None])
    assert conn.execute(f"SELECT {', '.join('?' * len(values))}", values).fetchall() == [values]


def test_a_parameter_in_a_search_stays_a_value(conn):
    conn.append("t", [{"host": "a"}, {"host": "a OR host=*"}])
    assert conn.execute("source=t host=?", ["a OR host=*"]).fetchall() == [("a OR host=*",)]


def test_executemany(conn):
    conn.execute("CREATE TABLE t (a bigint)")
    assert conn.cursor().executemany("INSERT INTO t VALUES (?)", [[1], [2]]).rowcount == 2
    assert conn.execute("SELECT sum(a) FROM t").fetchall() == [(3,)]


def test_zone_places_zoneless_times_and_shows_results(tmp_path):
    with opsql.connect(tmp_path, zone="Europe/Paris") as conn:
        conn.append("t", [{"ts": "2024-07-01 00:30:00"}])
        [(time, day)] = conn.execute("SELECT ts, date(ts) FROM t").fetchall()
    assert time == datetime(2024, 6, 30, 22, 30, tzinfo=UTC)
    assert (time.tzinfo, day) == (ZoneInfo("Europe/Paris"), date(2024, 7, 1))


def test_a_doubtful_search_warns_each_time(conn):
    conn.append("t", [{"message": "a b"}])
    for _ in range(2):
        with pytest.warns(opsql.Warning):
            conn.execute("source=t a AND b OR c")


@pytest.mark.parametrize(
    "misuse",
    [
        lambda conn: conn.cursor().fetchone(),
        lambda conn: conn.execute("SELECT ?"),
        lambda conn: conn.execute("SELECT 1", [1]),
        lambda conn: conn.execute("SELECT ?", "a"),
        lambda conn: conn.execute("SELECT ?", [object()]),
        lambda conn: conn.execute("SELECT '\udc80'"),
        lambda conn: conn.append("t", {"a": 1}),
        lambda conn: conn.append("t", [{"a": 1}], schema={"a": "lung"}),
    ],
)
def test_misuse(conn, misuse):
    with pytest.raises(opsql.ProgrammingError):
        misuse(conn)


def test_closing_closes_cursors(conn):
    cursor = conn.execute("SELECT 1")
    conn.close()
    for use in (cursor.fetchall, conn.cursor, conn.commit, lambda: conn.append("t", [])):
        with pytest.raises(opsql.InterfaceError):
            use()
