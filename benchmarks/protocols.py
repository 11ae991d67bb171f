"""The same events as each shipper's protocol carries them."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import cramjam
import orjson
import polars as pl
import pyarrow as pa
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from opsql.interfaces import wire
from opsql.interfaces.server.ingest.loki import Push

_JSON, _PROTOBUF = "application/json", "application/x-protobuf"


class Protocol(NamedTuple):
    path: str
    """The table is `{}`."""
    content_type: str
    encode: Callable[[pl.DataFrame], bytes]


def _by_service(events: pl.DataFrame) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    timed = events.with_columns(ns=pl.col("ts").str.to_datetime(time_zone="UTC").dt.epoch("ns"))
    for (service,), some in timed.group_by("service"):
        yield str(service), some.to_dicts()


def _arrow(events: pl.DataFrame) -> bytes:
    table, sink = events.to_arrow(), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def _bulk(events: pl.DataFrame) -> bytes:
    return b'{"create":{}}\n'.join([b"", *events.write_ndjson().encode().splitlines(keepends=True)])


def _otlp_logs(events: pl.DataFrame) -> LogsData:
    data = LogsData()
    for service, rows in _by_service(events):
        resource = data.resource_logs.add()
        resource.resource.attributes.add(key="service.name").value.string_value = service
        records = resource.scope_logs.add().log_records
        for row in rows:
            record = records.add(time_unix_nano=row["ns"], severity_text=row["level"])
            record.trace_id, record.body.string_value = (
                bytes.fromhex(row["trace_id"]),
                row["message"],
            )
            record.attributes.add(key="host").value.string_value = row["host"]
            for name in ("status", "latency_ms"):
                record.attributes.add(key=name).value.int_value = row[name]
    return data


def _otlp_json(events: pl.DataFrame) -> bytes:
    request = MessageToDict(data := _otlp_logs(events))
    for resource, source in zip(request["resourceLogs"], data.resource_logs, strict=True):
        records = resource["scopeLogs"][0]["logRecords"], source.scope_logs[0].log_records
        for record, original in zip(*records, strict=True):
            record["traceId"] = original.trace_id.hex()
    return orjson.dumps(request)


def _otlp_metrics(events: pl.DataFrame) -> bytes:
    data = MetricsData()
    for service, rows in _by_service(events):
        resource = data.resource_metrics.add()
        resource.resource.attributes.add(key="service.name").value.string_value = service
        points = resource.scope_metrics.add().metrics.add(name="latency").gauge.data_points
        for row in rows:
            point = points.add(time_unix_nano=row["ns"], as_int=row["latency_ms"])
            point.attributes.add(key="host").value.string_value = row["host"]
    return data.SerializeToString()


def _loki(events: pl.DataFrame) -> bytes:
    push = Push()
    for service, rows in _by_service(events):
        entries = push.streams.add(labels=f'{{job="{service}", env="prod"}}'.encode()).entries
        for row in rows:
            entry = entries.add(line=row["message"].encode())
            entry.time.seconds, entry.time.nanos = divmod(row["ns"], 10**9)
            entry.metadata.add(name=b"trace_id", value=row["trace_id"].encode())
    return bytes(cramjam.snappy.compress_raw(push.SerializeToString()))


def _loki_json(events: pl.DataFrame) -> bytes:
    streams = [
        {
            "stream": {"job": service, "env": "prod"},
            "values": [[str(r["ns"]), r["message"], {"trace_id": r["trace_id"]}] for r in rows],
        }
        for service, rows in _by_service(events)
    ]
    return orjson.dumps({"streams": streams})


PROTOCOLS = {
    "JSON Lines": Protocol("/api/v1/ingest/{}", _JSON, lambda e: e.write_ndjson().encode()),
    "Arrow": Protocol("/api/v1/ingest/{}", wire.ARROW, _arrow),
    "`_bulk`": Protocol("/{}/_bulk", _JSON, _bulk),
    "OTLP logs": Protocol(
        "/v1/logs?table={}", _PROTOBUF, lambda e: _otlp_logs(e).SerializeToString()
    ),
    "OTLP logs as JSON": Protocol("/v1/logs?table={}", _JSON, _otlp_json),
    "OTLP metrics": Protocol("/v1/metrics?table={}", _PROTOBUF, _otlp_metrics),
    "Loki": Protocol("/loki/api/v1/push?table={}", _PROTOBUF, _loki),
    "Loki as JSON": Protocol("/loki/api/v1/push?table={}", _JSON, _loki_json),
}
