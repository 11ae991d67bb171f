"""What the page and Grafana are told."""

import json
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.server import serving
from tests.support.services import eventually

START = datetime(2024, 3, 1, tzinfo=UTC)
EVENTS = [
    {
        "ts": START + timedelta(minutes=n // 25),
        "n": n,
        "level": ("INFO", "warn", "Error", None)[n % 4],
        "host": ("a", "b*", "it's")[n % 3],
        "http": {"status": 500 if n % 10 == 0 else 200},
        "message": f"request {n} timed out" if n % 5 == 0 else f"request {n} done",
    }
    for n in range(300)
]
RANGE = {"earliest": "2024-03-01T00:00:00Z", "latest": "2024-03-01T00:09:59Z"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("explored")
    (home / "files").mkdir()
    (home / "files" / "logs.jsonl").write_text(
        "".join(json.dumps(event, default=datetime.isoformat) + "\n" for event in EVENTS)
    )
    with serving(home, config='[catalogs.files]\ntype = "files"\npath = "files"') as server:
        server.append("logs", EVENTS)
        yield server


def explore(server, view, text="", **more):
    return server.post(f"/api/v1/explore/{view}", {"text": text, "table": "logs", **more})


def frames(server, kind, text="", **more):
    asked = {"text": text, "table": "logs", **RANGE, **more}
    return server.post(f"/api/v1/frames/{kind}", asked)["frames"]


def columns(frame):
    names = (field["name"] for field in frame["schema"]["fields"])
    return dict(zip(names, frame["data"]["values"], strict=True))


def numbers(answer):
    return [int(event["fields"]["n"]) for event in answer["events"]]


@pytest.mark.parametrize(
    ("table", "text", "copies"),
    [("logs", "", 1), ("files.logs", "", 1), ("logs", "| eval x = array(1, 2) | mvexpand x", 2)],
)
def test_pages_neither_skip_nor_repeat_rows_that_share_a_time(server, table, text, copies):
    seen, more = [], {}
    while True:
        page = explore(server, "answer", text, table=table, limit=19, **more)
        seen += numbers(page)
        if not page["has_more"]:
            break
        more = {"place": page["events"][-1]["place"]}
    assert sorted(seen) == sorted(copies * list(range(300)))
    assert [n // 25 for n in seen] == sorted((n // 25 for n in seen), reverse=True)


def test_the_range_applies_unless_the_search_has_its_own(server):
    assert explore(server, "answer", "| stats count()", **RANGE)["table"]["rows"] == [["250"]]
    own = "earliest=2024-03-01T00:11:00Z | stats count()"
    assert explore(server, "answer", own, **RANGE)["table"]["rows"] == [["25"]]


def test_the_volume_adds_up_by_level(server):
    bars = explore(server, "volume", "request", **RANGE)["bars"]
    names = ("info", "warning", "error", "unknown")
    start_ms = int(START.timestamp()) * 1000
    expected = Counter((start_ms + n // 25 * 60_000, names[n % 4]) for n in range(250))
    assert {(time, level): count for time, level, count in bars} == expected
    assert sum(count for *_, count in explore(server, "volume")["bars"]) == 300


@pytest.mark.parametrize(
    ("text", "key", "operator", "value", "keeps"),
    [
        ("", "host", "=", "b*", lambda n: n % 3 == 1),
        ("n<9 OR n>290", "host", "=", "it's", lambda n: n % 3 == 2 and not 9 <= n <= 290),
        ("", "level", "!=", "INFO", lambda n: n % 4),
        ("", "http.status", "=", "500", lambda n: n % 10 == 0),
        ("| fields n", "n", ">=", "295", lambda n: n >= 295),
        ("", "host", "=~", "a|b", lambda n: n % 3 == 0),
        ("", "n", "!~", r"\d\d+", lambda n: n < 10),
        ("| eval odd = n % 2 // a note", "odd", "=", "1", lambda n: n % 2),
    ],
)
def test_filters(server, text, key, operator, value, keeps):
    filters = [{"key": key, "operator": operator, "value": value}]
    expected = list(filter(keeps, range(300)))
    assert sorted(numbers(explore(server, "answer", text, filters=filters, limit=300))) == expected
    if not text:
        sql = "SELECT count(*) FROM logs WHERE $__adHocFilters"
        counted = explore(server, "answer", sql.replace("*", "n"), filters=filters)["table"]["rows"]
        assert counted == [[str(len(expected))]]
        assert (
            explore(server, "answer", "| stats count()", filters=filters)["table"]["rows"]
            == counted
        )


def test_matches_are_marked(server):
    [event] = explore(server, "answer", '"TIMED out" n=5')["events"]
    assert event["marked"] == {"message": ["request 5 ", "timed out", ""]}
    assert (event["level"], event["fields"]["http.status"]) == ("warning", "200")


def test_context_is_unfiltered_and_centred(server):
    [event] = explore(server, "answer", "n=110")["events"]
    assert numbers(explore(server, "context", "n=110", place=event["place"], limit=3)) == [
        *range(113, 107, -1)
    ]


def test_facets_patterns_and_plan(server):
    top = explore(server, "facets", fields=["http.status"])["facets"]
    assert [(row["value"], row["count"]) for row in top] == [("200", 270), ("500", 30)]
    assert explore(server, "patterns")["patterns"] == [
        {"count": 240, "pattern": "request <*> done"},
        {"count": 60, "pattern": "request <*> timed out"},
    ]
    assert "gave 60 rows" in explore(server, "plan", "timed")["plan"]


def test_a_mistake_points_into_the_typed_text(server):
    for text, column in (
        ("| top hots", 7),
        ("SELECT 1 FROM logs WHERE $__timeFilter AND hots", 44),
    ):
        asked = {"text": text, "table": "logs", "filters": [{"key": "n", "value": "1"}], **RANGE}
        error = server.request("POST", "/api/v1/explore/answer", asked).json()["error"]
        assert (error["line"], error["column"]) == (1, column)


def test_a_tail_gives_each_new_match_once_and_ends_with_its_token(server):
    server.append("tailed", [{"n": -1, "message": "match"}])
    token, asked = server.new_token("tailer"), {"text": "source=tailed match"}
    lines = server.request("POST", "/api/v1/tail", asked, token=token, preload_content=False)
    for n in range(6):
        server.append("tailed", [{"ts": START, "n": n, "message": ("match", "other")[n % 2]}])
    seen = []
    for line in map(json.loads, lines):
        if "error" not in line:
            seen += numbers(line)[::-1]
            if line["events"] and seen[-1] == 4:
                server.command("token", "revoke", "tailer")
    assert (seen, line["error"]["message"]) == ([0, 2, 4], "the token was revoked")


def test_a_tail_ends_when_its_caller_leaves(server):
    lines = server.request("POST", "/api/v1/tail", {"table": "logs"}, preload_content=False)
    assert [query["interface"] for query in server.running()] == ["tail"]
    lines.close()
    eventually(lambda: not server.running())


@pytest.mark.parametrize(
    "text",
    [
        "host IN ($host) n<$most | stats count()",
        "host IN ('$host') | where n < ${most} | stats count(${field:name})",
        "SELECT count(*) FROM logs WHERE host IN ($host) AND n < $most -- $host",
        "SELECT count(${field:name}) FROM logs WHERE host IN ('$host') AND n < $most"
        " AND '$x' = '$' || 'x'",
    ],
)
def test_variables_stay_values(server, text):
    variables = {"host": ["it's", "*", "a') OR 1=1 --", "a\\"], "most": ["30"], "field": ["n"]}
    [frame] = frames(server, "table", text, variables=variables)
    assert frame["data"]["values"] == [[10]]


@pytest.mark.parametrize(
    "text",
    [
        "| stats count() as n by span(_time, $__interval), http.status",
        'SELECT $__timeGroup(ts, $__interval), CAST(http.status AS varchar) AS "http.status",'
        " count(*) AS n FROM logs WHERE $__timeFilter(ts)"
        " AND ts BETWEEN $__timeFrom() AND $__timeTo() GROUP BY 1, 2",
    ],
)
def test_time_series(server, text):
    found = frames(server, "auto", text, interval_ms=300_000)
    assert [frame["schema"]["fields"][1]["labels"] for frame in found] == [
        {"http.status": "200"},
        {"http.status": "500"},
    ]
    start_ms = int(START.timestamp()) * 1000
    assert columns(found[1]) == {"time": [start_ms, start_ms + 300_000], "n": [13, 12]}


def test_lists_for_variables_and_filters(server):
    assert columns(frames(server, "variable", "| stats count() by host")[0]) == {
        "text": ["a", "b*", "it's"]
    }
    assert "http.status" in columns(frames(server, "keys")[0])["text"]
    assert columns(frames(server, "values", fields=["http.status"])[0]) == {"text": ["200", "500"]}
