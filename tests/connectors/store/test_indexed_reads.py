"""An indexed read equals a row-by-row scan of what was appended."""

import random

import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from opsql.connectors.contract import Aggregate, Grouping, Scan, SortKey, TimeBucket
from opsql.connectors.predicates import And, Compare, Exists, In, Like, Match, Not, Or, Regex
from opsql.connectors.store import StoreConnector
from opsql.schema import POSITION, TIME, TIME_TYPE
from opsql.storage.settings import Settings
from opsql.tokens import Phrase
from tests.support import reference

SECOND = 10**9
START = 1_700_000_000 * SECOND
WORDS = [
    "error",
    "Timeout",
    "disk",
    "connection",
    "refused",
    "Été",
    "東京",
    "数据库",
    "7",
    "a" * 30,
]
IDS = [f"{random.Random(n).getrandbits(48):012x}" for n in range(3000)]
TEMPLATES = [
    "connection refused by {w} at 10.0.0.{n}:443",
    "Timeout after {n} ms, id={i}",
    "{w}_{w} {w}",
    "user{n} opened /api/{w}?q=100%",
    "连接{w}失败 -> {i}",
    "",
]
COLUMNS = {
    TIME: TIME_TYPE,
    "message": pa.string(),
    "level": pa.string(),
    "host": pa.string(),
    "id": pa.string(),
    "tags": pa.list_(pa.string()),
    "status": pa.int64(),
    "bytes": pa.int64(),
    "ratio": pa.float64(),
}
TEXT_FIELDS = ("message", "level", "host", "id", "tags")


def make_rows(count, seed, start):
    rng = random.Random(seed)

    def maybe(value):
        return None if rng.random() < 0.05 else value

    def message():
        pieces = rng.choice(TEMPLATES).split("{w}")
        text = "".join(p + rng.choice(WORDS) for p in pieces[:-1]) + pieces[-1]
        return text.format(n=rng.randrange(300), i=rng.choice(IDS))

    return [
        {
            TIME: start + (number // 8 - rng.choice([0] * 50 + [900])) * SECOND // 2,
            "message": maybe(message()),
            "level": maybe(rng.choice(["INFO"] * 8 + ["WARN", "error"])),
            "host": f"web-{rng.randrange(40)}",
            "id": maybe(rng.choice(IDS)),
            "tags": maybe([maybe(word) for word in rng.sample(WORDS, rng.randrange(3))]),
            "status": maybe(rng.choice([200, 200, 404, 500])),
            "bytes": maybe(rng.choice([rng.randrange(-5, 10**6)] * 99 + [2**62])),
            "ratio": maybe(rng.choice([rng.randrange(-400, 400) / 8, 0.0, -0.0])),
        }
        for number in range(count)
    ]


def load(connector, name, parts):
    """Every part but the last is sealed."""
    rows = []
    for number, part in enumerate(parts, 1):
        positions = connector.append(name, pa.RecordBatch.from_pylist(part, pa.schema(COLUMNS)))
        rows += [{**row, POSITION: at} for row, at in zip(part, positions, strict=True)]
        if number < len(parts):
            connector.store.seal(name)
    return rows


def check(table, rows, scan):
    assert table.accepts(scan)
    batches = list(table.read(scan))
    assert all(batch.schema == scan.result_schema(table.schema) for batch in batches)
    actual = reference.canonical(reference.tuples(batches))
    expected = reference.canonical(reference.expected(scan, rows))
    assert actual == expected if scan.order else sorted(actual) == sorted(expected)


@pytest.fixture(scope="module")
def check_logs(tmp_path_factory):
    connector = StoreConnector(tmp_path_factory.mktemp("store"), Settings(segment_rows=9000))
    parts = [(9000, START), (5000, START + 400 * SECOND), (200, START + 500 * SECOND)]
    rows = load(connector, "logs", [make_rows(n, n, start) for n, start in parts])
    table = connector.open_table("default", "logs")
    yield lambda scan: check(table, rows, scan)
    table.close()
    connector.close()


@pytest.fixture(scope="module")
def connector(tmp_path_factory):
    connector = StoreConnector(tmp_path_factory.mktemp("store"))
    yield connector
    connector.close()


signs = st.sampled_from(["<", "<=", ">", ">="])
text_fields = st.sampled_from(TEXT_FIELDS)
wildcards = ["conn*", "*out", "d?sk", "*fus*", IDS[3][:5] + "*", "*" + IDS[4][3:]]
others = ["京", "失败", "by", "web", "3", "user7", "info", "absent"]
terms = st.sampled_from(WORDS + IDS[:3] + wildcards + others)
phrases = st.one_of(
    terms,
    st.lists(terms, min_size=2, max_size=3).map(" ".join),
    st.sampled_from(["refused by", "10.0.0.7", "after 7 ms", "web-1*", "->", "ms id", "api/disk"]),
)
values = st.sampled_from([*WORDS, *IDS[:9], "INFO", "web-3", "", "disk_disk disk", "a*"])
patterns = [r"refused by \w+ at", r"(?i)TIMEOUT after 1\d ms", "user7|^error", r"10\.0\.0\.2?7:"]
patterns += ["opened?x? /api", "(refused|opened) .*disk", "[a-c]{3}5", r"connectionz* refused"]
times = st.integers(-500, 900).map(lambda seconds: START + seconds * SECOND)
leaves = st.one_of(
    st.builds(Match, st.just(TEXT_FIELDS) | st.tuples(text_fields), phrases.map(Phrase)),
    st.builds(In, text_fields, st.lists(values, min_size=1, max_size=3).map(tuple)),
    st.builds(Compare, text_fields, signs, values),
    st.builds(Like, text_fields, st.sampled_from(["%refused by%", "web-_", r"%100\%", "%ime%s,%"])),
    st.builds(Regex, text_fields, st.sampled_from(patterns)),
    st.builds(Exists, st.sampled_from(list(COLUMNS))),
    st.builds(Compare, st.sampled_from(["status", "bytes"]), signs, st.sampled_from([404, 5000])),
    st.builds(In, st.just("ratio"), st.sampled_from([(0.0,), (0.0, 1.5)])),
    st.builds(Compare, st.just(TIME), signs, times),
    st.builds(In, st.just(TIME), st.tuples(times)),
)
predicates = st.recursive(
    leaves,
    lambda inner: (
        st.builds(Not, inner)
        | st.builds(And, st.tuples(inner, inner))
        | st.builds(Or, st.tuples(inner, inner))
    ),
    max_leaves=3,
)
filters = st.lists(predicates, max_size=2).map(tuple)
widths = st.sampled_from([7 * SECOND, 60 * SECOND, 300 * SECOND])
buckets = st.builds(TimeBucket, st.just(TIME), widths, st.sampled_from([0, 0, 60 * SECOND, 13]))
keys = st.lists(st.sampled_from(["level", "host", "status", "id"]) | buckets, max_size=2)
measures = st.builds(
    Aggregate, st.sampled_from(["count", "sum", "min", "max"]), st.sampled_from(["bytes", "ratio"])
) | st.sampled_from([Aggregate("max", "host"), Aggregate("min", TIME), Aggregate("count", "host")])
aggregates = st.just((Aggregate("count"),)) | st.lists(measures, min_size=1, max_size=2).map(tuple)
sort_fields = st.sampled_from([TIME, TIME, POSITION, "ratio", "level", "message"])
orders = st.lists(st.builds(SortKey, sort_fields, st.booleans(), st.booleans()), max_size=2).map(
    lambda order: (*order, SortKey(POSITION, False, False))
)
columns = st.lists(st.sampled_from([*COLUMNS, POSITION]), unique=True, max_size=3).map(tuple)
row_scans = st.builds(Scan, columns, filters)
grouped_scans = st.builds(
    Scan, filters=filters, grouping=st.builds(Grouping, keys.map(tuple), aggregates)
)
ranked_scans = st.builds(
    Scan, columns, filters, order=orders, limit=st.sampled_from([0, 1, 20, 5000])
)


@pytest.mark.parametrize("scans", [row_scans, grouped_scans, ranked_scans], ids=range(3))
@settings(max_examples=60, phases=[Phase.generate])
@given(data=st.data())
def test_scans_of_log_like_rows(check_logs, scans, data):
    check_logs(data.draw(scans))


texts = st.none() | st.text("ab7 _-É京\n", max_size=8)
arbitrary_rows = st.fixed_dictionaries(
    {TIME: times, "message": texts, "tags": st.none() | st.lists(texts, max_size=2)},
    optional={"ratio": st.floats()},
)


@settings(max_examples=25, phases=[Phase.generate])
@given(
    parts=st.lists(st.lists(arbitrary_rows, min_size=1, max_size=12), min_size=2, max_size=3),
    repeats=st.sampled_from([1, 10]),
    wanted=st.lists(st.text("ab7 -é京", min_size=1, max_size=4), min_size=5, max_size=5),
    order=orders,
)
def test_scans_of_arbitrary_rows(connector, parts, repeats, wanted, order):
    rows = load(connector, "arbitrary", [part * repeats for part in parts])
    table = connector.open_table("default", "arbitrary")
    try:
        for text in wanted:
            for leaf in (
                Match(TEXT_FIELDS, Phrase(text)),
                In("message", (text,)),
                Regex("tags", text),
            ):
                check(table, rows, Scan((POSITION,), (leaf,)))
                check(table, rows, Scan((), (leaf,), Grouping((), (Aggregate("count"),))))
        check(table, rows, Scan((POSITION,), order=order, limit=7))
    finally:
        table.close()
        connector.store.drop_table("arbitrary")
