"""Trino's Python client and its SQLAlchemy dialect, against opsql."""

import threading
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest
import sqlalchemy as sa
import trino

from tests.support.server import ENDLESS, serving
from tests.support.services import eventually


def connect(server, **options):
    options |= {"extra_credential": [("token", server.token)], "user": "anyone"}
    return trino.dbapi.connect(server.url, **{"timezone": "UTC", **options})


@pytest.fixture
def cursor(server):
    with connect(server) as connection:
        yield connection.cursor()


def test_every_type(cursor):
    values = {
        "true": True,
        "TINYINT '1'": 1,
        "9007199254740993": 2**53 + 1,
        "0.1e0": 0.1,
        "infinity()": float("inf"),
        "DECIMAL '12345678901234567890.10'": Decimal("12345678901234567890.10"),
        "U&'a\\000Ab\"\\\\'": 'a\nb"\\',
        "X'00ff'": b"\0\xff",
        "DATE '2024-02-29'": date(2024, 2, 29),
        "TIME '01:02:03.456789'": time(1, 2, 3, 456789),
        "TIMESTAMP '2024-01-01 01:02:03.456789'": datetime(2024, 1, 1, 1, 2, 3, 456789),  # noqa: DTZ001
        "TIMESTAMP '2024-01-01 01:02:03.5 Asia/Kolkata'": datetime(
            2023, 12, 31, 19, 32, 3, 500000, UTC
        ),
        "INTERVAL '-1 02:03:04.5' DAY TO SECOND": -timedelta(1, 7384.5),
        "ARRAY[ARRAY[DATE '2024-01-01', NULL], NULL, ARRAY[]]": [
            [date(2024, 1, 1), None],
            None,
            [],
        ],
        "MAP(ARRAY[1, 2], ARRAY[1.5, NULL])": {1: Decimal("1.5"), 2: None},
        "CAST(ROW(1, 'a') AS ROW(n bigint, s varchar))": (1, "a"),
        "CAST(NULL AS ROW(n bigint))": None,
        "NULL": None,
    }
    assert cursor.execute(f"SELECT {', '.join(values)}").fetchall() == [list(values.values())]


@pytest.mark.parametrize("is_legacy", [False, True])
def test_parameters_in_both_languages(server, is_legacy):
    server.append(table := f"bound_{is_legacy}", [{"s": "it's ?", "n": 1}, {"s": "*", "n": 2}])
    with connect(server, legacy_prepared_statements=is_legacy) as connection:
        cursor, values = connection.cursor(), ["a'b", 1.5, None, date(2024, 1, 1), Decimal("1.10")]
        assert cursor.execute("SELECT ?, ?, ?, ?, ?", values).fetchall() == [values]
        assert cursor.execute(f"source={table} s=? | fields n", ["*"]).fetchall() == [[2]]


def test_a_long_answer_comes_in_pages(server, cursor):
    server.append("paged", pa.table({"n": range(400_000)}))
    assert [n for (n,) in cursor.execute("SELECT n FROM paged ORDER BY n")] == list(range(400_000))


def test_a_page_that_is_asked_for_again_is_the_same(server):
    server.append("again", pa.table({"n": range(300_000)}))
    page, rows = server.post("/v1/statement", b"SELECT n FROM again"), []
    while path := page.get("nextUri", "").removeprefix(server.url):
        guessed = path.replace(path.split("/")[-2], "0" * 32)
        assert server.request("GET", guessed, token="").status == 404
        page, again = (server.request("GET", path, token="").json() for _ in range(2))
        assert page == again
        rows += page.get("data", [])
    assert len(rows) == 300_000


def test_the_client_keeps_the_session(cursor):
    for statement in (
        "USE system.jdbc",
        "SET TIME ZONE 'Asia/Tokyo'",
        "SET SESSION pushdown = false",
    ):
        cursor.execute(statement).fetchall()
    assert cursor.execute("SELECT current_timezone() FROM table_types").fetchone() == ["Asia/Tokyo"]
    assert ["pushdown", "false"] in cursor.execute("SHOW SESSION").fetchall()
    cursor.execute("RESET SESSION pushdown").fetchall()
    assert ["pushdown", "true"] in cursor.execute("SHOW SESSION").fetchall()
    cursor.execute("SET SESSION engine = 'trino'").fetchall()
    with pytest.raises(trino.exceptions.TrinoQueryError, match="trino"):
        cursor.execute("SELECT 1").fetchall()
    cursor.execute("RESET SESSION engine").fetchall()
    assert cursor.execute("SELECT 1").fetchall() == [[1]]


def test_changes_are_counted_and_mistakes_are_placed(cursor):
    cursor.execute("CREATE TABLE counted AS SELECT 1 AS n").fetchall()
    assert cursor.execute("INSERT INTO counted VALUES 2, 3").rowcount == 2
    assert [column.name for column in cursor.describe("SELECT n FROM counted WHERE n > ?")] == ["n"]
    with pytest.raises(trino.exceptions.TrinoUserError) as caught:
        cursor.execute("SELECT nn FROM counted")
    assert caught.value.error_location == (1, 8)


@pytest.mark.parametrize("way", ["cancel", "kill"])
def test_cancelling(server, cursor, way):
    def stop():
        eventually(lambda: cursor.query_id)
        if way == "cancel":
            cursor.cancel()
        else:
            kill = (
                f"CALL system.runtime.kill_query(query_id => '{cursor.query_id}', message => 'x')"
            )
            connect(server).cursor().execute(kill).fetchall()

    (stopper := threading.Thread(target=stop)).start()
    with pytest.raises(trino.exceptions.Error, match="cancelled"):
        cursor.execute(ENDLESS).fetchall()
    stopper.join()
    assert server.running() == []


def test_a_client_that_leaves_loses_its_query(tmp_path):
    with serving(tmp_path, config='[server]\nidle_timeout = "300ms"') as server:
        server.post("/v1/statement", ENDLESS.encode())
        eventually(lambda: server.rows("source=_queries interface=trino left"))


def test_the_sqlalchemy_dialect(server):
    server.append(
        "reflected", [{"ts": "2024-01-01T00:00:00Z", "n": 1, "tags": ["a"], "o": {"x": 0.5}}]
    )
    arguments = {"extra_credential": [("token", server.token)]}
    url = f"trino://anyone@127.0.0.1:{server.port}/ledger/default"
    engine = sa.create_engine(url, connect_args=arguments)
    inspector = sa.inspect(engine)
    assert "reflected" in inspector.get_table_names()
    assert "default" in inspector.get_schema_names()
    assert inspector.get_table_comment("reflected") == {"text": None}
    table = sa.Table("reflected", sa.MetaData(), autoload_with=engine)
    assert pd.read_sql(sa.select(table).where(table.c.n == 1).limit(5), engine).to_dict(
        "records"
    ) == [{"ts": datetime(2024, 1, 1, tzinfo=UTC), "n": 1, "tags": ["a"], "o.x": 0.5}]
    with engine.connect() as connection:
        assert "ledger" in engine.dialect.get_catalog_names(connection)
        assert engine.dialect.server_version_info
