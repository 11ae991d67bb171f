"""The same seeded queries give DuckDB's answer, whatever a source can do itself."""

import pyarrow as pa
import pytest

from opsql.connectors.contract import Support
from tests.support.random_queries import check_random_queries

SEEDS = [
    pytest.param(range(14), id="few"),
    pytest.param(range(14, 600), id="many", marks=pytest.mark.long),
]

# Each part holds every row, so one that gave a row outside its range would be seen.
LOGICAL = """
[[tables.app.parts]]
table = "recent"
since = "2024-03-02T12:00:00Z"

[[tables.app.parts]]
table = "mem.old"
until = "2024-03-02T12:00:00Z"
fields = { host = "machine", ts = "at" }
"""


@pytest.mark.parametrize("seeds", SEEDS)
def test_store(conn, source, reference, seeds):
    for name, rows in source.tables.items():
        conn.append(name, rows)
    check_random_queries(conn, reference, "logs", "hosts", seeds)


@pytest.mark.parametrize("seeds", SEEDS)
@pytest.mark.parametrize(("support", "computes"), [(s, s is Support.EXACT) for s in Support])
def test_outside_source(conn, source, reference, support, computes, seeds):
    source.support, source.computes = support, computes
    offset = 1000 * (1 + list(Support).index(support))
    check_random_queries(conn, reference, "mem.logs", "mem.hosts", (s + offset for s in seeds))
    assert source.open_tables == 0


@pytest.mark.parametrize("seeds", SEEDS)
@pytest.mark.parametrize("support", [Support.EXACT, Support.SUPERSET])
def test_logical_table(connect, source, reference, support, seeds):
    logs = source.tables["logs"]
    old = logs.rename_columns({"host": "machine", "ts": "at"})
    source.tables["old"] = old.set_column(4, "status", old["status"].cast(pa.int16()))
    source.support = support
    conn = connect(LOGICAL, source)
    conn.append("recent", logs)
    conn.append("hosts", source.tables["hosts"])
    check_random_queries(conn, reference, "app", "hosts", (seed + 5000 for seed in seeds))
