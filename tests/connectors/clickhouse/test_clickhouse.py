"""ClickHouse's own meanings, types and settings, none of which may show in an answer."""

import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest

from opsql.connectors.clickhouse import Connector
from opsql.connectors.contract import Aggregate, Scan, SortKey, TimeBucket
from opsql.connectors.predicates import Compare, Exists, In, Like, Match, Not
from opsql.errors import SourceError
from opsql.tokens import Phrase
from tests.support.services import eventually
from tests.support.services_clickhouse import PASSWORD
from tests.support.services_scans import COUNT, count, differs, pushed, rows_of, values

pytestmark = pytest.mark.services

NEW_YEAR = 1_704_067_200
UUID = "61f0c404-5cb3-11e7-907b-a6006ad3dba0"


@pytest.fixture
def connect(clickhouse):
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(
            closing(Connector("ch", clickhouse.settings | settings))
        )


@pytest.fixture
def table(clickhouse, connect):
    """Make the table `trap` from a SELECT, and open it."""

    def make(select, columns="", engine="MergeTree ORDER BY tuple()", **settings):
        clickhouse.execute("DROP TABLE IF EXISTS trap SYNC")
        how = f"TABLE trap {columns} ENGINE = {engine}" if engine else "VIEW trap"
        clickhouse.execute(f"CREATE {how} AS SELECT {select}")
        return connect(**settings).open_table("default", "trap")

    return make


TYPES = {
    "true": True,
    "toInt8(-8)": -8,
    "toUInt32(4000000000)": 4_000_000_000,
    "toUInt64(18446744073709551615)": Decimal(2**64 - 1),
    "toInt128('-170141183460469231731687303715884105728')": str(-(2**127)),
    "toFloat32(0.5)": 0.5,
    "toDecimal32('1.25', 2)": Decimal("1.25"),
    "toDecimal256('1.5', 40)": "1.5",
    "toLowCardinality('é')": "é",
    "toFixedString('ab', 2)": "ab",
    "concat('a', unhex('ff'))": "a\ufffd",
    "CAST('error', 'Enum8(''warn'' = 1, ''error'' = 2)')": "error",
    "toDate('2024-01-01')": date(2024, 1, 1),
    "toDate32('1950-01-01')": date(1950, 1, 1),
    f"toDateTime({NEW_YEAR}, 'America/New_York')": NEW_YEAR,
    "toDateTime64('2024-01-01 00:00:00.000000001', 9, 'UTC')": NEW_YEAR * 10**9 + 1,
    "toDateTime64('1969-12-31 23:59:59.9', 1, 'UTC')": -100,
    f"toUUID('{UUID}')": UUID,
    "toIPv4('10.0.0.5')": "10.0.0.5",
    "toIPv6('2001:db8::1')": "2001:db8::1",
    "CAST(5, 'Dynamic')": "5",
}
NESTED = {
    "[toIPv4('10.0.0.5'), NULL]": ["10.0.0.5", None],
    "[[1], []]": [[1], []],
    "map('a', toDate('2024-01-01'))": [("a", date(2024, 1, 1))],
    "CAST(map('a', 'x'), 'Map(LowCardinality(String), String)')": [("a", "x")],
    "(1, 'a')": '[1,"a"]',
    "CAST(NULL, 'Nullable(UUID)')": None,
}


def test_every_type_is_read_and_compared_as_it_is_shown(table):
    cases = TYPES | NESTED
    found = table(", ".join(f"{sql} AS c{i}" for i, sql in enumerate(cases)))
    assert pushed(found, columns=list(found.schema.by_name)[: len(cases)]) == [
        tuple(cases.values())
    ]
    for field, value in zip(found.schema.fields, TYPES.values(), strict=False):
        constant = value
        if pa.types.is_timestamp(field.type):
            constant = pa.scalar(value, field.type).cast(pa.timestamp("ns")).value
        tests = (
            In(field.name, (constant,)),
            In(field.name, (constant,) * 2),
            Compare(field.name, ">=", constant),
        )
        assert count(found, *tests, Not(Compare(field.name, ">", constant))) == 1, field
        assert pushed(found, *tests, aggregates=[Aggregate("max", field.name)]) == [(value,)]


def test_a_named_tuple_is_an_object(table):
    found = table("CAST(('web', (7,)), 'Tuple(name String, `os x` Tuple(v Int8))') AS host")
    assert pushed(found, In("host.os x.v", (7,)), columns=["host.name"]) == [("web",)]


def test_json(table):
    found = table("""CAST('{"a": {"b": 1}, "c": "x"}', 'JSON') AS doc""")
    assert values(found, "doc") == ['{"a":{"b":1},"c":"x"}']
    assert pushed(found, In("doc.c", ("x",)), keys=["doc.a.b"]) == [("1",)]


@pytest.mark.parametrize("key_type", ["String", "LowCardinality(String)"])
def test_a_missing_map_key_is_null(table, key_type):
    maps = "arrayJoin([map('a', 'x'), map('a', '', 'b.c', 'y'), map('b.c', 'y')])"
    found = table(f"{maps} AS attrs", f"(attrs Map({key_type}, String))")
    assert [field.name for field in found.schema.fields if not field.hidden] == ["attrs"]
    assert values(found, "attrs.a") == ["", "x", None]
    assert values(found, "attrs.b.c", In("attrs.a", ("",))) == ["y"]
    assert values(found, "attrs.a", Not(Exists("attrs.a"))) == [None]
    assert pushed(found, keys=["attrs.b.c"], aggregates=[COUNT]) == [("y", 2), (None, 1)]


def test_the_owner_may_ask_for_clickhouse_tokens(table):
    rows, word = "arrayJoin(['a Timeout', '“timeout”']) AS m", Match(("m",), Phrase("timeout"))
    assert count(table(rows), word) == 2
    assert count(table(rows, use_index_analyzers=True), word) == 1


def test_aggregates_over_no_rows(table):
    metrics = [Aggregate(function, "n") for function in ("sum", "min", "max", "count")]
    assert pushed(table("1 AS n"), In("n", (2,)), aggregates=metrics) == [(None, None, None, 0)]


def test_a_sum_does_not_wrap(table):
    found = table("toInt64(9223372036854775807) AS n FROM numbers(2)")
    assert pushed(found, aggregates=[Aggregate("sum", "n")]) == [(2**64 - 2,)]


def test_nan_sorts_last_and_is_no_maximum(table):
    found = table("arrayJoin([nan, 2, NULL, 1]) AS f")
    (nan,), *rest = pushed(found, columns=["f"], order=[SortKey("f", True, False)], limit=4)
    assert math.isnan(nan)
    assert rest == [(2,), (1,), (None,)]
    assert pushed(found, aggregates=[Aggregate("max", "f"), Aggregate("min", "f")]) == [(2, 1)]


def test_null_is_in_no_list_and_outside_none(table):
    found = table("arrayJoin([1, 2, NULL]) AS a")
    assert values(found, "a", differs("a", 1)) == [2]
    assert values(found, "a", Not(In("a", (1, 3)))) == [2, None]
    assert values(found, "a", Not(Exists("a"))) == [None]


def test_an_enum_sorts_as_text(table):
    found = table("arrayJoin(['warn', 'error']) AS e", "(e Enum8('warn' = 1, 'error' = 2))")
    assert pushed(found, columns=["e"], order=[SortKey("e", False, False)], limit=1) == [("error",)]
    assert count(found, In("e", ("absent",))) == 0


def test_like_counts_characters(table):
    assert count(table("'é' AS s"), Like("s", "_")) == 1


def test_a_column_zone_moves_no_bound_or_bucket(table):
    found = table(f"toDateTime({NEW_YEAR}, 'America/New_York') AS ts")
    days = pushed(found, In("ts", (NEW_YEAR * 10**9,)), keys=[TimeBucket("ts", 86_400 * 10**9)])
    assert days == [(NEW_YEAR,)]


def test_names_and_values_stay_text(table):
    found = table(r"'\\'' OR 1 -- {x:String} %s' AS `a\`b ?`")
    assert values(found, "a`b ?", In("a`b ?", ("\\' OR 1 -- {x:String} %s",))) != []
    assert count(found, In("a`b ?", ("\\' OR 1=1 --",))) == 0


def test_filters_use_the_primary_key_and_skip_indexes(clickhouse, table):
    indexes = """(ts DateTime64(3), trace String, message String,
        INDEX by_trace trace TYPE bloom_filter(0.001) GRANULARITY 1,
        INDEX by_words lower(message) TYPE ngrambf_v1(3, 1024, 2, 0) GRANULARITY 1)"""
    rows = """fromUnixTimestamp64Milli(toInt64(number)), toString(number),
        if(number = 5, 'a Timeout', 'fine') FROM numbers(10000)"""
    found = table(rows, indexes, "MergeTree ORDER BY ts SETTINGS index_granularity = 100")
    for predicate in (
        Compare("ts", "<", 50 * 10**6),
        In("ts", (5 * 10**6, 7 * 10**6)),
        In("trace", ("5", "7")),
        Match(("message",), Phrase("timeout")),
    ):
        sql = found.explain(Scan(("trace",), (predicate,)))
        marks = clickhouse.execute(f"EXPLAIN ESTIMATE {sql}").split("\t")[-1]
        assert int(marks) <= 3, predicate


def test_an_error_after_the_first_rows(table):
    found = table("number + throwIf(number = 500000, 'boom') AS n FROM numbers(999999)", engine="")
    with pytest.raises(SourceError, match="catalog ch: boom"):
        rows_of(found, Scan(("n",)))


def test_a_read_only_user(table):
    found = table("number AS n FROM numbers(9)", user="reader", password=PASSWORD)
    assert pushed(found, Compare("n", ">", Decimal(6)), keys=["n"], aggregates=[COUNT]) == [
        (7, 1),
        (8, 1),
    ]


def test_a_profile_that_truncates_gives_an_error(table, connect):
    rows = "number AS n FROM numbers(200000)"
    with pytest.raises(SourceError, match="max_rows_to_read"):
        pushed(table(rows, user="truncated", password=PASSWORD), aggregates=[Aggregate("sum", "n")])
    with pytest.raises(SourceError, match="read_overflow_mode"):
        connect(user="truncated_reader", password=PASSWORD).open_table("default", "trap")


def test_a_wrong_password(connect):
    with pytest.raises(SourceError, match="Authentication failed"):
        connect(user="reader", password="wrong").list_schemas()


def test_a_replacing_table_is_read_as_if_merged(clickhouse, table, connect):
    found = table("1 AS k", engine="ReplacingMergeTree ORDER BY k")
    clickhouse.execute("SYSTEM STOP MERGES trap")
    clickhouse.execute("INSERT INTO trap VALUES (1)")
    assert (count(found), values(found, "k")) == (1, [1])
    unmerged = connect(without_final=["default.tr*"]).open_table("default", "trap")
    assert (count(unmerged), values(unmerged, "k")) == (2, [1, 1])


def test_a_merge_table_is_read_as_if_merged_when_listed(clickhouse, table, connect):
    table("1 AS k", engine="ReplacingMergeTree ORDER BY k")
    clickhouse.execute("SYSTEM STOP MERGES trap")
    clickhouse.execute("INSERT INTO trap VALUES (1)")
    clickhouse.load("trap_over", "k UInt8", engine="Merge('default', '^trap$')")
    assert count(connect(with_final=["*.trap_over"]).open_table("default", "trap_over")) == 1


def test_a_new_column_is_seen_at_once(clickhouse, table, connect):
    table("1 AS a")
    connector = connect()
    assert "b" not in connector.open_table("default", "trap").schema.by_name
    clickhouse.execute("ALTER TABLE trap ADD COLUMN b Int8 DEFAULT 4")
    assert values(connector.open_table("default", "trap"), "b") == [4]


def test_nothing_is_left_running(clickhouse, table):
    def running():
        sql = "SELECT count() FROM system.processes WHERE query LIKE '%`tra' || 'p`%'"
        return clickhouse.execute(sql) != "0"

    found = table("number + sleepEachRow(0.00001) AS n FROM numbers(30000000)", engine="")
    batches = found.read(Scan(("n",)))
    next(batches)
    batches.close()
    eventually(lambda: not running())
    with ThreadPoolExecutor() as pool:
        summing = pool.submit(pushed, found, aggregates=[Aggregate("sum", "n")])
        eventually(running)
        found.close()
        with pytest.raises(SourceError, match="cancelled"):
            summing.result()
    eventually(lambda: not running())
