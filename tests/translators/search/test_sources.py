"""A search gives the same rows from Elasticsearch and ClickHouse as from the store."""

import pytest

import opsql

pytestmark = pytest.mark.services

SEARCHES = [
    "connection OR 10.0.0.5",
    '"connection refused" OR query OR *edi* OR "-->"',
    "host=web-1 OR host:*canary",
    "NOT status=200 host!=db",
    "message:/^connection/i OR bytes:[100 TO 300}",
    "ip=10.0.0.0/16 earliest='2024-03-01 10:00:00' latest='2024-03-01 10:01:00'",
    "| where message like '%REFUSED%' and host is null",
    "| sort - bytes | head 3",
    "| sort id | tail 2",
    "| reverse | head 2",
    "| sort id | dedup level consecutive=true",
    "| sort id | streamstats window=3 sum(id) by host",
    "| sort id | trendline wma(2, id) | stats first(id), last(host), list(level)",
    "| stats count(), dc(host), avg(bytes), earliest(id), values(ip) by level",
    "| timechart span=5m limit=1 avg(bytes), rate() by host",
    "| timechart span=30m count() | timewrap 1h",
    "earliest='2024-03-01 11:00:00' | stats count() by level | compare 1h",
    "| top 1 status by level",
    "| facets 3",
    "| bin bytes bins=5 | stats count() by bytes",
    "| transaction host maxspan=2m",
    "redis | context 1 by host",
    "| lookup hosts host replace team | stats count(team), dc(team) by host",
    "host IN [source=hosts | fields host]",
]


@pytest.fixture(scope="module")
def everywhere(tmp_path_factory, ask, opensearch, clickhouse):
    rows = [row | {"@timestamp": row["@timestamp"].isoformat()} for row in ask("source=logs")]
    opensearch.load("search_logs", rows)
    strings = (f"{name} Nullable(String)" for name in ("host", "level", "ip", "message"))
    numbers = (f"{name} Nullable(Int64)" for name in ("id", "status", "bytes"))
    columns = ", ".join(["`@timestamp` DateTime64(3, 'UTC')", *strings, *numbers])
    clickhouse.load("search_logs", columns, rows)
    home = tmp_path_factory.mktemp("everywhere")
    (home / "opsql.toml").write_text(
        f'[catalogs.es]\ntype = "elasticsearch"\nurl = "{opensearch.url}"\n'
        f'[catalogs.ch]\ntype = "clickhouse"\nurl = "{clickhouse.url}"\n'
    )
    with opsql.connect(home) as connection:
        connection.append("search_logs", rows)
        connection.append("hosts", ask("source=hosts"))
        yield connection


@pytest.mark.parametrize("catalog", ["es", "ch"])
@pytest.mark.parametrize("search", SEARCHES)
def test_the_same_rows(everywhere, catalog, search):
    def rows(table):
        cursor = everywhere.execute(f"source={table} {search}")
        names = [column[0] for column in cursor.description]
        return sorted((sorted(zip(names, row, strict=True)) for row in cursor.fetchall()), key=str)

    wanted = rows("search_logs")
    assert wanted
    assert rows(f"{catalog}.search_logs") == wanted
