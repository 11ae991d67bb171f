"""Large answers, and tables of several indices."""

import pyarrow as pa
import pytest

from opsql.connectors.contract import Aggregate, Scan, SortKey, Support, TimeBucket
from opsql.connectors.predicates import Compare, In, Match, Or
from opsql.errors import SourceError
from opsql.schema import Kind
from opsql.tokens import Phrase
from tests.support.services_scans import COUNT, count, pushed, rows_of, values

pytestmark = pytest.mark.services

MANY = 100_000


@pytest.fixture(scope="module")
def large(opensearch):
    documents = ({"id": n, "ts": n * 1000, "same": 1} for n in range(MANY))
    opensearch.load("trap_large", documents, {"ts": {"type": "date"}}, shards=2)
    yield "trap_large"
    opensearch.request("DELETE", "/trap_large")


@pytest.fixture
def many(connect, large):
    return connect().open_table("default", large)


def test_rows_and_counts_pass_the_window(many):
    assert count(many) == MANY
    assert sorted(values(many, "id", Compare("id", "<=", 10_000))) == list(range(10_001))
    last = pushed(many, columns=["id"], order=[SortKey("id", False, False)], limit=10_001)[10_000:]
    assert last == [(10_000,)]


@pytest.mark.parametrize("key", ["id", TimeBucket("ts", 10**9)])
def test_every_group_is_paged_so_distinct_counts_are_exact(many, key):
    groups = pushed(many, keys=[key], aggregates=[COUNT])
    assert len(set(groups)) == len(groups) == MANY


def test_a_long_list(many):
    assert count(many, In("id", tuple(range(0, 140_000, 2)))) == MANY // 2


def test_too_many_clauses_are_left_to_the_engine(many):
    ranges = [Compare("id", "<", n) for n in range(1100)]
    assert many.supports(Or(tuple(ranges))) is Support.NONE
    assert count(many, Or(tuple(ranges[:450])), Or(tuple(ranges[700:]))) == 449


def test_rows_pulled_to_be_tested_count_against_the_cap(connect, large):
    with pytest.raises(SourceError, match=r"es: .*more than 1,000 rows.*max_rows"):
        pushed(connect(max_rows=1000).open_table("default", large), keys=["id"])


def test_a_scan_that_ends_early_leaves_no_scroll(opensearch, many):
    def open_scrolls():
        (node,) = opensearch.request("GET", "/trap_large/_stats/search")["indices"].values()
        return node["total"]["search"]["scroll_current"]

    batches = many.read(Scan(("id",)))
    next(batches)
    assert open_scrolls() > 0
    batches.close()
    assert open_scrolls() == 0


def test_the_null_group_and_more_than_ten_others(index):
    table = index([{"host": f"h{n}"} for n in range(11)] + [{}], host="keyword")
    assert len(pushed(table, keys=["host"], aggregates=[COUNT])) == 12


def test_the_overall_winner_leads_no_shard(opensearch, index):
    table = index([], host="keyword", options={"shards": 2})
    places = {
        key: opensearch.request("GET", f"/trap/_search_shards?routing={key}") for key in "abcdefgh"
    }
    routings = {found["shards"][0][0]["shard"]: key for key, found in places.items()}
    for routing, local in zip(routings.values(), ("left", "right"), strict=True):
        for host in [local] * 3 + ["winner"] * 2:
            opensearch.request("POST", f"/trap/_doc?routing={routing}", {"host": host})
    opensearch.request("POST", "/trap/_refresh")
    assert max(pushed(table, keys=["host"], aggregates=[COUNT]), key=lambda g: g[1]) == (
        "winner",
        4,
    )


def test_pages_lose_no_ties(index):
    options = {"shards": 2, "settings": {"max_result_window": 2}}
    table = index([{"ts": 5, "n": n} for n in range(7)], ts="date", options=options)
    rows = pushed(table, columns=["n"], order=[SortKey("ts", False, False)], limit=7)
    assert sorted(rows) == [(n,) for n in range(7)]


def test_mappings_that_differ_across_a_pattern(index, connect):
    index([{"code": 500, "n": 1, "x": 2}], name="trap-1", code="long", n="short", x="long")
    second = {"code": "E1", "extra": "e", "n": 2**40, "x": 0.3}
    index([second], name="trap-2", code="keyword", extra="keyword", n="long", x="float")
    table = connect().open_table("default", "trap-*")
    assert table.schema.by_name["code"].kind is Kind.DRIFTED
    assert pushed(table, columns=list(second)) == [("500", None, 1, 2.0), tuple(second.values())]
    for name in ("extra", "n"):
        order = [SortKey(name, True, False)]
        assert pushed(table, columns=["code"], order=order, limit=2) == [("E1",), ("500",)]
    assert pushed(table, keys=["extra", "n"]) == [("e", 2**40), (None, 1)]
    assert count(table, Compare("n", ">", 2**39)) == count(table, In("n", (1,))) == 1
    assert count(table, Match(table.schema.default_fields, Phrase("500"))) == 1


def test_milliseconds_beside_nanoseconds(index, connect):
    ms, stamp = 1_700_000_000_001, "2023-11-14T22:13:20.00100000{}Z"
    index([{"ts": ms}, {"ts": ms + 1}, {}], name="trap-1", ts="date")
    index([{"ts": stamp.format(n)} for n in (2, 1)], name="trap-2", ts="date_nanos")
    table, ns = connect().open_table("default", "trap-*"), ms * 10**6
    assert table.schema.by_name["ts"].type == pa.timestamp("ns", "UTC")
    times = [(ns,), (ns + 1,), (ns + 2,), (ns + 10**6,), (None,)]
    assert pushed(table, columns=["ts"], order=[SortKey("ts", False, False)], limit=9) == times
    assert pushed(table, columns=["ts"], order=[SortKey("ts", True, True)], limit=9) == times[::-1]
    assert values(table, "ts", Compare("ts", ">=", ns + 1), Compare("ts", "<", ns + 2)) == [ns + 1]
    assert count(table, Compare("ts", ">", -5)) == 4
    buckets = pushed(table, keys=[TimeBucket("ts", 10**6)], aggregates=[Aggregate("count", "ts")])
    assert buckets == [(ns, 3), (ns + 10**6, 1), (None, 0)]


def test_constant_keywords(index, connect):
    for name, value in (("trap-1", "nginx"), ("trap-2", "nginx"), ("trap-3", "app")):
        index([{"set": value}], name=name, set={"type": "constant_keyword", "value": value})
    table = connect().open_table("default", "trap-*")
    assert pushed(table, keys=["set"], aggregates=[COUNT]) == [("app", 1), ("nginx", 2)]
    assert values(table, "set", Match(("set",), Phrase("NGINX"))) == ["nginx", "nginx"]


def test_an_alias_keeps_its_filter(opensearch, index, connect):
    index([{"n": 1}, {"n": 2}])
    opensearch.request("PUT", "/trap/_alias/trap_ones", {"filter": {"term": {"n": 1}}})
    assert "trap_ones" in connect().list_tables("default")
    assert values(connect().open_table("default", "trap_ones"), "n") == [1]


def test_a_data_stream(opensearch, connect):
    template = {"index_patterns": ["trapstream"], "data_stream": {}}
    opensearch.request("PUT", "/_index_template/trapstream", template)
    try:
        opensearch.add("trapstream", [{"@timestamp": 1000, "a": 1}])
        opensearch.request("POST", "/trapstream/_rollover")
        opensearch.add("trapstream", [{"@timestamp": 2000, "b": 2}])
        assert "trapstream" in connect().list_tables("default")
        table = connect().open_table("default", "trapstream")
        assert table.schema.time_field == "@timestamp"
        assert pushed(table, columns=["a", "b"]) == [(1, None), (None, 2)]
    finally:
        opensearch.request("DELETE", "/_data_stream/trapstream")


def test_a_new_field_is_seen_at_once(opensearch, index, connect):
    index([{"a": 1}] * 300)
    connector = connect()
    assert "b" not in connector.open_table("default", "trap").schema.by_name
    opensearch.add("trap", [{"b": 2}])
    assert (2,) in rows_of(connector.open_table("default", "trap"), Scan(("b",)))


def test_a_pattern_that_matches_nothing_is_no_table(connect):
    assert connect().open_table("default", "absent-*") is None
