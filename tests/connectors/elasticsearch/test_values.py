"""Where what an index holds differs from what was sent to it."""

from decimal import Decimal

import pyarrow as pa
import pytest

from opsql.connectors.contract import Aggregate, Grouping, Scan, SortKey, Support, TimeBucket
from opsql.connectors.elasticsearch.mapping import Reading, merged_fields
from opsql.connectors.predicates import Compare, Exists, In, Like, Match, Not, Or, Regex
from opsql.errors import DataError, NotSupportedError
from opsql.schema import Kind
from opsql.tokens import Phrase
from tests.support.services_scans import COUNT, count, differs, pushed, rows_of, values

pytestmark = pytest.mark.services

LONG = "x" * 300
SECOND = 1_700_000_000


def test_text_is_equal_only_as_a_whole(index):
    table = index([{"msg": "Disk Full"}, {"msg": "disk"}], msg="text")
    assert values(table, "msg", In("msg", ("disk",))) == ["disk"]
    assert count(table, In("msg", ("disk",))) == 1


def test_text_without_tokens_exists(index):
    table = index([{"msg": ""}, {"msg": "--"}, {"msg": "a"}, {}], msg="text")
    assert count(table, Exists("msg")) == 3


@pytest.mark.parametrize("mapping", [{}, {"msg": {"type": "keyword", "ignore_above": 256}}])
def test_a_value_past_ignore_above_is_like_any_other(index, mapping):
    table = index([{"msg": LONG}, {"msg": LONG}, {"msg": "a"}, {}], **mapping)
    assert count(table, In("msg", (LONG,))) == 2
    assert count(table, differs("msg", "a")) == 2
    assert count(table, Like("msg", "xx%")) == 2
    assert count(table, Not(Exists("msg"))) == 1
    assert pushed(table, keys=["msg"], aggregates=[COUNT]) == [("a", 1), (LONG, 2), (None, 1)]
    assert pushed(table, columns=["msg"], order=[SortKey("msg", True, False)], limit=1) == [(LONG,)]


def test_a_normalizer_does_not_merge_values(index):
    table = index([{"k": "Web"}, {"k": "web"}], k={"type": "keyword", "normalizer": "lowercase"})
    assert values(table, "k") == ["Web", "web"]
    assert count(table, In("k", ("web",))) == 1
    assert not table.accepts(Scan(grouping=Grouping(("k",), (COUNT,))))


def test_arrays_in_the_sample_are_arrays(index):
    table = index([{"y": [2, 1, 2]}, {"y": 3}, {"y": []}], y="long")
    assert table.schema.by_name["y"].type == pa.list_(pa.int64())
    assert values(table, "y") == [None, [2, 1, 2], [3]]
    assert count(table, In("y", (1,))) == 1
    assert count(table, Exists("y")) == 2


def test_an_array_that_the_sample_missed_is_an_error_and_never_a_double_count(index):
    documents = [{"y": 3, "a": 0, "b": 0}] * 300 + [{"y": [1, 2]}, {}]
    table = index(documents, y="long", a="long", b="long")
    for request in (
        {"columns": ["y"]},
        {"keys": ["y"], "aggregates": [COUNT]},
        {"keys": ["a", "b", "y"]},
        {"aggregates": [Aggregate("count", "y")]},
        {"keys": ["a"], "aggregates": [Aggregate("sum", "y")]},
        {"columns": ["a"], "order": [SortKey("y", False, False)], "limit": 1},
    ):
        with pytest.raises(DataError, match=r"several values in 'y'.*array_fields"):
            pushed(table, **request)
    assert count(table, Compare("y", ">", 1), Compare("y", "<", 2)) == 0
    ends = pushed(table, aggregates=[Aggregate("min", "y"), Aggregate("max", "y")])
    assert ends == [(1, 3)]
    listed = index(documents, {"array_fields": ["y"]}, y="long")
    assert values(listed, "y", In("y", (2,))) == [[1, 2]]


def test_arrays_marked_for_trino(index):
    marks = {"mappings": {"_meta": {"trino": {"a": {"b": {"isArray": True}}}}}}
    assert values(index([{"a": {"b": "x"}}], options=marks), "a.b") == [["x"]]


def test_missing_fields_are_null(index):
    table = index([{"a": 1}, {"a": 2}, {"a": None}, {}], a="long")
    assert values(table, "a", differs("a", 1)) == [2]
    assert values(table, "a", Or((Not(Exists("a")), In("a", (2,))))) == [2, None, None]


@pytest.mark.parametrize("doc_values", [True, False])
def test_a_number_is_read_as_it_was_indexed(index, doc_values):
    mapping = {"type": "long", "null_value": 7, "ignore_malformed": True, "doc_values": doc_values}
    table = index([{"n": 1.9}, {"n": "2"}, {"n": None}, {"n": "many"}], n=mapping)
    assert values(table, "n") == [1, 2, 7, None]
    assert values(table, "n", Compare("n", "<=", 1)) == [1]
    if doc_values:
        assert pushed(table, aggregates=[Aggregate("sum", "n")]) == [(10,)]


def test_a_field_that_is_not_indexed_is_read_but_not_searched(index):
    table = index([{"f": "x"}], f={"type": "keyword", "index": False, "doc_values": False})
    assert table.supports(In("f", ("x",))) is Support.NONE
    assert values(table, "f") == ["x"]


@pytest.mark.parametrize(
    ("form", "sent", "ms"),
    [
        ("epoch_second", SECOND, SECOND * 1000),
        ("epoch_millis", str(SECOND), SECOND),
        ("strict_date_optional_time", "2023-11-15T07:13:20+09:00", SECOND * 1000),
        ("dd/MMM/yyyy:HH:mm:ss Z", "14/Nov/2023:23:13:20 +0100", SECOND * 1000),
        ("basic_ordinal_date||epoch_second", "1969365", -86_400_000),
        ("weekyear_week_day", "1970-W01-5", 86_400_000),
    ],
)
def test_date_formats(index, form, sent, ms):
    table = index([{"ts": sent}], ts={"type": "date", "format": form})
    assert values(table, "ts", In("ts", (ms * 10**6,))) == [ms]
    assert count(table, Compare("ts", ">", ms * 10**6)) == 0
    assert count(table, Compare("ts", ">=", ms * 10**6)) == 1
    assert pushed(table, aggregates=[Aggregate("max", "ts")]) == [(ms,)]
    assert pushed(table, keys=[TimeBucket("ts", 10**9)]) == [(ms // 1000 * 1000,)]


def test_dates_far_from_today(index):
    table = index([{"ts": "0001-01-01T00:00:00Z"}, {"ts": SECOND * 10**6}, {}], ts="date")
    assert values(table, "ts") == [-62135596800000, SECOND * 10**6, None]


@pytest.mark.parametrize("of", ["float", "half_float", "scaled_float"])
def test_a_narrow_float_is_the_same_in_rows_and_metrics(index, of):
    table = index([{"f": 0.3}], f={"type": of} | ({"scaling_factor": 4} if "sc" in of else {}))
    assert pushed(table, aggregates=[Aggregate("max", "f")]) == [tuple(values(table, "f"))]
    assert of != "float" or table.schema.by_name["f"].type == pa.float32()


def test_the_two_zeros_are_equal(index):
    table = index([{"f": 0.0}, {"f": -0.0}], f="double")
    assert count(table, In("f", (0.0,))) == count(table, Compare("f", ">=", 0.0)) == 2
    assert count(table, Compare("f", "<", 0.0)) == 0


def test_integers_beyond_a_double_stay_exact(index):
    table = index([{"n": 2**53 + 1, "u": 2**64 - 1}, {"n": 2}], n="long", u="unsigned_long")
    metrics = [Aggregate("sum", "n"), Aggregate("max", "n")]
    assert pushed(table, aggregates=metrics) == [(2**53 + 3, 2**53 + 1)]
    assert pushed(table, keys=["n"]) == [(2,), (2**53 + 1,)]
    assert values(table, "u", Compare("u", ">", Decimal(2**64 - 2))) == [2**64 - 1]


def test_metrics_over_no_values_are_null(index):
    table = index([{"k": "a"}], k="keyword", n="long")
    metrics = [Aggregate(function, "n") for function in ("sum", "max", "count")]
    assert pushed(table, keys=["k"], aggregates=metrics) == [("a", None, None, 0)]
    assert pushed(table, In("k", ("b",)), aggregates=metrics) == [(None, None, 0)]
    assert pushed(table, In("k", ()), aggregates=metrics) == [(None, None, 0)]


@pytest.mark.parametrize("sent", [(1, 2), ("p", "q")])
def test_two_spellings_of_one_path(index, sent):
    table = index([{"a.b": sent[0]}, {"a": {"b": sent[1]}}])
    assert values(table, "a.b") == list(sent)
    assert table.schema.by_name["a.b"].path == ("a", "b")


def test_objects_in_arrays(index):
    documents = [{"o": [{"k": "a", "n": 1}, {"k": "b"}], "p": [{"k": "c d", "n": "4"}]}, {}]
    inner = {"k": {"type": "keyword"}, "n": {"type": "long"}}
    table = index(documents, p={"type": "nested", "properties": inner})
    assert pushed(table, Exists("o.k"), columns=["o.k", "o.n", "p.k", "p.n"]) == [
        (["a", "b"], [1], ["c d"], [4])
    ]
    assert count(table, In("p.k", ("c d",))) == count(table, Not(Exists("p.k"))) == 1
    assert count(table, Match(table.schema.default_fields, Phrase("d"))) == 1


def test_addresses(index):
    sent = ["10.0.0.5", "10.0.0.50", "2001:DB8:0:0::1", "::ffff:1.2.3.4"]
    table = index([{"ip": address} for address in sent], ip="ip")
    assert table.schema.by_name["ip"].kind is Kind.IP
    assert values(table, "ip") == ["1.2.3.4", "10.0.0.5", "10.0.0.50", "2001:db8::1"]
    assert values(table, "ip", In("ip", ("10.0.0.5", "10.0.0.0/8", "x"))) == ["10.0.0.5"]
    found = {"10.0.0.5": 1, "db8": 1, "timeout": 0, "10": 2, "0.0.5*": 2}
    assert {text: count(table, Match(("ip",), Phrase(text))) for text in found} == found
    assert len(pushed(table, keys=["ip"])) == 4


def test_subfields_aliases_and_hidden_columns(index):
    table = index([{"host": "web-1", "n": 4}], n="long", m={"type": "alias", "path": "n"})
    assert [field.name for field in table.schema.fields if not field.hidden] == ["host", "m", "n"]
    assert table.schema.by_name["host"].kind is Kind.UNDECLARED
    row = pushed(table, In("host.keyword", ("web-1",)), In("m", (4,)), columns=["_id", "_index"])
    assert pushed(table, In("_id", row[0][:1]), columns=["host.keyword", "m", "n"]) == [
        ("web-1", 4, 4)
    ]
    assert row[0][1] == "trap"


def test_other_types_are_json(index):
    document = {"at": [2.5, 48.5], "flat": {"a": {"b": "c"}}, "raw": {"x": 1}, "w": "Ab"}
    off = {"type": "object", "enabled": False}
    table = index([document], at="geo_point", flat="flat_object", raw=off, w="wildcard")
    assert pushed(table, columns=list(document)) == [
        ("[2.5,48.5]", '{"a":{"b":"c"}}', '{"x":1}', "Ab")
    ]


def test_words_copied_into_a_field_are_not_its_value(index):
    table = index([{"a": "disk"}], a={"type": "keyword", "copy_to": "all"}, all="text")
    assert table.supports(Match(("all",), Phrase("disk"))) is Support.NONE
    assert values(table, "all") == [None]


def test_a_field_left_out_of_source(index):
    table = index(
        [{"t": "a", "n": 1}], t="text", options={"mappings": {"_source": {"enabled": False}}}
    )
    assert values(table, "n") == [1]
    with pytest.raises(NotSupportedError, match="'t' cannot be read"):
        rows_of(table, Scan(("t",)))


def test_another_analyzer_is_not_trusted_unless_asked(index):
    documents, english = [{"t": "connections"}], {"type": "text", "analyzer": "english"}
    word = Match(("t",), Phrase("connection"))
    assert count(index(documents, t=english), word) == 0
    assert count(index(documents, {"use_index_analyzers": True}, t=english), word) == 1


def test_more_columns_than_a_search_may_take_from_doc_values(index):
    document = {f"n{number}": number for number in range(130)}
    assert pushed(index([document]), columns=list(document)) == [tuple(range(130))]


def test_a_word_in_any_of_very_many_fields(index):
    documents = [{f"f{n}": "fine" for n in range(150)}, {"f7": "a.timeout"}, {"f8": "timeouts"}]
    table = index(documents)
    assert values(table, "f7", Match(table.schema.default_fields, Phrase("timeout"))) == [
        "a.timeout"
    ]


@pytest.mark.parametrize("of", ["text", "keyword"])
def test_a_regex_pulls_only_the_rows_with_its_literals(index, of):
    documents = [{"m": "fine"}] * 20 + [{"m": "took 12 ms"}, {"m": "took ages"}]
    table = index(documents, {"max_rows": 2}, m=of)
    assert count(table, Regex("m", r"took \d+")) == 1


def test_computed_fields_give_their_computed_values(index):
    derived = {
        "twice": {"type": "long", "script": "emit(doc['n'].value * 2)"},
        "label": {"type": "keyword", "script": "emit('n' + doc['n'].value)"},
    }
    table = index([{"n": 1}, {"n": 4}], options={"mappings": {"derived": derived}}, n="long")
    assert pushed(table, columns=["twice", "label"]) == [(2, "n1"), (8, "n4")]


def test_a_runtime_field_hides_the_indexed_one_from_every_query():
    mapped = {"a": {"type": "text", "fields": {"keyword": {"type": "keyword"}}}}
    mappings = {"properties": mapped, "runtime": {"a": {"type": "double"}}}
    fields = merged_fields({"logs": {"mappings": mappings}})
    assert "a.keyword" not in fields
    assert fields["a"] == fields["a"].unindexed()
    assert (fields["a"].type, fields["a"].reading) == ("double", Reading.PARSED)
