from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

import opsql

CONFIG = """
[[tables.app.parts]]
table = 'ledger.default."app-new"'
since = "-3d"
fields = { host = "host.name" }

[[tables.app.parts]]
table = "mem.old"
time = "at"
until = "-3d"
"""


@pytest.fixture
def app(connect, source):
    now = datetime.now(UTC).replace(microsecond=0)
    days = [now - timedelta(days=age) for age in (1, 2, 4, 5)]
    source.tables["old"] = pa.table(
        {
            "at": pa.array(days, pa.timestamp("s", "UTC")),
            "host": ["x", "x", "a", "c"],
            "code": ["x", "x", "E1", "7"],
        }
    )
    conn = connect(CONFIG, source)
    hosts = [{"name": name} for name in "abxx"]
    new = {"@timestamp": days, "host": hosts, "code": [7, 8, 0, 0], "trace": ["t", None, "x", "x"]}
    conn.append("app-new", pa.table(new))
    return conn


def test_each_part_gives_its_own_range_under_one_set_of_names(app):
    rows = app.execute("SELECT host, code, trace FROM app ORDER BY _time DESC").fetchall()
    assert rows == [("a", "7", "t"), ("b", "8", None), ("a", "E1", None), ("c", "7", None)]
    assert app.execute("SELECT count(at) FROM app WHERE code = '7'").fetchall() == [(2,)]


def test_groups_are_pushed_and_merged(app, source):
    sql = "SELECT host, count(*), count(trace), max(trace) FROM app GROUP BY 1 ORDER BY 1"
    assert app.execute(sql).fetchall() == [("a", 2, 1, "t"), ("b", 1, 0, None), ("c", 1, 0, None)]
    assert source.scans[-1][1].grouping.keys == ("host",)


def test_a_key_that_a_part_lacks_is_null_there(app):
    sql = "SELECT trace, count(*) FROM app {} GROUP BY 1 ORDER BY 1"
    assert app.execute(sql.format("")).fetchall() == [("t", 1), (None, 3)]
    assert app.execute(sql.format("WHERE host = 'none'")).fetchall() == []


def test_first_rows_are_pushed_and_merged(app, source):
    assert app.execute("SELECT host FROM app ORDER BY _time LIMIT 1").fetchall() == [("c",)]
    assert source.scans[-1][1].limit == 1


@pytest.mark.parametrize("search", ["earliest=-36h", "trace=t"])
def test_a_part_without_matching_rows_is_not_asked(app, source, search):
    assert app.execute(f"source=app {search} | fields host").fetchall() == [("a",)]
    assert source.scans == []
    plan = app.engine.explain(f"source=app {search}", analyzes=True)
    assert "part mem.default.old:\n    not asked" in plan
    assert "    gave 1 row" in plan


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ('table = "mem.log"', r"parts\[1\].table: unknown table 'log'; did you mean 'logs'"),
        ('table = "app"', "cannot be a view or a logical table"),
        ('table = "mem.logs"\nsince = "yesterday"', r"parts\[1\].since: 'yesterday' is not a time"),
        ('table = "mem.logs"\nfields = { h = "hots" }', "did you mean 'host'"),
        ('table = "mem.logs"\ntime = "host"', "does not hold times"),
        ('table = "mem.hosts"\nuntil = "-1d"', "set 'time'"),
        ('table = "mem.logs"\nuntill = "-1d"', "did you mean 'until'"),
    ],
)
def test_mistake_in_a_definition(connect, part, message):
    with pytest.raises(opsql.ProgrammingError, match=message):
        connect(f"[[tables.app.parts]]\n{part}").execute("SELECT * FROM app")
