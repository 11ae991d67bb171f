from datetime import UTC, datetime

import pyarrow as pa
import pytest

import opsql
from opsql.engine.language import sql_keyword
from opsql.engine.statements import rows as row_statements
from opsql.errors import SourceError, TextError


def column(conn, text, *parameters):
    return [row[0] for row in conn.execute(text, parameters)]


@pytest.mark.parametrize(
    ("text", "keyword"),
    [
        ("select 1", "SELECT"),
        ("-- why\n/* not */ (SELECT 1)", "SELECT"),
        ("SELECT*FROM t", "SELECT"),
        ("source=logs select", None),
        ("delete=true source=logs", None),
        ("selected source=logs", None),
        ("drop-table source=logs", None),
        ('"drop table" source=logs', None),
    ],
)
def test_language(text, keyword):
    assert sql_keyword(text) == keyword


def test_show_and_use(conn):
    conn.append("stored", [{"a": 1}])
    assert column(conn, "SHOW CATALOGS") == ["ledger", "mem", "system"]
    assert column(conn, "show schemas from mem;") == ["default", "information_schema"]
    assert column(conn, "SHOW TABLES") == ["stored"]
    assert column(conn, "SHOW TABLES FROM mem LIKE 'h%'") == ["hosts"]
    conn.execute("USE mem.default")
    assert column(conn, "SHOW TABLES") == ["hosts", "logs"]
    assert column(conn, "SELECT count(*) FROM hosts") == [7]
    assert column(conn, "SELECT a FROM ledger.stored") == [1]


def test_describe(conn):
    described = conn.execute("DESCRIBE mem.logs").fetchall()
    assert described[:2] == [
        ("id", "bigint", "", ""),
        ("ts", "timestamp(3) with time zone", "time field", ""),
    ]
    assert conn.execute("SHOW COLUMNS FROM mem.logs").fetchall() == described


def test_information_schema(conn):
    conn.append("t", [{"a": 1, "b": "x"}])
    conn.execute("CREATE VIEW v AS SELECT b FROM t")
    where = "WHERE table_schema = 'default' ORDER BY 1, 2"
    tables = conn.execute(f"SELECT table_name, table_type FROM information_schema.tables {where}")
    assert tables.fetchall() == [("t", "BASE TABLE"), ("v", "VIEW")]
    sql = f"SELECT table_name, column_name, data_type FROM information_schema.columns {where}"
    assert conn.execute(sql).fetchall() == [
        ("t", "a", "bigint"),
        ("t", "b", "varchar"),
        ("v", "b", "varchar"),
    ]
    sql = "SELECT count(*) FROM mem.information_schema.columns WHERE table_name = ?"
    assert [column(conn, sql, name) for name in ("hosts", "logs", "no")] == [[3], [8], [0]]


def test_explain_shows_sql_that_runs_and_asks_nothing(conn, source):
    search = "source=mem.logs status>=500 | stats count() by level"
    plan = "\n".join(column(conn, f"EXPLAIN {search}"))
    assert "Compare(field='status'" in plan
    assert source.scans == []
    sql = plan.removeprefix("SQL:").partition("\n\n")[0]
    assert sorted(conn.execute(sql)) == sorted(conn.execute(search))


def test_explain_analyze_shows_rows_and_reasons(conn):
    sql = "EXPLAIN ANALYZE SELECT id FROM mem.logs WHERE id < 10 AND id * id > 50"
    plan = "\n".join(column(conn, sql))
    assert "gave 10 rows, 8" in plan
    assert "not pushed: a filter on id runs here" in plan
    assert "Result: 2 rows" in plan


def test_views_serve_both_languages_and_other_connections(conn, connect, source):
    conn.execute("USE mem")
    conn.execute("CREATE VIEW ledger.default.slow AS SELECT id, ts FROM logs WHERE id < 5;")
    other = connect(source=source)
    assert column(other, "SELECT count(*) FROM slow a JOIN slow b USING (id)") == [5]
    assert column(other, "source=slow id>2 earliest=2024-01-01 | stats count()") == [2]
    assert source.scans[-1][1].grouping
    other.execute("CREATE OR REPLACE VIEW slow AS SELECT 1 AS one")
    assert column(conn, "SELECT * FROM ledger.slow") == [1]
    assert column(other, "SHOW CREATE VIEW slow")[0].endswith("SELECT 1 AS one")
    other.execute("DROP VIEW slow")
    assert column(other, "SHOW TABLES") == []


def test_views_cannot_loop_or_multiply(conn):
    conn.execute("CREATE VIEW v0 AS SELECT 1 AS n")
    conn.execute("CREATE VIEW v1 AS SELECT * FROM v0")
    with pytest.raises(opsql.ProgrammingError, match="itself"):
        conn.execute("CREATE OR REPLACE VIEW v0 AS SELECT * FROM v1")

    def multiply():
        for level in range(2, 9):
            copies = " UNION ALL ".join([f"SELECT n FROM v{level - 1}"] * 20)
            conn.execute(f"CREATE VIEW v{level} AS {copies}")

    with pytest.raises(opsql.ProgrammingError, match="too large"):
        multiply()


def test_create_insert_delete_drop(conn):
    conn.execute("CREATE TABLE t (n bigint, f double, ts timestamp, s varchar)")
    assert column(conn, "DESCRIBE t") == ["n", "f", "ts", "s"]
    values = "(1, 1.5, TIMESTAMP '2024-01-01 00:00:00', 'a'), (2, 2, NULL, NULL)"
    assert conn.execute(f"INSERT INTO t VALUES {values}").rowcount == 2
    assert conn.execute("INSERT INTO t (s, n) SELECT ?, 3", ["c"]).rowcount == 1
    assert conn.execute("DELETE FROM t WHERE n * 2 = ?", [4]).rowcount == 1
    assert conn.execute("SELECT * FROM t ORDER BY n").fetchall() == [
        (1, 1.5, datetime(2024, 1, 1, tzinfo=UTC), "a"),
        (3, None, None, "c"),
    ]
    conn.execute("INSERT INTO t BY NAME SELECT 4 AS n, true AS extra")
    assert column(conn, "SELECT n FROM t WHERE extra") == [4]
    assert conn.execute("DELETE FROM t").rowcount == 3
    conn.execute("DROP TABLE t")
    conn.execute("DROP TABLE IF EXISTS t")
    assert column(conn, "SHOW TABLES") == []


def test_insert_fills_an_object_and_keeps_the_tables_kinds(conn):
    conn.append("t", [{"note": "a b", "o": {"x": 1, "y": "p"}}], schema={"note": "text"})
    conn.append("other", [{"note": "c d", "o": {"y": "q", "x": 2}}], schema={"note": "keyword"})
    conn.execute("INSERT INTO t BY NAME SELECT * FROM other")
    conn.execute("INSERT INTO t (o) SELECT o FROM other")
    conn.execute("INSERT INTO t VALUES ('e', ROW(3, 'r'))")
    assert column(conn, "SELECT o.x FROM t ORDER BY 1") == [1, 2, 2, 3]
    assert column(conn, "source=t note=c | fields o.y") == ["q"]


def test_a_copy_keeps_times_objects_and_kinds(conn):
    event = {"__time__": 1_700_000_000, "note": "Disk full", "who": {"ip": "10.0.0.1"}}
    conn.append("old", [event], schema={"note": "text", "who.ip": "ip"})
    assert conn.execute("CREATE TABLE new AS SELECT * FROM old").rowcount == 1
    conn.execute("INSERT INTO new SELECT * FROM old")
    assert conn.execute("DESCRIBE new").fetchall() == conn.execute("DESCRIBE old").fetchall()
    everything = "SELECT _time, * FROM {}"
    original = conn.execute(everything.format("old")).fetchall()
    assert conn.execute(everything.format("new")).fetchall() == original * 2


def test_a_copy_streams_and_a_failed_one_leaves_nothing(conn, source, monkeypatch):
    monkeypatch.setattr(row_statements, "_APPEND_BYTES", 1)
    source.tables["big"] = pa.table({"n": pa.arange(0, 20_000)})
    conn.append("t", [{"n": -1}])
    seen = []

    def fail_late(number):
        if number == 2:
            seen.extend(column(conn, "SELECT count(*) FROM t"))
            raise SourceError("mem", "gone")

    source.before_batch = fail_late
    for statement in ("INSERT INTO t", "CREATE TABLE u AS"):
        with pytest.raises(SourceError, match="gone"):
            conn.execute(f"{statement} SELECT * FROM mem.big")
    assert seen == [10_001, 1]
    assert column(conn, "SELECT n FROM t") == [-1]
    assert column(conn, "SHOW TABLES") == ["t"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SHOW TABELS", "expected TABLES"),
        ("USE mme", "did you mean 'mem'"),
        ("SET TIME ZONE 'Europe/Pariss'", "did you mean 'Europe/Paris'"),
        ("CREATE TABLE t (a bigint)", "already exists"),
        ("CREATE VIEW t AS SELECT 1 AS a", "already exists"),
        ("CREATE TABLE u AS SELECT 1 AS a, 2 AS a", "more than one column"),
        ("CREATE TABLE u (a bigint NOT NULL)", "just a name and a type"),
        ("INSERT INTO t VALUES ('x')", "holds bigint, not varchar"),
        ("INSERT INTO t VALUES (1, 2)", "gives 2 columns"),
        ("INSERT INTO t (aa) VALUES (1)", "did you mean 'a'"),
        ("INSERT INTO tt VALUES (1)", "did you mean 't'"),
        ("DROP TABLE mem.logs", "read-only"),
        ("DELETE FROM mem.logs", "read-only"),
        ("DELETE FROM t WHRE a = 2", "unexpected 'WHRE'"),
        ("DELETE FROM t WHERE a = 2 UNION SELECT 0", "nothing more"),
        ("DROP TABLE t; SELECT 1", "unexpected 'SELECT'"),
        ("EXPLAIN ANALYZE DELETE FROM t", "only a query"),
        ("UPDATE t SET a = 2", "UPDATE is not supported"),
    ],
)
def test_mistake_changes_nothing(conn, text, message):
    conn.append("t", [{"a": 1}])
    with pytest.raises(opsql.Error, match=message):
        conn.execute(text)
    assert column(conn, "SHOW TABLES") == ["t"]
    assert column(conn, "SELECT a FROM t") == [1]


@pytest.mark.parametrize(
    "text",
    [
        "EXPLAIN SELECT wrong FROM t",
        "EXPLAIN source=t | fields wrong",
        "INSERT INTO t SELECT wrong FROM t",
        "DELETE FROM t WHERE wrong = 1",
    ],
)
def test_caret_points_into_the_whole_statement(conn, text):
    conn.append("t", [{"a": 1}])
    with pytest.raises(TextError) as raised:
        conn.execute(f"\n{text}")
    assert (raised.value.line, raised.value.column) == (2, text.index("wrong") + 1)
