"""Tokens, roles, grants and quotas."""

import base64
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import opsql
from opsql.engine.access import covers
from tests.support.server import ENDLESS, OPSQL, serving
from tests.support.services import eventually
from tests.support.services_proxy import self_signed

CONFIG = """
[server]
create_tables = "admin"

[catalogs.files]
type = "files"
path = "files"

[[tables.team_all.parts]]
table = "team_logs"

[[tables.team_all.parts]]
table = "secrets"
"""


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    home = tmp_path_factory.mktemp("guarded")
    (home / "files").mkdir()
    for name in ("racks", "salaries"):
        (home / "files" / f"{name}.csv").write_text("host,value\na,1\n")
    with serving(home, config=CONFIG) as server, server.connect() as conn:
        conn.append("team_logs", [{"host": "a", "message": "hello"}])
        conn.append("secrets", [{"host": "a", "password": "hunter2"}])
        conn.execute("CREATE VIEW team_view AS SELECT * FROM secrets")
        conn.execute("CREATE VIEW other_view AS SELECT host FROM secrets")
        server.team = server.new_token("team", "write", "--table=team_*", "--table=files.racks")
        server.reader = server.new_token("reader")
        yield server


def test_the_first_start_makes_a_token_that_is_stored_hashed(guarded):
    assert guarded.link == f"{guarded.url}/#token={guarded.token}"
    secret = guarded.token.partition(".")[2].encode()
    assert not any(secret in f.read_bytes() for f in guarded.home.rglob("*") if f.is_file())


def test_every_route_but_a_few_needs_a_token(guarded):
    paths = guarded.request("GET", "/openapi.json", token="").json()["paths"]
    routes = {(method.upper(), path) for path in paths for method in paths[path]}
    routes |= {("POST", "/v1/statement"), ("GET", "/_license"), ("DELETE", "/v1/query/x")}
    for token in ("", "admin.wrong", "é".encode().decode("latin-1")):
        let_in = {path for m, path in routes if guarded.request(m, path, token=token).status != 401}
        assert let_in == {"/health"}


def test_a_token_may_be_a_password_and_can_be_revoked(guarded):
    token = guarded.new_token("brief")
    basic = {"Authorization": "Basic " + base64.b64encode(f"anyone:{token}".encode()).decode()}
    asked = {"text": "SELECT current_user"}
    assert guarded.post("/api/v1/query", asked, token="", headers=basic)["rows"] == [["brief"]]
    assert "brief\tread" in guarded.command("token", "list")
    guarded.command("token", "revoke", "brief")
    assert guarded.request("POST", "/api/v1/query", asked, token=token).status == 401


@pytest.mark.parametrize(
    "text",
    [
        "SELECT * FROM secrets",
        "SELECT * FROM SECRETS",
        "SELECT * FROM team_view",
        "SELECT * FROM team_all",
        "SELECT * FROM files.salaries",
        "SELECT (SELECT max(password) FROM secrets) FROM team_logs",
        "source=team_logs | lookup secrets host",
        "source=team_logs | join on host secrets",
        "source=team_logs host IN [source=secrets | fields host]",
        "source=_queries",
        "DESCRIBE secrets",
        "EXPLAIN SELECT * FROM secrets",
        "SHOW CREATE VIEW other_view",
        "INSERT INTO secrets (host) VALUES ('b')",
        "INSERT INTO team_logs BY NAME SELECT * FROM secrets",
    ],
)
def test_a_limited_token_reaches_no_other_table(guarded, text):
    # First as an admin, so that a remembered plan would let it through.
    if "INSERT" not in text:
        guarded.rows(text)
    with guarded.connect(guarded.team) as conn, pytest.raises(opsql.Error, match="may not use"):
        conn.execute(text).fetchall()


def test_a_limited_token_sees_and_uses_its_own_tables(guarded):
    with guarded.connect(guarded.team) as conn:
        listed = (
            "SELECT table_name FROM system.jdbc.tables WHERE table_schem = 'default' ORDER BY 1"
        )
        assert [name for (name,) in conn.execute(listed)] == [
            *("racks", "team_all", "team_logs", "team_view")
        ]
        columns = conn.execute("SELECT column_name FROM system.jdbc.columns").fetchall()
        assert ("password",) not in columns
        assert conn.execute("source=TEAM_LOGS | lookup files.racks host | fields value").fetchall()
        with pytest.raises(opsql.ProgrammingError) as caught:
            conn.execute("SELECT * FROM team_secret")
        assert "'secrets'" not in str(caught.value)
        assert conn.append("team_logs", [{"host": "b"}]) == 1
        for table, words in (("secrets", "may not use"), ("team_new", "needs the role 'admin'")):
            with pytest.raises(opsql.ProgrammingError, match=words):
                conn.append(table, [{"host": "b"}])


@pytest.mark.parametrize("name", ["app-1,secret", "app-x:secret", "app-/../secret"])
def test_a_wildcard_covers_one_name_only(name):
    assert covers("app-*", "app-2024.01.01")
    assert not covers("app-*", name)


@pytest.mark.parametrize(
    ("who", "text"),
    [
        ("reader", "INSERT INTO team_logs (host) VALUES ('x')"),
        ("reader", "SELECT * FROM _queries"),
        ("team", "DELETE FROM team_logs"),
        ("team", "DROP TABLE team_logs"),
        ("team", "CREATE TABLE team_new (a bigint)"),
        ("team", "CREATE OR REPLACE VIEW team_view AS SELECT 1 AS a"),
    ],
)
def test_roles(guarded, who, text):
    refused = pytest.raises(opsql.ProgrammingError, match=r"needs the role|may not use")
    with guarded.connect(getattr(guarded, who)) as conn, refused:
        conn.execute(text)


def test_what_only_some_may_call(guarded):
    assert guarded.request("POST", "/_bulk", b"", token=guarded.reader).status == 403
    assert guarded.request("POST", "/api/v1/reload", token=guarded.team).status == 403
    assert guarded.request("GET", "/metrics", token=guarded.team).status == 403
    asked = {"text": "DROP TABLE secrets"}
    assert guarded.request("POST", "/api/v1/explore/answer", asked).status == 403


def test_quotas_hold_back_only_their_own_token(guarded):
    token = guarded.new_token("modest", "write", "--max-queries=1", "--ingest-rate=1KB")
    with ThreadPoolExecutor() as pool:
        pool.submit(
            guarded.request, "POST", "/api/v1/query", {"text": ENDLESS, "id": "q"}, token=token
        )
        eventually(guarded.running)
        assert (
            guarded.request("POST", "/api/v1/query", {"text": "SELECT 1"}, token=token).status
            == 429
        )
        assert guarded.rows("SELECT 1") == [(1,)]
        guarded.request("DELETE", "/api/v1/queries/q", token=token)
    path, body = "/api/v1/ingest/team_logs", b'{"quota": true}\n' * 5000
    guarded.post(path, body, token=token)
    refused = guarded.request("POST", path, body, token=token)
    assert (refused.status, int(refused.headers["Retry-After"]) > 60) == (429, True)
    guarded.post(path, body)
    assert guarded.rows("SELECT count(quota) FROM team_logs") == [(10_000,)]


def test_without_tokens_other_pages_cannot_drive_it(tmp_path):
    with serving(tmp_path, "--no-auth") as server:
        asked = {"text": "SELECT 1"}
        assert server.post("/api/v1/query", asked, headers={"Origin": server.url})["rows"] == [[1]]
        for headers in (
            {"Origin": "https://elsewhere.example"},
            {"Origin": "null"},
            {"Origin": "http://127.0.0.1:1"},
            {"Sec-Fetch-Site": "cross-site"},
            {"Host": "rebound.example", "Origin": "http://rebound.example"},
        ):
            assert server.request("POST", "/api/v1/query", asked, headers=headers).status == 403


def test_no_auth_is_refused_off_loopback(tmp_path):
    command = [OPSQL, "--home", tmp_path, "serve", "--no-auth", "--host", "0.0.0.0", "--port", "0"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, "only on a loopback" in done.stderr) == (1, True)


def test_tls(tmp_path):
    file = self_signed(tmp_path / "server.pem")
    with serving(tmp_path, "--tls-cert", file, ca_file=file) as server:
        assert server.url.startswith("https://")
        assert server.rows("SELECT 1") == [(1,)]
        refused = pytest.raises(opsql.OperationalError, match="certificate")
        with opsql.connect(server.url, token=server.token) as conn, refused:
            conn.execute("SELECT 1")
