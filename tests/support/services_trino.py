"""A real Trino on loopback, and the `trino` fixture for tests marked `services`.

OPSQL_TEST_TRINO may hold the URL of one already running there, with the `memory` and `tpch`
catalogs.
"""

import os
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from time import monotonic, sleep

import pytest
import trino as client

from tests.support.services import START_SECONDS, free_ports, given_or_started, install, running

CATALOGS = {"memory": {"connector.name": "memory"}, "tpch": {"connector.name": "tpch"}}


@dataclass
class Trino:
    url: str

    @property
    def settings(self):
        """The catalog's settings, as opsql.toml would give them."""
        return {"type": "trino", "url": self.url, "schema": "memory.default"}

    def connect(self, **options):
        defaults = {"user": "test", "catalog": "memory", "schema": "default", "timezone": "UTC"}
        return client.dbapi.connect(self.url, **defaults | options)

    def execute(self, sql):
        """Run one statement, and return its rows."""
        with self.connect() as connection:
            return connection.cursor().execute(sql).fetchall()


def _write_properties(file, properties):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))


@contextmanager
def trino_server(
    heap="1g", catalogs=CATALOGS, workers=0, probe="SELECT max(name) FROM tpch.tiny.region"
):
    """Trino 434 with these catalogs, each a dict of its properties. Yields its URL.

    With `workers`, those are processes of their own, and the coordinator does none of the work.
    """
    ports = free_ports(1 + workers)
    url = f"http://127.0.0.1:{ports[0]}"
    roles = [{"node-scheduler.include-coordinator": str(not workers).lower()}]
    roles += [{"coordinator": "false"}] * workers
    with ExitStack() as nodes:
        for port, role in zip(ports, roles, strict=True):
            nodes.enter_context(_node(heap, catalogs, port, role | {"discovery.uri": url}))
        _wait_for_nodes(Trino(url), len(ports), probe)
        yield url


@contextmanager
def _node(heap, catalogs, port, settings):
    prefix = install("trino-434", "trino-server=434", "openjdk=17")
    home = prefix / "opt/trino-server"
    with tempfile.TemporaryDirectory(prefix="opsql-trino-") as name:
        scratch = Path(name)
        (scratch / "plugin").mkdir()
        for plugin in {catalog["connector.name"] for catalog in catalogs.values()}:
            (scratch / "plugin" / plugin).symlink_to(home / "plugin" / plugin)
        for catalog, properties in catalogs.items():
            _write_properties(scratch / f"etc/catalog/{catalog}.properties", properties)
        config = {
            "node.environment": "test",
            "node.bind-ip": "127.0.0.1",
            "node.internal-address": "127.0.0.1",
            "http-server.http.port": port,
            "http-server.log.enabled": "false",
            "plugin.dir": scratch / "plugin",
        }
        _write_properties(scratch / "etc/config.properties", config | settings)
        java = [prefix / "lib/jvm/bin/java", f"-Xmx{heap}", "-Djdk.attach.allowAttachSelf=true"]
        main = ["-Dconfig=etc/config.properties", "io.trino.server.TrinoServer"]
        with running(
            [*java, "-XX:+UseG1GC", "-cp", f"{home}/lib/*", *main],
            ready_url=f"http://127.0.0.1:{port}/v1/info",
            log=scratch / "output.log",
            cwd=scratch,
            env={"PATH": os.defpath, "LC_ALL": "C.UTF-8", "AWS_EC2_METADATA_DISABLED": "true"},
        ):
            yield


def _wait_for_nodes(server, count, probe):
    """A node announces its catalogs a little after itself, so `probe` must read from one."""
    deadline = monotonic() + START_SECONDS
    while True:
        with suppress(client.exceptions.TrinoQueryError):
            if server.execute("SELECT count(*) FROM system.runtime.nodes") == [[count]]:
                return server.execute(probe)
        assert monotonic() < deadline, "Trino's nodes did not come up"
        sleep(0.5)


@pytest.fixture(scope="session")
def trino():
    with given_or_started("OPSQL_TEST_TRINO", trino_server) as url:
        yield Trino(url)
