"""Clients in other languages: Trino's CLI, its JDBC and Go drivers, and rsyslog."""

import socket
import subprocess
from pathlib import Path
from urllib.parse import urlencode

import pytest

from tests.support.maven import class_path
from tests.support.server import ENDLESS, serving
from tests.support.services import eventually, free_ports
from tests.support.services_proxy import self_signed

pytestmark = pytest.mark.services

HERE = Path(__file__).parent
TRINO_VERSION = 476


def trino_jar(name, classifier=""):
    return class_path(
        f"{name}-{TRINO_VERSION}",
        f"""<dependencies><dependency>
          <groupId>io.trino</groupId><artifactId>{name}</artifactId>
          <version>{TRINO_VERSION}</version><classifier>{classifier}</classifier>
          <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>
        </dependency></dependencies>""",
    )


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.splitlines()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("clients")
    file = self_signed(home / "server.pem")
    with serving(home, "--tls-cert", file, ca_file=file) as server:
        event = {"ts": "2024-03-01T12:00:05.123456789Z", "host": "it's", "http": {"status": 200}}
        server.append("logs", [event | {"n": n, "tags": ["a"]} for n in (1, 2)])
        yield server


def test_trinos_cli(server):
    command = [
        "java",
        "-cp",
        trino_jar("trino-cli", "executable"),
        "io.trino.cli.Trino",
        server.url,
    ]
    command += ["--truststore-path", server.ca_file, "--access-token", server.token]
    script = "USE ledger.default; source=logs | top host; SELECT ts, http, tags FROM logs LIMIT 1;"
    assert output(*command, "--timezone", "Asia/Tokyo", "--execute", script) == [
        '"it\'s","2"',
        '"2024-03-01 21:00:05.123456789 +09:00","{status=200}","[a]"',
    ]
    assert any('"regexp_like"' in line for line in output(*command, "--execute", "SHOW FUNCTIONS"))
    failed = subprocess.run([*command, "--execute", "SELECT hots FROM logs"], capture_output=True)
    assert b"line 1:8: unknown column 'hots'" in failed.stderr


def test_trinos_jdbc_driver(server):
    options = {"SSL": "true", "SSLTrustStorePath": server.ca_file, "validateConnection": "true"}
    url = f"jdbc:trino://127.0.0.1:{server.port}?{urlencode(options, safe='/')}"
    jars = trino_jar("trino-jdbc")
    assert output("java", "-cp", jars, HERE / "Jdbc.java", url, server.token, ENDLESS) == [
        *("admin 0", "ledger|", "system|", "default|", "logs|"),
        *("ts|2014|", "host|12|", "http.status|-5|", "n|-5|", "tags|2003|"),
        *("TABLE|", "VIEW|", "true", "2024-03-01T12:00:05.123456789Z [a]"),
        *("{status=200}|1.50|", "bigint", "2", "stopped"),
    ]
    eventually(lambda: not server.running())


def test_trinos_go_driver(server):
    options = urlencode({"SSLCertPath": server.ca_file, "catalog": "ledger", "schema": "default"})
    address = f"https://anyone:{server.token}@127.0.0.1:{server.port}?{options}"
    assert output("go", "run", ".", address, ENDLESS, cwd=HERE / "go") == [
        "2024-03-01T12:00:05Z 2 [a]",
        "2024-03-01T12:00:00Z 2",
        "stopped: true",
    ]
    eventually(lambda: not server.running())


def test_rsyslogs_elasticsearch_output(server, tmp_path):
    (port,) = free_ports(1)
    (tmp_path / "rsyslog.conf").write_text(
        f"""global(workDirectory="{tmp_path}")
        module(load="imtcp")
        module(load="omelasticsearch")
        input(type="imtcp" address="127.0.0.1" port="{port}")
        action(type="omelasticsearch" server="127.0.0.1" serverport="{server.port}" bulkmode="on"
            usehttps="on" tls.cacert="{server.ca_file}" uid="anyone" pwd="{server.token}"
            searchIndex="syslog")"""
    )
    command = ["rsyslogd", "-n", "-f", tmp_path / "rsyslog.conf", "-i", tmp_path / "pid"]
    with subprocess.Popen(command) as rsyslog, socket.socket() as sender:
        try:
            eventually(lambda: sender.connect_ex(("127.0.0.1", port)) == 0)
            sender.sendall(
                b"".join(b"<11>Mar  1 12:00:00 web-1 app: n%d\n" % n for n in range(500))
            )
            counts = "source=syslog n* | stats count(), dc(message)"
            eventually(lambda: server.rows("SHOW TABLES LIKE 'syslog'"))
            eventually(lambda: server.rows(counts)[0][0] >= 500)
        finally:
            rsyslog.terminate()
    assert server.rows(counts) == [(500, 500)]
