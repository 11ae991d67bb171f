"""Times a scan and a grouping through each connector that the federation benchmark leaves out."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import chdb
import polars as pl

import opsql
from benchmarks import shapes
from benchmarks.timing import require_rows, timed
from tests.support.services_trino import Trino, trino_server

_CONFIG = """
[catalogs.files]
type = "files"
path = "{folder}/files"
[catalogs.ch]
type = "clickhouse"
url = "chdb://{folder}/ch"
[catalogs.trino]
type = "trino"
url = "{trino}"
schema = "memory.default"
"""


def _load(folder: Path, events: pl.DataFrame, trino: Trino) -> dict[str, tuple[str, str]]:
    """Each source's table, and a field to group it by."""
    (files := folder / "files").mkdir()
    events.write_csv(files / "commas.csv")
    events.write_ndjson(files / "lines.jsonl")
    events.write_parquet(files / "columns.parquet")
    with closing(chdb.connect(str(folder / "ch"))) as engine:
        engine.query(
            "CREATE TABLE logs ENGINE = MergeTree ORDER BY tuple()"
            f" AS SELECT * FROM file('{files}/columns.parquet')"
        )
    trino.execute(f"CREATE TABLE orders AS SELECT * FROM tpch.sf10.orders LIMIT {len(events)}")
    return {
        "a CSV file": ("files.commas", "host"),
        "a JSON Lines file": ("files.lines", "host"),
        "a Parquet file": ("files.columns", "host"),
        "embedded ClickHouse": ("ch.logs", "host"),
        "Trino": ("trino.orders", "orderpriority"),
    }


def sources(folder: Path, rows: int) -> Iterator[tuple[str, float]]:
    """Each query runs twice, and the second is timed."""
    with trino_server() as url:
        tables = _load(folder, shapes.flat(rows), Trino(url))
        (folder / "opsql.toml").write_text(_CONFIG.format(folder=folder, trino=url))
        with opsql.connect(folder) as connection:

            def scan(table: str) -> int:
                return len(connection.execute(f"SELECT * FROM {table}").fetch_arrow_table())

            def group(table: str, key: str) -> int:
                counts = connection.execute(f"SELECT count(*) FROM {table} GROUP BY {key}")
                return sum(count for (count,) in counts)

            for name, (table, key) in tables.items():
                queries = {"scan": partial(scan, table), "grouping": partial(group, table, key)}
                for kind, query in queries.items():
                    query()
                    seconds, found = timed(query)
                    require_rows(found, rows, f"the {kind} of {name}")
                    yield f"{name}, {kind}", rows / seconds
