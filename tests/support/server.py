"""A real `opsql serve`, on loopback."""

import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import orjson
import pytest
import urllib3

import opsql
from tests.support.services import eventually

OPSQL = Path(sys.executable).with_name("opsql")
ENDLESS = """SELECT sum(a * b % (c + 7)) FROM UNNEST(sequence(1, 10000)) AS x(a),
    UNNEST(sequence(1, 10000)) AS y(b), UNNEST(sequence(1, 10000)) AS z(c)"""


class Server:
    def __init__(self, home, process, ca_file):
        self.home, self.process, self.ca_file, self.lines = home, process, ca_file, []
        self.http = urllib3.PoolManager(ca_certs=ca_file, retries=False, timeout=60, maxsize=8)
        threading.Thread(target=lambda: self.lines.extend(process.stderr), daemon=True).start()
        self.link = self.await_line("serving ").split()[1]
        self.url, port = re.match(r"(https?://[^/]+:(\d+))", self.link).groups()
        self.port, self.token = int(port), self.link.partition("#token=")[2]

    def await_line(self, words):
        def found():
            assert self.process.poll() is None, "".join(self.lines)
            return next((line for line in self.lines if words in line), None)

        eventually(found)
        return found()

    def request(self, method, path, body=None, *, token=None, headers=None, **options):
        token = self.token if token is None else token
        headers = {**({"Authorization": f"Bearer {token}"} if token else {}), **(headers or {})}
        if isinstance(body, dict):
            body, headers = orjson.dumps(body), {"Content-Type": "application/json", **headers}
        return self.http.request(method, self.url + path, body=body, headers=headers, **options)

    def post(self, path, body, **options):
        reply = self.request("POST", path, body, **options)
        assert reply.status in (200, 204), reply.data
        return reply.json() if reply.data else None

    def connect(self, token=None, **options):
        return opsql.connect(self.url, token=token or self.token, ca_file=self.ca_file, **options)

    def rows(self, text, *parameters):
        with self.connect() as connection:
            return connection.execute(text, parameters).fetchall()

    def append(self, table, rows, schema=None):
        with self.connect() as connection:
            connection.append(table, rows, schema)

    def running(self):
        return self.request("GET", "/api/v1/queries").json()

    def command(self, *arguments):
        done = subprocess.run([OPSQL, "--home", self.home, *arguments], capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    def new_token(self, name, role="read", *options):
        return self.command("token", "create", name, "--role", role, *options).strip()


@contextmanager
def serving(home, *options, config=None, token=None, ca_file=None, command=("serve",)):
    if config is not None:
        (home / "opsql.toml").write_text(config)
    arguments = [OPSQL, "--home", home, *command, "--port", "0", *options]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        try:
            server = Server(home, process, ca_file and str(ca_file))
            server.token = token or server.token
            yield server
            server.http.clear()
            process.terminate()
            process.wait(60)
        finally:
            process.kill()
    assert "Traceback" not in (said := "".join(server.lines)), said


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Shared, so each test uses tables and tokens of its own."""
    with serving(tmp_path_factory.mktemp("served")) as shared:
        yield shared
