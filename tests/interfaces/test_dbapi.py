import threading
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pandas as pd
import pyarrow as pa
import pytest
import sqlalchemy as sa

import opsql
from opsql.interfaces.dbapi import DATETIME, NUMBER, STRING
from tests.support.server import ENDLESS


@pytest.fixture(params=["embedded", "remote"])
def conn(request, tmp_path):
    server = request.getfixturevalue("server") if request.param == "remote" else None
    with server.connect() if server else opsql.connect(tmp_path) as connection:
        connection.execute("DROP TABLE IF EXISTS t")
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


def test_results_as_frames(conn):
    conn.append("t", pd.DataFrame({"n": [1, 2], "kind": pd.Categorical(["a", "b"])}))
    expected = {"n": [1, 2], "kind": ["a", "b"]}
    assert conn.execute("source=t").fetch_pandas().to_dict("list") == expected
    assert conn.execute("source=t").fetch_polars().to_dict(as_series=False) == expected


def test_the_session_is_kept(conn):
    conn.execute("SET TIME ZONE 'Asia/Tokyo'")
    conn.execute("USE system.jdbc")
    assert conn.execute("SELECT current_timezone(), count(*) FROM table_types").fetchall() == [
        ("Asia/Tokyo", 2)
    ]


def test_cancel_stops_only_the_statement(conn):
    cursor = conn.cursor()
    threading.Timer(0.3, cursor.cancel).start()
    with pytest.raises(opsql.OperationalError, match="cancelled"):
        cursor.execute(ENDLESS)
    assert cursor.execute("SELECT 1").fetchall() == [(1,)]


def test_a_failure_after_the_first_rows_keeps_its_kind(conn):
    conn.append("t", pa.table({"n": range(600_000, -1, -1)}))
    with pytest.raises(opsql.DataError, match="zero"):
        conn.execute("SELECT 1 / n FROM t").fetch_arrow_table()


@pytest.mark.parametrize("is_remote", [False, True])
def test_sqlalchemy_reflects_and_queries(is_remote, tmp_path, request):
    server = request.getfixturevalue("server") if is_remote else None
    place = f":{server.token}@127.0.0.1:{server.port}" if server else f"/{tmp_path}"
    engine = sa.create_engine(f"opsql://{place}")
    written = pd.DataFrame({"host": ["a", "b", "it's"], "took": [1.5, 2.5, 3.5], "n": [1, 2, 3]})
    written.to_sql("frames", engine, index=False)
    table = sa.Table("frames", sa.MetaData(), autoload_with=engine)
    assert [column.type.python_type for column in table.columns] == [str, float, int]
    assert "frames" in sa.inspect(engine).get_table_names()
    assert "ledger.default" in sa.inspect(engine).get_schema_names()
    query = sa.select(table.c.host).where(table.c.n > 1).order_by(table.c.n).limit(1).offset(1)
    assert pd.read_sql(query, engine)["host"].tolist() == ["it's"]
    assert pd.read_sql("source=frames | sort n", engine).to_dict() == written.to_dict()
    with pytest.raises(sa.exc.NoSuchTableError):
        sa.Table("absent", sa.MetaData(), autoload_with=engine)
    engine.dispose()
