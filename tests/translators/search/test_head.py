from datetime import UTC, datetime

import pytest

from opsql.engine.session import Session
from opsql.translators.search import required_phrases


@pytest.mark.parametrize(
    ("head", "ids"),
    [
        ("", "12345678"),
        ("*", "12345678"),
        ("CONNECTION", "357"),
        ('"connection refused"', "3"),
        ("connection refused", "37"),
        ("10.0.0.5", "13"),
        ("query", "4"),
        ("/api/users", "1"),
        ("'-->'", "8"),
        ('"user\'s"', "6"),
        ("conn*", "357"),
        ("*edi*", "3"),
        ("re?et", "5"),
        (r'"\\*"', "7"),
        ("canary", "4"),
        ("10.0.0.5:443", "1"),
        ("http://example.com/a", ""),
        ('message=""', ""),
        ("connection && (redis || upstream) !reset", "3"),
        ("[source=hosts | stats count()] > 3 id=1", "1"),
        ("[source=hosts | stats count()] != 4", ""),
        ("host=web-1", "136"),
        ("host:web-1", "136"),
        ("host=WEB-1", ""),
        ("host=web-*", "123456"),
        ('level="ERR?R"', "357"),
        ("message=refused", "37"),
        ("message==refused", ""),
        ('message=="checkpoint --> done"', "8"),
        ("host!=web-1", "2458"),
        ("NOT host=web-1", "24578"),
        ("-host=web-1", "24578"),
        ("-connection", "12468"),
        ("status IN (404, 503)", "45"),
        ("status NOT IN (200, 500)", "458"),
        ("host:(db OR web-2)", "258"),
        ("message:(connection NOT redis)", "57"),
        ("status>=500", "357"),
        ("status:>500", "5"),
        ("status > 499.5", "357"),
        ("status:[404 TO 503}", "347"),
        ("status:{404 TO *]", "357"),
        ("host<web", "8"),
        ("ip=10.0.0.0/16", "1238"),
        ('ip="::/96"', "5"),
        (r"/took\s\d+ms/", "4"),
        ("message:/^connection/i", "3"),
        ("host=*", "1234568"),
        ("_exists_:bytes", "1235678"),
        ("NOT nothing=*", "12345678"),
        ("connection level=ERROR OR level=WARN", "357"),
        ("status=200 OR status=404 host=web-1", "16"),
        ("(redis OR upstream) and not reset", "3"),
        ("NOT (status=200 OR bytes>30)", "348"),
        ("earliest='2024-03-01 10:01:00' latest='03/01/2024:10:05:00'", "345"),
        ("earliest=2024-03-01T12:00:00+01:00", "7"),
        ("latest=1709287200", "18"),
        ("earliest=-1h", ""),
        ("latest=now() status=404", "4"),
        ("@timestamp<'2024-03-01 10:00:00'", "8"),
        ("redis // a comment", "3"),
        ("host IN [source=hosts team=ads | fields host]", "25"),
        ("[source=hosts team=ads | fields host]", "25"),
        ("bytes > [source=logs | stats avg(bytes)]", "26"),
        ("NOT exists [source=hosts as h | where h.host = logs.host]", "478"),
        ("host IN [status=503 | fields host]", "25"),
    ],
)
def test_clause(ask, head, ids):
    assert "".join(str(row["id"]) for row in ask(f"source=logs {head} | fields id")) == ids


@pytest.mark.parametrize(
    ("search", "ids"),
    [
        ("source=pods tags=blue", "1, 3"),
        ("source=pods tags!=red", "3"),
        ("source=pods tags=*", "1, 3"),
        ("source=pods tags=r*", "1"),
        ("source=pods red", "1"),
        ("source=pods k8s.node.zone=us", "2"),
        ("source=pods k8s.pod=*", "1, 2, 3"),
        ("source=pods up=true", "1"),
        ("source=pods NOT up=true", "2, 3"),
        ("search redis source=logs", "3"),
        ("index = logs redis", "3"),
        ("source=ledger.default.logs redis", "3"),
        ("source=app-*", "1, 2, 3, 4"),
        ("source=app-2,app-1", "3, 4, 1, 2"),
        ("source=app-* new=z", "3, 4"),
        ("source=app-* NOT new=z", "1, 2"),
        ("source=app-* took>10", "1, 4"),
        ("source=app-* | sort took", "2, 4, 1, 3"),
        ("source=[source=logs | head 3] level=INFO", "1, 2"),
        ("source=logs | eval half = bytes / 2 | search half>=150 OR redis", "2, 3, 6"),
        ("source=logs | fields id, host | search redis", ""),
    ],
)
def test_source(table, search, ids):
    assert table(f"{search} | fields id") == ids


def test_objects_are_rebuilt_and_the_time_is_hidden(ask):
    assert ask("source=pods | head 1") == [
        {"id": 1, "k8s": {"pod": "a", "node": {"zone": "eu"}}, "tags": ["red", "blue"], "up": True}
    ]


def test_parameters_stay_values(table):
    assert table("source=logs host=? status>=? | fields id", "web-1", 500) == "3"
    assert table("source=logs host=? | fields id", "web-*") == ""
    assert table("source=logs ? | fields id", "x') OR TRUE --") == ""
    assert table("source=logs | where id = ? + 1 | fields id", 1) == "2"
    moment = datetime(2024, 3, 1, 11, tzinfo=UTC)
    assert table("source=logs earliest=? | fields id", moment) == "7"


def test_a_shape_seen_before_answers_for_its_own_values(table):
    search = "source=logs {} host={} status>={} earliest='2024-03-01 {}' | fields id"
    for values, ids in [
        (("get", "web-1", 200, "10:00:00"), "1"),
        (("connection", "web-2", 500, "10:01:00"), "5"),
        (("redis", "web-1", 201, "10:00:10"), "3"),
        (("redis", "web-1", 501, "10:00:10"), ""),
        (("conn*", "web-*", 201, "10:00:10"), "3, 5"),
        (("NOT", "web-1", 201, "10:00:10"), "4, 5, 7"),
        (("cache", "web-1", 200, "10:05:21"), ""),
    ]:
        assert table(search.format(*values)) == ids


def test_a_shape_seen_before_answers_for_its_own_parameters(table):
    search = "source=logs ? host=? earliest=? | where status >= ? | fields id"
    for words, host, second, status, ids in [
        ("get", "web-1", 0, 200, "1"),
        ("connection", "web-2", 1, 500, "5"),
        ("redis", "web-1", 2, 201, "3"),
        ("get", "web-2", 31, 200, ""),
        ("red*", "web-1", 2, 201, ""),
        ("redis", "web-1", 2, 500.5, ""),
        ("redis", "web-1", 2, "500", "3"),
    ]:
        moment = datetime(2024, 3, 1, 10, 0, second, tzinfo=UTC)
        assert table(search, words, host, moment, status) == ids


def test_only_the_head_bounds_a_subsearch(table):
    late = "'2024-03-01 10:05:00'"
    rest = "stats count() as n | append [source=logs {} | stats count() as n]"
    assert table(f"source=logs earliest={late} | {rest.format('')}") == "3, 3"
    assert table(f"source=logs earliest={late} | {rest.format('latest=now')}") == "3, 8"
    assert table(f"source=logs | where @timestamp >= {late} | {rest.format('')}") == "3, 8"
    assert table(f"source=logs latest={late} id=1 | lookup hosts host | fields team") == "shop"


def test_mixing_and_with_or_warns(home):
    def warnings(head):
        return home.engine.search(f"source=logs {head}", Session())[0].warnings

    assert "binds tighter" in warnings("a AND b OR c")[0]
    assert not warnings("a AND (b OR c)")
    assert not warnings("a b OR c")


def test_newest_first_and_missing_fields(home):
    session = Session(default_table="logs", newest_first=True, missing_fields_are_null=True)

    def ids(text):
        return home.engine.execute(text, session=session).read_all()["id"].to_pylist()

    assert ids("NOT absent=1 | head 3") == [7, 6, 5]
    assert ids("* | reverse | head 2") == [8, 1]
    assert ids("* | sort id | head 2") == [1, 2]
    assert ids("redis | context 1") == [4, 3, 2]


@pytest.mark.parametrize(
    ("text", "phrases"),
    [
        ('timeout "two words" a=b | top x', ["timeout", "two words"]),
        ("a OR b", []),
        ("NOT a", []),
        ("/a+/", []),
        ("a | context", []),
        ("a | append [b]", []),
    ],
)
def test_required_phrases(text, phrases):
    assert [phrase.text for phrase in required_phrases(text)] == phrases
