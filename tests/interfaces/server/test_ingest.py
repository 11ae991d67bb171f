"""Pushing events, with the real clients where they are Python's."""

import gzip
import json
import zlib
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import cramjam
import pyarrow as pa
import pytest
from elasticsearch import Elasticsearch, helpers
from google.protobuf import json_format
from google.rpc.status_pb2 import Status
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.logs import SeverityNumber
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.metrics.view import ExponentialBucketHistogramAggregation, View
from opentelemetry.sdk.resources import Resource

from opsql.interfaces import wire
from opsql.interfaces.server.ingest import otlp_json
from tests.support.server import serving

NOON = datetime(2024, 3, 1, 12, tzinfo=UTC)
NOON_NS = int(NOON.timestamp()) * 10**9


def lines(*values):
    return b"".join((v if isinstance(v, bytes) else json.dumps(v).encode()) + b"\n" for v in values)


def with_ids(table, numbers):
    return lines(*(v for n in numbers for v in ({"index": {"_index": table, "_id": n}}, {"n": n})))


def statuses(reply):
    return [about["status"] for item in reply["items"] for about in item.values()]


@pytest.mark.parametrize("sign_in", ["bearer_auth", "api_key", "basic_auth"])
def test_the_bulk_helper_and_its_retry(server, sign_in):
    secret = ("anyone", server.token) if sign_in == "basic_auth" else server.token
    documents = [
        {"_index": sign_in, "_id": f"id{n}", "@timestamp": NOON, "n": n, "http": {"status": 200}}
        for n in range(1200)
    ]
    with Elasticsearch(server.url, http_compress=True, **{sign_in: secret}) as client:
        assert client.info()["version"]["number"].startswith("8.")
        assert helpers.bulk(client, documents[:700], refresh=True) == (700, [])
        assert helpers.bulk(client, documents) == (1200, [])
    totals = f"SELECT count(*), sum(n), max(_time), min(http.status) FROM {sign_in}"
    assert server.rows(totals) == [(1200, sum(range(1200)), NOON, 200)]


def test_each_bulk_item_has_its_own_fate(server):
    index = {"index": {}}
    body = lines(
        *(index, {"n": 1}),
        {"delete": {"_id": "1"}},
        *({"update": {"_id": "1"}}, {"doc": {"n": -1}}),
        *(index, b'{"n": '),
        *(index, b"[1]"),
        *({"create": {"_id": "a", "_type": "_doc"}}, {"n": 2, "_id": "own"}),
        *({"create": {"_id": "a"}}, {"n": -2}),
        *({"index": {"_index": "_errors"}}, {"n": -3}),
        *(index, b'{"n": 3, "bytes": "\xff", "big": 123456789012345678901234567890}'),
        *(index, {}),
    )
    reply = server.request("POST", "/fates/_bulk", body)
    assert b'"errors":true,"items":[' in reply.data
    assert statuses(reply.json()) == [201, 400, 400, 400, 400, 201, 409, 400, 201, 201]
    assert server.rows("SELECT n, _id, _id_, big FROM fates ORDER BY n") == [
        (1, None, None, None),
        (2, "a", "own", None),
        (3, None, None, "123456789012345678901234567890"),
        (None, None, None, None),
    ]


def test_a_body_without_actions_stores_nothing(server):
    reply = server.request("POST", "/unpaired/_bulk", lines({"index": {}}, {"n": 1}, {"n": 2}))
    assert (reply.status, "line 3" in reply.json()["error"]["reason"]) == (400, True)
    assert server.rows("SHOW TABLES LIKE 'unpaired'") == []


def test_retries_that_race_are_stored_once(server):
    bodies = [with_ids("raced", range(start, start + 300)) for start in range(0, 2000, 100)]
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda body: server.post("/_bulk", body), bodies))
    assert sum(statuses(reply).count(201) for reply in replies) == 2200
    assert server.rows("SELECT count(*), count(DISTINCT n) FROM raced") == [(2200, 2200)]


def test_what_was_acknowledged_survives_a_kill_and_its_retry_is_known(tmp_path):
    with serving(tmp_path) as first:
        first.post("/_bulk", with_ids("t", range(100)))
        first.process.kill()
    with serving(tmp_path, token=first.token) as second:
        assert "token" not in second.link
        assert statuses(second.post("/_bulk", with_ids("t", [99, 100]))) == [200, 201]
        assert second.rows("SELECT count(*) FROM t") == [(101,)]
        with second.connect() as conn:
            conn.execute("DROP TABLE t")
        assert statuses(second.post("/_bulk", with_ids("t", [99]))) == [201]


@pytest.mark.parametrize(
    ("method", "path", "words"),
    [
        ("GET", "/", b'"number":"8.'),
        ("HEAD", "/", b""),
        ("GET", "/_license", b'"status":"active"'),
        ("GET", "/_cluster/health", b"green"),
        ("HEAD", "/_index_template/filebeat-8", b""),
        ("PUT", "/_data_stream/filebeat-8", b"acknowledged"),
        ("GET", "/_ilm/policy/logstash", b"{"),
        ("GET", "/ready", b"ok"),
    ],
)
def test_the_probes_of_shippers(server, method, path, words):
    reply = server.request(method, path)
    assert (reply.status, reply.headers["X-Elastic-Product"]) == (200, "Elasticsearch")
    assert words in reply.data


@pytest.mark.parametrize(
    ("encoding", "pack"),
    [("gzip", gzip.compress), ("deflate", zlib.compress), ("zstd", cramjam.zstd.compress)],
)
def test_compressed_bodies(server, encoding, pack):
    path, headers = f"/api/v1/ingest/packed_{encoding}", {"Content-Encoding": encoding}
    body = bytes(pack(b'\xef\xbb\xbf{"n": 1}\r\n\r\nplain text\r\n'))
    server.post(path, body, headers=headers)
    assert server.request("POST", path, body[:-9], headers=headers).status == 400
    assert server.request("POST", path, bytes(pack(bytes(2**27))), headers=headers).status == 413
    assert server.rows(f"SELECT n, message FROM packed_{encoding}") == [
        (1, None),
        (None, "plain text"),
    ]


def test_arrow_cannot_be_a_bomb(server):
    table, headers = pa.table({"n": [0] * 100_000}), {"Content-Type": wire.ARROW}
    for options, status in (({"compression": "zstd"}, 400), ({}, 200)):
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(
            sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)
        ) as out:
            out.write_table(table)
        body = sink.getvalue().to_pybytes()
        assert server.request("POST", "/api/v1/ingest/bomb", body, headers=headers).status == status


def test_overload_refuses_a_whole_request(tmp_path):
    config = '[server]\nmax_body = "1KB"\nmax_pending = "1KB"'
    with serving(tmp_path, config=config) as server:
        refusals = []

        def slow_body():
            yield lines({"n": 1})
            while not refusals:
                reply = server.request("POST", "/t/_bulk", lines({"index": {}}, {"n": 0}))
                refusals.extend([reply] * (reply.status == 429))

        server.post("/api/v1/ingest/slow", slow_body())
        assert refusals[0].headers["Retry-After"] == "1"
        assert server.request("POST", "/_bulk", b" " * 1001).status == 413
        assert server.rows("SELECT n FROM slow") == [(1,)]


def test_a_script_masks_routes_and_keeps_failures_for_admins(tmp_path):
    (tmp_path / "web.dsl").write_text(
        'e_set("n", ct_int(v("n")))\ne_drop_fields("password")\n'
        'e_if(op_gt(ct_int(v("n")), 1), e_output("big"))'
    )
    with serving(tmp_path, config='[server.scripts]\n"web-*" = "web.dsl"') as server:
        events = [{"n": n, "password": "hunter2"} for n in ("1", "2", "x")]
        body = lines(*(v for e in events for v in ({"index": {"_id": e["n"]}}, e)))
        assert statuses(server.post("/web-1/_bulk", body)) == [201] * 3
        assert statuses(server.post("/web-1/_bulk", body)) == [200] * 3
        assert server.rows('SELECT * FROM "web-1" UNION ALL SELECT * FROM big ORDER BY 1') == [
            (1, "1"),
            (2, "2"),
        ]
        assert server.rows("SELECT source, target FROM _errors") == [("token admin", "web-1")]


def test_the_opentelemetry_log_exporter(server):
    headers = {"Authorization": f"Bearer {server.token}"}
    exporter = OTLPLogExporter(
        f"{server.url}/v1/logs", headers=headers, compression=Compression.Gzip
    )
    provider = LoggerProvider(Resource({"service.name": "shop", "zone": "a"}))
    provider.add_log_record_processor(BatchLogRecordProcessor(exporter))
    logger = provider.get_logger("cart")
    for n in range(600):
        more = {"n": n, "zone": "b", "tags": ["x"], "level": ""}
        logger.emit(
            timestamp=NOON_NS, severity_number=SeverityNumber.ERROR2, body="no", attributes=more
        )
    logger.emit(observed_timestamp=NOON_NS, body={"user": {"id": 7}})
    provider.shutdown()
    fields = '_time, level, message, "service.name", "scope.name", zone, "resource.zone", tags'
    assert server.rows(f"SELECT DISTINCT {fields} FROM otel_logs WHERE n IS NOT NULL") == [
        (NOON, "ERROR", "no", "shop", "cart", "b", "a", ["x"])
    ]
    assert server.rows("SELECT count(*), max(body.user.id), min(_time) FROM otel_logs") == [
        (601, 7, NOON)
    ]


def test_otlp_json_is_read_as_protobuf_itself_reads_it():
    values = [
        {"intValue": "-5"},
        {"intValue": 7},
        {"doubleValue": "Infinity"},
        {"boolValue": False},
    ]
    values += [{"bytesValue": "+/8="}, {"bytesValue": "-_8"}, {"stringValue": ""}, {}]
    record = {"timeUnixNano": "17", "severityNumber": 9, "flags": "1", "novel": {"a": 1}}
    record |= {"body": {"arrayValue": {"values": values}}, "attributes": None}
    request = {"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}
    theirs = json_format.ParseDict(request, LogsData(), ignore_unknown_fields=True)
    assert LogsData(**otlp_json.fields_of(request, LogsData.DESCRIPTOR)) == theirs


def test_otlp_as_json(server):
    record = {
        "timeUnixNano": str(NOON_NS),
        "traceId": "5B8EFFF798038103D269B633813FC60C",
        "spanId": "eee19b7ec3c1b174",
        "severityNumber": 13,
        "body": {"stringValue": "slow"},
        "attributes": [{"key": "n", "value": {"intValue": "9007199254740993"}}],
        "unheardOf": 1,
    }
    body = {"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}
    assert server.post("/v1/logs?table=otel_json", body) == server.post("/v1/logs", {}) == {}
    assert server.rows("SELECT _time, level, trace_id, span_id, n FROM otel_json") == [
        (NOON, "WARN", record["traceId"].lower(), record["spanId"], 2**53 + 1)
    ]
    refused = server.request("POST", "/v1/logs", b"\xff\xff")
    assert (refused.status, "OTLP" in Status.FromString(refused.data).message) == (400, True)


def test_the_opentelemetry_metric_exporter(server):
    headers = {"Authorization": f"Bearer {server.token}"}
    reader = PeriodicExportingMetricReader(
        OTLPMetricExporter(f"{server.url}/v1/metrics", headers=headers)
    )
    view = View(
        instrument_name="size", aggregation=ExponentialBucketHistogramAggregation(max_scale=0)
    )
    provider = MeterProvider([reader], Resource({"host": "a"}), views=[view])
    meter, values = provider.get_meter("m"), [-3, 0, 1, 3, 4, 7, 30]
    meter.create_counter("hits").add(5, {"path": "/"})
    histograms = meter.create_histogram("took"), meter.create_histogram("size")
    for value in values[1:]:
        for histogram in histograms:
            histogram.record(value)
    provider.shutdown()
    hits = "SELECT __labels__, __value__, path FROM otel_metrics WHERE __name__ = 'hits'"
    assert server.rows(hits) == [("host#$#a|path#$#/", 5, "/")]
    buckets = server.rows("SELECT le, __value__ FROM otel_metrics WHERE __name__ LIKE '%bucket'")
    assert len(buckets) > 20
    assert all(count == sum(v <= float(le) for v in values[1:]) for le, count in buckets)


def field(number, data):
    assert len(data) < 128
    return bytes([number << 3 | 2, len(data)]) + data


def test_loki_in_both_encodings(server):
    stream = {"stream": {"job": 'a"é'}, "values": [[str(NOON_NS + 5000), "hello", {"job": "b"}]]}
    tenant = {"X-Scope-OrgID": "ops"}
    assert (
        server.request("POST", "/loki/api/v1/push", {"streams": [stream]}, headers=tenant).status
        == 204
    )
    # Written out by hand from push.proto, so that it does not share the server's schema.
    time = b"\x08\xc0\x86\x87\xaf\x06\x10\x88\x27"
    entry = field(1, time) + field(2, b"hello") + field(3, field(1, b"job") + field(2, b"b"))
    push = field(1, field(1, rb'{job="a\"\u00e9"}') + field(2, entry))
    body = bytes(cramjam.snappy.compress_raw(push))
    for encoding, sent in {
        "identity": body,
        "snappy": body,
        "gzip": gzip.compress(body),
        "deflate": zlib.compress(body, wbits=-15),
    }.items():
        server.post("/loki/api/v1/push", sent, headers=tenant | {"Content-Encoding": encoding})
    assert server.rows('SELECT _time, message, job, "metadata.job", tenant FROM loki') == 5 * [
        (NOON.replace(microsecond=5), "hello", 'a"é', "b", "ops")
    ]


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(
                "streams stream values index _id _index resourceLogs scopeLogs".split()
            ),
            inner,
        )
    ),
    max_leaves=12,
)


@settings(max_examples=120)
@given(
    st.sampled_from(
        ["/fuzz/_bulk", "/v1/logs", "/v1/metrics", "/loki/api/v1/push", "/api/v1/ingest/fuzz"]
    ),
    st.binary(max_size=60) | st.lists(JSON_VALUES, max_size=4).map(lambda values: lines(*values)),
    st.sampled_from(["application/json", "application/x-protobuf", wire.ARROW]),
)
def test_any_body_is_stored_or_refused_by_name(server, path, body, kind):
    reply = server.request("POST", f"{path}?table=fuzz", body, headers={"Content-Type": kind})
    assert reply.status in (200, 204, 400, 413), reply.data
