"""One set of awkward log events, and the same table of them in every kind of source."""

import random
from datetime import UTC, datetime, timedelta

import orjson
import pyarrow as pa

START = datetime(2024, 3, 9, 22, tzinfo=UTC)
HOSTS = ["web-1", "web-1-canary", "Web-1", "web-2", "db_1", "", "hôte", "日本", "a%b", "o'x\\y"]
OVERLONG = ["w" * 300, "warn " + "x" * 280 + " timeout"]
"""Past the `ignore_above` of a dynamic mapping."""
LEVELS = ["info", "warn", "error", "ERROR", "fatal error", *OVERLONG]
TAGS = ["blue", "green", "canary", "Blue"]
_WORDS = """timeout Timeout TIMEOUT timeouts connection refused disk full error user id
    api.example.com user_id 10.0.0.5 10.0.0.50 10.0.0.5:443 /api/users a-b don't
    “timeout” échec ÉCHEC timeouté naïve Ошибка 连接 超时 タイムアウト ſlow slow 5 10
    error’s timeoutไทย => _disk_ \u212aernel kernel"""
WORDS = [*_WORDS.split(), "q" * 251 + ".timeout"]
"""The standard analyzer cuts the last one in the middle of its second word."""
SCHEMA = pa.schema(
    {
        "id": pa.int64(),
        "ts": pa.timestamp("ms", "UTC"),
        "host": pa.string(),
        "level": pa.string(),
        "message": pa.string(),
        "status": pa.int32(),
        "bytes": pa.int64(),
        "ratio": pa.float64(),
        "ok": pa.bool_(),
        "tags": pa.list_(pa.string()),
    }
)


def make_events(count=1500):
    chance = random.Random(5)

    def sometimes(value):
        return None if chance.random() < 0.1 else value

    def message():
        words = chance.choices(WORDS, k=chance.randrange(6))
        return chance.choice([" ", " ", " ", ": ", ", ", "\n", "."]).join(words)

    rows = [
        {
            "id": number,
            "ts": START + timedelta(milliseconds=chance.randrange(400) * 61_237),
            "host": sometimes(chance.choice(HOSTS)),
            "level": sometimes(chance.choices(LEVELS, [20, 10, 10, 3, 3, 1, 1])[0]),
            "message": sometimes(message()),
            "status": sometimes(chance.choice([200, 200, 204, 404, 500, 503, -1, 0])),
            "bytes": sometimes(chance.choice([chance.randrange(-50, 5000), 2**40 + number])),
            # Quarters add up to the same sum in any order.
            "ratio": sometimes(chance.randrange(-8, 40) / 4),
            "ok": sometimes(chance.random() < 0.7),
            "tags": chance.choices(TAGS, k=chance.randrange(1, 4)),
        }
        for number in range(count)
    ]
    return pa.RecordBatch.from_pylist(rows, SCHEMA)


EVENTS = make_events()


_TYPES = {
    pa.int32(): ("integer", "Nullable(Int32)", "integer"),
    pa.int64(): ("long", "Nullable(Int64)", "bigint"),
    pa.float64(): ("double", "Nullable(Float64)", "double"),
    pa.bool_(): ("boolean", "Nullable(Bool)", "boolean"),
    pa.string(): ("keyword", "Nullable(String)", "varchar"),
    pa.list_(pa.string()): ("keyword", "Array(String)", "array(varchar)"),
    pa.timestamp("ms", "UTC"): ("date", "DateTime64(3, 'America/New_York')", "varchar"),
}
"""In OpenSearch, in ClickHouse, and in the JSON that Trino is loaded from."""


def load_opensearch(server, name, rows):
    """`level` and `tags` are left to the dynamic mapping. Pages are short, so scans take many."""
    properties = {
        field.name: {"type": "text" if field.name == "message" else _TYPES[field.type][0]}
        for field in rows.schema
        if field.name not in ("level", "tags")
    }
    server.load(name, rows.to_pylist(), properties, shards=2, settings={"max_result_window": 300})


def load_clickhouse(server, name, rows):
    columns = ", ".join(f"{field.name} {_TYPES[field.type][1]}" for field in rows.schema)
    key = "ts" if "ts" in rows.schema.names else "tuple()"
    server.load(name, columns, rows.to_pylist(), f"MergeTree ORDER BY {key}")


def load_trino(server, name, rows):
    columns = ", ".join(f"{field.name} {_TYPES[field.type][2]}" for field in rows.schema)
    time = "from_iso8601_timestamp(ts) AT TIME ZONE 'Asia/Kolkata' AS ts"
    outputs = ", ".join(time if column == "ts" else column for column in rows.schema.names)
    json = orjson.dumps(rows.to_pylist()).decode().replace("'", "''")
    server.execute(f"DROP TABLE IF EXISTS {name}")
    server.execute(
        f"CREATE TABLE {name} AS SELECT {outputs}"
        f" FROM UNNEST(CAST(JSON '{json}' AS array(row({columns}))))"
    )
