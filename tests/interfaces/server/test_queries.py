"""The HTTP API for statements."""

import csv
import io
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
import urllib3

from tests.support.server import ENDLESS
from tests.support.services import eventually


def test_each_format_gives_the_same_rows(server):
    sql = "SELECT * FROM (VALUES (1, 'a\"\n=b'), (?, NULL)) AS t(n, s) ORDER BY n"

    def answer(form):
        asked = {"text": sql, "parameters": [2], "format": form}
        return server.request("POST", "/api/v1/query", asked).data

    rows = [{"n": 1, "s": 'a"\n=b'}, {"n": 2, "s": None}]
    assert json.loads(answer("json")) == {
        "columns": [{"name": "n", "type": "integer"}, {"name": "s", "type": "varchar"}],
        "rows": [list(row.values()) for row in rows],
    }
    assert list(map(json.loads, answer("jsonl").splitlines())) == rows
    assert pa.ipc.open_stream(answer("arrow")).read_all().to_pylist() == rows
    assert list(csv.reader(io.StringIO(answer("csv").decode())))[1:] == [["1", 'a"\n=b'], ["2", ""]]


def test_a_mistake_is_placed(server):
    reply = server.request("POST", "/api/v1/query", {"text": "SELECT 1\nFROM nowhere"})
    error = reply.json()["error"]
    assert (reply.status, error["line"], error["column"]) == (400, 2, 6)


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b"{", 400, "JSON"),
        ({"txt": "x"}, 400, "txt"),
        ({"text": "SELECT ?", "parameters": [{"date": "x"}]}, 400, "typed parameter"),
        ({"text": "SELECT 1", "zone": "Mars"}, 400, "time zone"),
        (b"[" * 100_000, 400, "JSON"),
        ({"text": "x" * 5_000_000}, 413, "at most"),
    ],
    ids=range(6),
)
def test_a_bad_request_is_named(server, body, status, words):
    reply = server.request("POST", "/api/v1/query", body)
    assert reply.status == status
    assert words in reply.json()["error"]["message"]


@pytest.mark.parametrize("form", ["json", "jsonl", "csv", "arrow"])
def test_an_answer_that_fails_part_way_never_looks_whole(server, form):
    server.append(f"falling_{form}", pa.table({"n": range(900_000, -1, -1)}))
    asked = {
        "text": f"SELECT lpad(CAST(1 / n AS varchar), 60, '0') FROM falling_{form}",
        "format": form,
    }
    reply = server.request("POST", "/api/v1/query", asked, preload_content=False)
    assert reply.status == 200
    with pytest.raises(urllib3.exceptions.ProtocolError):
        reply.read()


def test_a_heavy_query_stalls_nothing_and_is_cancelled_by_its_id(server):
    with ThreadPoolExecutor() as pool:
        heavy = pool.submit(server.request, "POST", "/api/v1/query", {"text": ENDLESS, "id": "h"})
        eventually(lambda: any(query["id"] == "h" for query in server.running()))
        assert server.request("GET", "/health", token="").status == 200
        assert server.post("/api/v1/ingest/meanwhile", b"a line") == {"stored": {"meanwhile": 1}}
        stranger = server.new_token("stranger")
        assert server.request("GET", "/api/v1/queries", token=stranger).json() == []
        assert server.request("DELETE", "/api/v1/queries/h", token=stranger).status == 404
        assert not heavy.done()
        assert server.request("DELETE", "/api/v1/queries/h").status == 204
        assert "cancelled" in heavy.result().json()["error"]["message"]


def test_an_abandoned_query_is_cancelled_and_logged(server):
    with pytest.raises(urllib3.exceptions.ReadTimeoutError):
        server.request("POST", "/api/v1/query", {"text": ENDLESS, "id": "left"}, timeout=0.5)
    eventually(lambda: server.rows("source=_queries id=left"))
    [(user, error)] = server.rows("source=_queries id=left | fields user, error")
    assert (user, error) == ("admin", "the caller left, so the query was cancelled")


def test_the_time_limit(server):
    reply = server.request("POST", "/api/v1/query", {"text": ENDLESS, "timeout": 0.2})
    assert "time limit of 0.2 s" in reply.json()["error"]["message"]


def test_a_deleted_secret_is_nowhere_in_the_home(server):
    server.append("leaky", [{"message": "key=hunter2xyzzy"}, {"message": "fine"}])
    server.rows("SELECT 1")
    with server.connect() as conn:
        with pytest.raises(Exception, match="hunter2xyzzy"):
            conn.execute("DELETE FROM leaky WHERE mesage = 'key=hunter2xyzzy'")
        assert conn.execute("delete from leaky where message = 'key=hunter2xyzzy'").rowcount == 1
    logged = "SELECT query FROM _queries WHERE lower(query) LIKE 'delete from leaky%' ORDER BY 1"
    eventually(lambda: len(server.rows(logged)) == 2)
    assert server.rows(logged) == [("DELETE FROM leaky ...",), ("delete from leaky ...",)]
    assert "xyzzy" not in str(server.rows("SELECT * FROM _queries"))
    files = (file for file in server.home.rglob("*") if file.is_file())
    assert not any(b"xyzzy" in file.read_bytes() for file in files)


def test_the_description_names_real_routes_and_resolves(server):
    described = server.request("GET", "/openapi.json", token="").json()
    assert {"/api/v1/query", "/api/v1/tail", "/_bulk", "/v1/logs"} <= described["paths"].keys()
    references = set(re.findall(r'schemas/(\w+)"', json.dumps(described)))
    assert references <= described["components"]["schemas"].keys()


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("source=sugg", "suggested"),
        ("source=suggested ho", "host"),
        ("source=suggested od", "`odd name`"),
        ("source=suggested | timec", "timechart"),
        ("source=suggested | stats distinct_c", "distinct_count("),
        ("source=suggested | eval x = lowe", "lower("),
        ("SELECT * FROM sugg", "suggested"),
        ("SELECT * FROM suggested WHERE od", '"odd name"'),
        ("SELECT regexp_li", "regexp_like("),
        ("SELECT 'ho", None),
    ],
)
def test_suggestions(server, text, first):
    server.append("suggested", [{"host": "a", "odd name": 1}])
    found = server.post("/api/v1/suggest", {"text": text})
    assert next((option["text"] for option in found["suggestions"]), None) == first


def test_names(server):
    server.append("named-1", [{"a": {"b": 1}}])
    assert server.request("GET", "/api/v1/catalogs").json() == ["ledger"]
    assert "`named-1`" in server.request("GET", "/api/v1/tables").json()
    assert server.request("GET", "/api/v1/fields?table=`named-1`").json() == {"a.b": "bigint"}
