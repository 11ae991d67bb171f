"""Reads a table as the planner would, and makes up scans of the shared events."""

from contextlib import closing

import pyarrow as pa

from opsql.connectors.contract import Aggregate, Grouping, Scan, SortKey, Support, TimeBucket
from opsql.connectors.predicates import And, Compare, Exists, In, Like, Match, Not, Or, Regex
from opsql.tokens import Phrase
from tests.support.services_events import EVENTS, HOSTS, LEVELS, TAGS, WORDS

COUNT = Aggregate("count")
TIMES_NS = sorted(set(EVENTS["ts"].cast(pa.timestamp("ns")).cast(pa.int64()).to_pylist()))
VALUES = {
    "id": [0, 7, 700, 1499, 5000],
    "ts": [*TIMES_NS[::50], TIMES_NS[9] + 10**6, 0, -(10**9)],
    "host": [*HOSTS, "web", "zzz"],
    "level": [*LEVELS, "fatal", "w"],
    "message": ["timeout", "", "disk", "Timeout"],
    "status": [200, 404, 500, 0, -1, 300],
    "bytes": [0, 100, 2500, 2**40 + 5],
    "ratio": [0.0, 0.25, -1.0, 3.1],
    "ok": [True, False],
    "tags": [*TAGS, "red"],
}
STRINGS = ["host", "level", "message", "tags"]
SCALARS = [name for name in VALUES if name != "tags"]
_TERMS = "example user disk web canary 1 0.5 conn* *out t?meout web-* *e* 超 時 イム échec*"
PHRASES = [
    *WORDS[:-1],
    *_TERMS.split(),
    *["connection refused", "disk full error", "user id", "example com", "fatal error", "%", "'"],
    *["timeout 10", "error conn*", "db 1", "HÔTE", "api/users timeout", "5 * 10"],
]
PATTERNS = ["web%", "%-1", "%e%", "w_b-_", "%", "", "a\\%b", "%\\\\y", "%timeout%", "%ô%", "__"]
PATTERNS += ["w%w", "%disk full%", "\\web-1", "%e\\_id%", "%*%"]
REGEXES = ["^web-\\d$", "e.r", "(?i)error", "t$", "^$", "full|disk", "^w+$", "\\bid\\b", "[^a-z]"]


def rows_of(table, scan):
    """The answer as tuples. A time is its count of the column's unit."""
    with closing(table.read(scan)) as batches:
        return as_rows(batches, scan.result_schema(table.schema))


def as_rows(batches, schema):
    rows = []
    for batch in batches:
        assert batch.schema.types == schema.types
        columns = [c.cast(pa.int64()) if pa.types.is_timestamp(c.type) else c for c in batch]
        lists = [column.to_pylist() for column in columns]
        rows += zip(*lists, strict=True) if lists else [()] * batch.num_rows
    return rows


def unordered(rows):
    return sorted(rows, key=repr)


def pushed(table, *filters, columns=(), keys=None, aggregates=(), order=(), limit=None):
    """The answer to a scan, all of which the source must take."""
    grouping = Grouping(tuple(keys or ()), tuple(aggregates)) if keys or aggregates else None
    scan = Scan(tuple(columns), filters, grouping, tuple(order), limit)
    assert [table.supports(f) for f in filters] == [Support.EXACT] * len(filters)
    assert (grouping is None and limit is None) or table.accepts(scan)
    rows = rows_of(table, scan)
    return rows if order else unordered(rows)


def count(table, *filters):
    return pushed(table, *filters, aggregates=[COUNT])[0][0]


def values(table, name, *filters):
    return [value for (value,) in pushed(table, *filters, columns=[name])]


def differs(name, value):
    """SQL's `<>`."""
    return And((Exists(name), Not(In(name, (value,)))))


def random_predicate(chance, depth=2):
    name, text = chance.choice(list(VALUES)), chance.choice(STRINGS)
    match chance.randrange(11 if depth else 8):
        case 0 | 1:
            return In(name, tuple(chance.sample(VALUES[name], chance.randint(1, 2))))
        case 2 | 3:
            return Compare(name, chance.choice(["<", "<=", ">", ">="]), chance.choice(VALUES[name]))
        case 4:
            return chance.choice([Exists(name), Regex(text, chance.choice(REGEXES))])
        case 5:
            return Like(text, chance.choice(PATTERNS))
        case 6 | 7:
            fields = chance.choice([("message",), (text,), tuple(STRINGS)])
            return Match(fields, Phrase(chance.choice(PHRASES)))
        case 8:
            return Not(random_predicate(chance, depth - 1))
    operands = tuple(random_predicate(chance, depth - 1) for _ in range(2))
    return chance.choice([And, Or])(operands)


def random_grouping(chance):
    minute = 60 * 10**9
    buckets = [TimeBucket("ts", 60 * minute), TimeBucket("ts", 7 * minute, -3 * minute)]
    keys = chance.sample(["host", "level", "status", "ok", "ts", *buckets], chance.randrange(4))
    aggregates = [
        COUNT,
        *(Aggregate("sum", name) for name in ("bytes", "ratio", "status")),
        *(Aggregate("count", name) for name in ("level", "bytes", "ts")),
        *(Aggregate(f, name) for f in ("min", "max") for name in ("bytes", "ratio", "ts")),
        Aggregate("max", "host"),
    ]
    return Grouping(tuple(keys), tuple(chance.sample(aggregates, chance.randint(not keys, 3))))


def random_order(chance):
    """It ends with `id`, so that just one answer is right."""
    names = [*chance.sample(SCALARS[1:], chance.randrange(3)), "id"]
    return tuple(SortKey(name, chance.random() < 0.5, chance.random() < 0.5) for name in names)
