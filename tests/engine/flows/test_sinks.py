"""Pipelines into real OpenSearch and ClickHouse."""

import json
import random
import time

import pytest

from opsql.connectors.clickhouse.sink import BAD_VALUE_CODES
from tests.support.flows import eventually, numbered, relayed
from tests.support.services import clickhouse_server
from tests.support.services_fixtures import ClickHouse

pytestmark = pytest.mark.services

FILES = "source = { type = 'files', paths = 'in.log' }\n"
DEDUPLICATING = "MergeTree ORDER BY tuple() SETTINGS non_replicated_deduplication_window = 100"


def catalog(name, kind, url):
    return f"\n[catalogs.{name}]\ntype = '{kind}'\nurl = '{url}'\n"


def documents(opensearch, index, count):
    def found():
        opensearch.request("POST", f"/{index}/_refresh")
        reply = opensearch.request("GET", f"/{index}/_search?size=10000")
        hits = [hit["_source"] for hit in reply["hits"]["hits"]]
        return len(hits) >= count and sorted(hits, key=lambda hit: hit["n"])

    return eventually(found)


def numbers_in(clickhouse, table, count):
    eventually(lambda: int(clickhouse.execute(f"SELECT count() FROM {table}")) >= count)
    return list(map(int, clickhouse.execute(f"SELECT n FROM {table} ORDER BY n").split()))


@pytest.mark.parametrize("rounds", [2, pytest.param(20, marks=pytest.mark.long)])
def test_each_event_arrives_once_through_kills_and_stopped_sinks(
    home, opensearch, tmp_path_factory, rounds
):
    folder, chance, written = tmp_path_factory.mktemp("clickhouse"), random.Random(rounds), 0
    opensearch.load("flow-once", [])

    def write_until(condition):
        nonlocal written
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            home.write(numbered(range(written, written := written + 1)))
            time.sleep(0.05)

    def kill(runner):
        runner.kill()
        runner.wait()

    with clickhouse_server(folder) as url:
        ClickHouse(url).load("once", "n Int64, ts DateTime64(9)", engine=DEDUPLICATING)
    with relayed(opensearch.url) as es, relayed(url) as ch:
        targets = "targets = { e = 'es.flow-once', c = 'ch.once' }"
        catalogs = catalog("es", "elasticsearch", es.url) + catalog("ch", "clickhouse", ch.url)
        home.configure(FILES + targets + catalogs, 'e_coutput("e")\ne_coutput("c")')
        for _ in range(rounds):
            runner = home.spawn()
            with clickhouse_server(folder) as ch.server_url:
                # Each server stores a batch whose answer is lost, and the runner dies unaware.
                for relay, words in ((es, b"_bulk"), (ch, b"INSERT INTO")):
                    relay.lost_replies, relay.lose_reply_to = 0, words
                    write_until(lambda relay=relay: relay.lost_replies)
                    kill(runner)
                    runner = home.spawn()
                es.is_down = True
                home.write(numbered(range(written, written := written + 1)))
                assert any("target e will be tried again" in line for line in runner.stderr)
                es.is_down = False
                write_until(lambda stored=len(home.rows()): len(home.rows()) > stored + 3)  # noqa: B008
            write_until(lambda end=time.monotonic() + chance.random(): time.monotonic() > end)  # noqa: B008
            kill(runner)
        with clickhouse_server(folder) as ch.server_url, home.start() as flow:
            home.values("n", written)
            eventually(lambda: not flow.waiting_batches)
            assert numbers_in(ClickHouse(ch.server_url), "once", written) == list(range(written))
    assert home.values("n", written) == list(range(written))
    assert [d["n"] for d in documents(opensearch, "flow-once", written)] == list(range(written))


def test_opensearch_gets_nested_events_and_those_it_refuses_are_kept(home, opensearch):
    opensearch.load("flow-items", [], {"status": {"type": "long"}})
    opensearch.request("POST", "/flow-items/_close")
    config = "targets.default = 'es.flow-items'" + catalog("es", "elasticsearch", opensearch.url)
    home.configure(FILES + config)
    home.write(
        '{"n": 0, "a": {"b": "x"}, "ts": "2024-01-01T00:00:00Z"}\n{"n": 1, "status": "bad"}\n'
    )
    home.start()
    home.await_report("index_closed_exception")
    opensearch.request("POST", "/flow-items/_open")
    assert "mapper_parsing_exception" in home.values("reason", 1, "_errors")[0]
    assert '"status":"bad"' in home.values("input", 1, "_errors")[0]
    time = "2024-01-01T00:00:00Z"
    expected = {"n": 0, "a": {"b": "x"}, "ts": time, "@timestamp": time}
    assert documents(opensearch, "flow-items", 1) == [expected]


def test_a_data_stream_takes_a_batch_of_several_requests(home, opensearch):
    template = {"index_patterns": ["flow-stream"], "data_stream": {}}
    opensearch.request("PUT", "/_index_template/flow-stream", template)
    opensearch.request("DELETE", "/_data_stream/flow-stream*")
    opensearch.request("PUT", "/_data_stream/flow-stream")
    config = "targets.default = 'es.flow-stream'" + catalog("es", "elasticsearch", opensearch.url)
    home.configure(FILES + config)
    home.write("".join(f'{{"n": {n}, "pad": "{"." * 10_000}"}}\n' for n in range(600)))
    home.start()
    assert [d["n"] for d in documents(opensearch, "flow-stream", 600)] == list(range(600))
    opensearch.request("DELETE", "/_data_stream/flow-stream")


def test_clickhouse_gets_fields_by_name_and_rows_that_do_not_fit_are_kept(home, clickhouse):
    columns = "n Int64, at DateTime64(3, 'UTC'), `a.b` String, tags Map(String, String), ip IPv4"
    clickhouse.load(
        "fitted", f"{columns}, took Int32, level Enum('low', 'high')", engine=DEDUPLICATING
    )
    config = "targets.default = 'ch.default.fitted'" + catalog("ch", "clickhouse", clickhouse.url)
    home.configure(FILES + config)
    home.write(
        '{"n": 0, "a": {"b": "it\'s\\n"}, "tags": {"k": "v"}, "took": 2, "time": 1700000000.5}\n'
        '{"n": 1, "ip": "nowhere"}\n{"n": 2, "took": 2.5}\n{"n": 3, "level": "mid"}\n{"n": 4}\n'
    )
    with home.start():
        assert numbers_in(clickhouse, "fitted", 2) == [0, 4]
    assert clickhouse.execute("SELECT at, `a.b`, tags, took FROM fitted WHERE n = 0").split(
        "\t"
    ) == [
        "2023-11-14 22:13:20.500",
        "it\\'s\\n",
        "{'k':'v'}",
        "2",
    ]
    assert [text[:6] for text in home.values("input", 4, "_errors")] == [
        '{"n":0',
        '{"n":1',
        '{"n":2',
        '{"n":3',
    ]
    assert "no column for the field 'time'" in home.values("reason", 4, "_errors")[0]


def test_clickhouse_gets_no_value_that_it_would_wrap_around(home, clickhouse):
    columns = "n Int64, a UInt8, b Array(Nullable(Int16)), c Map(String, UInt64), day Date"
    clickhouse.load("narrow", columns, engine=DEDUPLICATING)
    config = "targets.default = 'ch.default.narrow'" + catalog("ch", "clickhouse", clickhouse.url)
    home.configure(FILES + config)
    events = [
        {"a": 255, "b": [-32768, 32767], "c": {"k": str(2**64 - 1)}, "day": "2149-06-06"},
        {"a": 256},
        {"b": [1, -32769]},
        {"c": {"k": str(2**64)}},
        {"c": {"k": "9" * 50}},
        {"day": "2200-01-01"},
        {},
    ]
    home.write("".join(json.dumps({"n": n, **event}) + "\n" for n, event in enumerate(events)))
    with home.start():
        assert numbers_in(clickhouse, "narrow", 2) == [0, 6]
    assert "'a' does not fit its column, a UInt8" in home.values("reason", 5, "_errors")[0]


def test_a_clickhouse_table_that_would_double_a_retry_is_waited_for(home, clickhouse):
    clickhouse.execute("DROP TABLE IF EXISTS plain SYNC")
    home.configure(
        FILES + "targets.default = 'ch.plain'" + catalog("ch", "clickhouse", clickhouse.url)
    )
    home.write(numbered(range(3)))
    home.start()
    home.await_report("there is no table default.plain")
    clickhouse.load("plain", "n Int64", engine="Memory")
    home.await_report("is a Memory")
    clickhouse.load("plain", "n Int64")
    clickhouse.execute(home.await_report("would store a retry twice").partition("run: ")[2])
    assert numbers_in(clickhouse, "plain", 3) == [0, 1, 2]


def test_the_codes_of_bad_values_are_the_servers_own(clickhouse):
    names = clickhouse.execute(f"SELECT errorCodeToName(arrayJoin({list(BAD_VALUE_CODES)}))")
    assert names.split() == list(BAD_VALUE_CODES.values())
