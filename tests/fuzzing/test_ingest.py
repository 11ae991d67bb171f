"""Mutated requests and files are stored or refused, and the table stays readable."""

import gzip
import io

import cramjam
import orjson
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from google.protobuf import json_format
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from opsql.engine.engine import Engine
from opsql.interfaces import wire
from opsql.interfaces.cli.main import main
from opsql.interfaces.server.ingest.loki import Push
from tests.support.fuzzing import EFFORTS, Findings, mutated_bytes
from tests.support.server import serving

pytestmark = [pytest.mark.parametrize("effort", EFFORTS), pytest.mark.filterwarnings("ignore")]

EVENT = {"@timestamp": "2024-03-01T10:00:00Z", "n": 1, "k8s": {"pod": "a"}, "tags": ["x", 2.5]}
LINES = (orjson.dumps(EVENT) + b"\n") * 3
PAIR = {"key": "k", "value": {"kvlistValue": {"values": [{"key": "n", "value": {"intValue": 1}}]}}}
POINT = {"timeUnixNano": "1709287200000000000", "attributes": [PAIR]}
LOGS = {
    "resourceLogs": [
        {
            "resource": {"attributes": [PAIR]},
            "scopeLogs": [
                {"logRecords": [POINT | {"body": {"stringValue": "a"}, "severityNumber": 9}]}
            ],
        }
    ]
}
BUCKETS = {"count": "3", "scale": 1, "positive": {"offset": 2, "bucketCounts": ["1", "2"]}}
SERIES = [
    {"name": "a", "gauge": {"dataPoints": [POINT | {"asDouble": 1.5}]}},
    {"name": "b", "exponentialHistogram": {"dataPoints": [POINT | BUCKETS]}},
]
METRICS = {"resourceMetrics": [{"scopeMetrics": [{"metrics": SERIES}]}]}
LOKI = {"streams": [{"stream": {"job": "a"}, "values": [["1709287200000000000", "x", {"k": "v"}]]}]}
ENTRY = {"time": {"seconds": 1709287200}, "line": b"x", "metadata": [{"name": b"k", "value": b"v"}]}


def protobuf(kind, fields):
    return json_format.ParseDict(fields, kind()).SerializeToString()


def arrow_stream():
    table, sink = pa.Table.from_pylist([EVENT | {"tags": ["x"]}] * 2), io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def parquet_file():
    pq.write_table(pa.Table.from_pylist([EVENT | {"tags": ["x"]}]), sink := io.BytesIO())
    return sink.getvalue()


JSON, PROTOBUF = "application/json", "application/x-protobuf"
REQUESTS = {
    "lines": ("/api/v1/ingest/fuzzed", JSON, LINES),
    "arrow": ("/api/v1/ingest/fuzzed", wire.ARROW, arrow_stream()),
    "bulk": ("/fuzzed/_bulk", JSON, (b'{"index":{"_id":"7"}}\n%b\n' % orjson.dumps(EVENT)) * 2),
    "logs": ("/v1/logs", PROTOBUF, protobuf(LogsData, LOGS)),
    "logs as json": ("/v1/logs", JSON, orjson.dumps(LOGS)),
    "metrics": ("/v1/metrics", PROTOBUF, protobuf(MetricsData, METRICS)),
    "metrics as json": ("/v1/metrics", JSON, orjson.dumps(METRICS)),
    "loki": (
        "/loki/api/v1/push",
        PROTOBUF,
        Push(streams=[{"labels": b'{job="a\\n"}', "entries": [ENTRY]}]).SerializeToString(),
    ),
    "loki as json": ("/loki/api/v1/push", JSON, orjson.dumps(LOKI)),
}
FILES = {
    "a.jsonl": LINES,
    "a.json": orjson.dumps({"Records": [EVENT] * 2}, option=orjson.OPT_INDENT_2),
    "a.csv": b'time,host,took\r\n2024-03-01 10:00:00,"a, b",1.5\r\n2024-03-01 10:00:01,c,2\r\n',
    "a.log": b"2024-03-01 10:00:00 ERROR failed\n\tat a.B(B.java:1)\nMar  1 10:00:01 h p[1]: x\n",
    "a.log.gz": gzip.compress(b"2024-03-01 10:00:00 one\ntwo\n", mtime=0),
    "a.parquet": parquet_file(),
}


@pytest.fixture(scope="module")
def own_server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("fuzzed")) as server:
        yield server


@pytest.mark.parametrize("protocol", REQUESTS)
def test_requests(own_server, protocol, effort):
    path, kind, sample = REQUESTS[protocol]
    statuses = {}
    for body in mutated_bytes(sample, 60 * effort):
        sent = bytes(cramjam.snappy.compress_raw(body)) if protocol == "loki" else body
        headers = {"Content-Type": kind, "Opsql-Table": "fuzzed"}
        reply = own_server.request("POST", path, sent, headers=headers)
        statuses.setdefault(reply.status, (body, reply.data))
    # A shipper would send the same request for ever after a 503.
    assert {status: seen for status, seen in statuses.items() if status > 413} == {}
    with own_server.connect() as connection:
        before = connection.execute("SELECT * FROM fuzzed").fetch_arrow_table()
        own_server.command("store", "compact", "fuzzed")
        assert connection.execute("SELECT count(*) FROM fuzzed").fetchall() == [(len(before),)]
        connection.execute("DROP TABLE fuzzed")


@pytest.mark.parametrize("name", FILES)
def test_files(tmp_path, name, effort, capsys):
    findings = Findings()
    for number, data in enumerate(mutated_bytes(FILES[name], 15 * effort)):
        (home := tmp_path / str(number)).mkdir()
        (home / name).write_bytes(data)
        with findings.trying(data):
            if main(["--home", str(home), "ingest", str(home / name), "--table", "logs"]):
                assert name in capsys.readouterr().err, "the refusal does not name the file"
            else:
                with Engine(home) as engine:
                    engine.read_table("logs")
    findings.check()
