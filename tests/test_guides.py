"""Runs the guides on an installed wheel: writes their files, runs them, and compares the output."""

import os
import re
import subprocess
from pathlib import Path

import orjson
import pytest

pytestmark = pytest.mark.services

DOCS = Path(__file__).parents[1] / "docs"
HOSTS = {"web-1": "a", "web-2": "a", "web-3": "b", "web-4": "b"}


def requests():
    """One a minute to each host, for an hour on two days. On the later one, a rack fails."""
    for day in ("01", "08"):
        for minute in range(60):
            for host, rack in HOSTS.items():
                in_outage = day == "08" and rack == "b" and 25 <= minute < 35
                yield {
                    "time": f"2024-03-{day}T09:{minute:02}:00Z",
                    "host": host,
                    "trace_id": f"{'t' if day == '08' else 'old'}{minute}-{host}",
                    "status": 502 if in_outage or (host, minute) == ("web-1", 5) else 200,
                    "message": "connection refused by db" if in_outage else "done",
                    "cpu": 0.98 if in_outage else 0.2,
                }


def only(*names):
    return [{name: request[name] for name in names} for request in requests()]


def follow(guide, commands, home, **variables):
    script, expected = ["set -e", "trap 'jobs -p | xargs -r kill' EXIT"], ""
    blocks = re.findall(r"```(\w+) ?(\S*)\n(.*?)```", (DOCS / guide).read_text(), re.DOTALL)
    for kind, file, text in blocks:
        if file:
            script.append(f"cat > {file} <<'END'\n{text}END")
        elif kind == "sh":
            script.append(text)
        else:
            expected += text
    path = f"{commands}{os.pathsep}{os.environ['PATH']}"
    variables = os.environ | variables | {"OPSQL_HOME": str(home), "PATH": path}
    command = ["timeout", "120", "bash", "-c", "\n".join(script)]
    done = subprocess.run(command, cwd=home, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout == expected, done.stdout


@pytest.fixture(scope="module")
def shop(opensearch):
    types = {"time": "date", "host": "keyword", "trace_id": "keyword", "message": "text"}
    opensearch.load("shop", only(*types), {name: {"type": of} for name, of in types.items()})
    return opensearch.url


def test_an_incident(from_wheel, tmp_path, shop, clickhouse):
    lines = map(orjson.dumps, only("time", "host", "trace_id", "status"))
    (tmp_path / "nginx.jsonl").write_bytes(b"\n".join(lines))
    (tmp_path / "inventory").mkdir()
    racks = "".join(f"{host},{rack}\n" for host, rack in HOSTS.items())
    (tmp_path / "inventory" / "hosts.csv").write_text(f"host,rack\n{racks}")
    load = [{"minute": row.pop("time"), **row} for row in only("time", "host", "cpu")]
    clickhouse.load("load", "minute DateTime('UTC'), host String, cpu Float64", load)
    follow("guide-incident.md", from_wheel, tmp_path, ES_URL=shop, CH_URL=clickhouse.url)


def test_a_migration(from_wheel, tmp_path, shop):
    follow("guide-migration.md", from_wheel, tmp_path, ES_URL=shop)


def test_a_pipeline(from_wheel, tmp_path):
    follow("guide-pipeline.md", from_wheel, tmp_path)
