"""Pipelines, reloading, figures and stopping."""

import signal
from concurrent.futures import ThreadPoolExecutor

from prometheus_client.parser import text_string_to_metric_families

import opsql
from tests.support.flows import numbered
from tests.support.server import serving
from tests.support.services import eventually

PIPELINE = '[pipelines.p]\nsource = { type = "files", paths = "in.log" }\n'
CATALOG = '[catalogs.inventory]\ntype = "files"\npath = "inventory"\n'


def count(server, table):
    exists = server.rows(f"SHOW TABLES LIKE '{table}'")
    return server.rows(f"SELECT count(*) FROM {table}")[0][0] if exists else 0


def figures(server):
    families = text_string_to_metric_families(server.request("GET", "/metrics").data.decode())
    return {(s.name, *sorted(s.labels.values())): s.value for f in families for s in f.samples}


def test_reloading_and_stopping_lose_nothing(tmp_path):
    (tmp_path / "inventory").mkdir()
    (tmp_path / "inventory" / "racks.csv").write_text("host,rack\na,1\nb,2\n")
    config, log = tmp_path / "opsql.toml", tmp_path / "in.log"
    log.write_text(numbered(range(10)))
    with serving(tmp_path, config=PIPELINE) as server, ThreadPoolExecutor() as pool:
        pushes = pool.submit(lambda: [server.append("pushed", [{"n": n}]) for n in range(150)])
        eventually(lambda: count(server, "p") == 10)

        config.write_text(PIPELINE + CATALOG)
        server.process.send_signal(signal.SIGHUP)
        server.await_line("reloaded")
        assert server.rows("SELECT host FROM inventory.racks") == [("a",), ("b",)]

        for broken in ("[pipelines.p", PIPELINE + 'script = "absent.dsl"', "[server]\nmax_bod = 1"):
            config.write_text(broken)
            assert server.request("POST", "/api/v1/reload").status == 400
        with log.open("a") as file:
            file.write(numbered(range(10, 20)))
        eventually(lambda: count(server, "p") == 20)
        assert len(server.rows("SELECT host FROM inventory.racks")) == 2

        pushes.result()
        found = figures(server)
        assert found["opsql_table_rows", "0", "pushed"] == 150
        assert found["opsql_ingested_rows_total", "pushed"] == 150
        assert found["opsql_pipeline_running", "p"] == 1
        assert found["opsql_source_rows_total", "inventory"] == 2
        assert found["opsql_disk_free_bytes",] > 0
        server.rows("SELECT 'last'")
    assert server.process.returncode == 0
    config.unlink()
    with opsql.connect(tmp_path) as conn:
        assert conn.execute("SELECT n FROM p ORDER BY n").fetchall() == [(n,) for n in range(20)]
        assert conn.execute("SELECT count(DISTINCT n), count(*) FROM pushed").fetchone() == (
            150,
            150,
        )
        assert conn.execute("source=_queries last").fetchall()


def test_the_demo_serves_its_logs(tmp_path):
    with serving(tmp_path, command=("demo", "--serve")) as server:
        assert server.rows("SELECT count(*) FROM app") == [(20_000,)]
