"""The store, OpenSearch and ClickHouse together, against DuckDB on the same rows."""

import pytest

import opsql
from tests.support.random_queries import check_random_queries, comparable, make_hosts, make_logs

pytestmark = pytest.mark.services

CONFIG = """
[catalogs.es]
type = "elasticsearch"
url = "{es}"

[catalogs.ch]
type = "clickhouse"
url = "{ch}"

[[tables.app.parts]]
table = "logs"
since = "2024-03-03T00:00:00Z"

[[tables.app.parts]]
table = "es.federated_logs"
since = "2024-03-02T00:00:00Z"
until = "2024-03-03T00:00:00Z"

[[tables.app.parts]]
table = "ch.federated_logs"
until = "2024-03-02T00:00:00Z"
"""
ES_TYPES = {
    "ts": "date",
    "latency": "double",
    "message": "text",
    **dict.fromkeys(("id", "status", "bytes", "cores"), "long"),
    **dict.fromkeys(("host", "level", "name", "rack"), "keyword"),
}
CLICKHOUSE_COLUMNS = {
    "logs": "id UInt32, ts DateTime64(3, 'Asia/Tokyo'), host LowCardinality(Nullable(String)),"
    " level Enum8('warn' = 1, 'info' = 2, 'error' = 3), status Nullable(UInt16),"
    " bytes Nullable(Int64), latency Nullable(Float64), message String",
    "hosts": "name Nullable(String), rack Nullable(String), cores Nullable(UInt8)",
}


@pytest.fixture(scope="module")
def conn(tmp_path_factory, opensearch, clickhouse):
    home = tmp_path_factory.mktemp("home")
    (home / "opsql.toml").write_text(CONFIG.format(es=opensearch.url, ch=clickhouse.url))
    with opsql.connect(home) as connection:
        for name, rows in (("logs", make_logs()), ("hosts", make_hosts())):
            connection.append(name, rows)
            mapping = {field: {"type": ES_TYPES[field]} for field in rows.column_names}
            opensearch.load(f"federated_{name}", rows.to_pylist(), mapping, shards=2)
            clickhouse.load(f"federated_{name}", CLICKHOUSE_COLUMNS[name], rows.to_pylist())
        yield connection


@pytest.mark.parametrize("pushdown", [True, False])
def test_one_statement_joins_all_three(conn, reference, pushdown):
    sql = """
        SELECT h.rack, e.level, count(*), sum(c.bytes), max(c.ts), count(DISTINCT c.status)
        FROM {} h JOIN {} e ON e.host = h.name LEFT JOIN {} c ON c.id = e.id + 1 AND c.bytes > 99
        WHERE e.status >= 404 GROUP BY 1, 2"""
    conn.execute(f"SET SESSION pushdown = {pushdown}")
    got = conn.execute(sql.format("hosts", "es.federated_logs", "ch.federated_logs")).fetchall()
    assert len(got) == 12
    assert comparable(got) == comparable(reference.rows(sql.format("hosts", "logs", "logs")))


@pytest.mark.parametrize(
    "seeds",
    [pytest.param(range(50), id="few"), pytest.param(range(50, 500), marks=pytest.mark.long)],
)
@pytest.mark.parametrize(
    ("logs", "hosts"),
    [
        ("es.federated_logs", "es.federated_hosts"),
        ("ch.federated_logs", "ch.federated_hosts"),
        ("app", "ch.federated_hosts"),
    ],
)
def test_random_queries(conn, reference, logs, hosts, seeds):
    check_random_queries(conn, reference, logs, hosts, seeds)


def test_an_index_is_copied_into_the_store(conn, reference):
    assert conn.execute("CREATE TABLE copied AS SELECT * FROM es.federated_logs").rowcount == 300
    sql = "SELECT id, {}, host, level, status, bytes, latency, message FROM {}"
    got = conn.execute(sql.format("_time", "copied")).fetchall()
    assert comparable(got) == comparable(reference.rows(sql.format("ts", "logs")))


def test_a_table_that_has_just_changed_is_asked_again(tmp_path, opensearch, clickhouse):
    """The query is sent while the schema is being checked, so its first answer may be stale."""
    (tmp_path / "opsql.toml").write_text(CONFIG.format(es=opensearch.url, ch=clickhouse.url))
    shapes = [
        ({"a": 1}, "a Int64"),
        ({"a": 1, "b": 2}, "a Int64, b Int64"),
        ({"a": 1.5}, "a Float64"),
    ]
    with opsql.connect(tmp_path) as connection:
        for row, columns in shapes:
            opensearch.load("changing", [row] * 300)
            clickhouse.load("changing", columns, [row])
            for table in ("es.changing", "ch.changing") * 2:
                found = connection.execute(f"SELECT * FROM {table} LIMIT 1").fetchall()
                assert found == [tuple(row.values())]
        clickhouse.execute("ALTER TABLE changing ADD COLUMN c Int8 DEFAULT 7")
        assert connection.execute("SELECT c FROM ch.changing").fetchall() == [(7,)]
