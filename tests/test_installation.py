"""The main job, run by a copy installed outside the checkout with no extras."""

import json

import pytest

from tests.support.installing import run

pytestmark = pytest.mark.services

SCRIPT = """
e_regex("message", grok("%{WORD:host} %{INT:took}"))
e_set("took", ct_int(v("took")))
"""
JOIN = """
SELECT rack, owner, sum(took) AS took FROM logs
JOIN es.installed_racks USING (host) JOIN ch.installed_owners USING (rack) GROUP BY 1, 2
"""


@pytest.fixture(scope="module")
def catalogs(opensearch, clickhouse):
    opensearch.load("installed_racks", [{"host": "a", "rack": "r1"}, {"host": "b", "rack": "r1"}])
    clickhouse.load(
        "installed_owners", "rack String, owner String", [{"rack": "r1", "owner": "ops"}]
    )
    return (
        f'[catalogs.es]\ntype = "elasticsearch"\nurl = "{opensearch.url}"\n'
        f'[catalogs.ch]\ntype = "clickhouse"\nurl = "{clickhouse.url}"\n'
    )


@pytest.mark.parametrize("origin", ["from_wheel", "from_git"])
def test_an_installed_copy_runs_the_main_job(origin, catalogs, tmp_path, request):
    commands = request.getfixturevalue(origin)
    (tmp_path / "storage.py").write_text("raise SystemExit('a module of the user was imported')")
    (tmp_path / "app.log").write_text("a 5 timeout\nb 7 done\nc 9 timeout\n")
    (tmp_path / "app.dsl").write_text(SCRIPT)
    (tmp_path / "opsql.toml").write_text(catalogs)

    def opsql(*arguments):
        program = "from opsql.interfaces.cli.main import main; raise SystemExit(main())"
        return run(commands / "python", "-c", program, "--home", ".", *arguments, cwd=tmp_path)

    assert "ingest" in run(commands / "opsql", "--help", cwd=tmp_path)
    for _ in range(2):
        opsql("ingest", "app.log", "--table", "logs", "--script", "app.dsl")
    counted = opsql("query", "source=logs timeout | stats sum(took) as took", "--format", "json")
    assert json.loads(counted) == [{"took": 14}]
    joined = opsql("query", JOIN, "--format", "json")
    assert json.loads(joined) == [{"rack": "r1", "owner": "ops", "took": 12}]
