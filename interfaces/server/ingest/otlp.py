"""OpenTelemetry's logs as events, and its metrics as the series that `e_to_metric` makes."""

from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any

import orjson
from google.protobuf.message import DecodeError, Message
from google.protobuf.wrappers_pb2 import StringValue
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import Metric, MetricsData

from opsql.errors import DataError
from opsql.interfaces.server.ingest import otlp_json
from opsql.interfaces.server.ingest.events import add_fields

Event = dict[str, Any]
Sample = tuple[str, Event, float]
"""What follows the metric's name, its further labels, and its value."""


_LEVELS = (
    None,
    *(level for level in "TRACE DEBUG INFO WARN ERROR FATAL".split() for _ in range(4)),
)
_NO_RECORDED_VALUE = 1
_DELTA = 1


def status(reason: str, is_json: bool) -> bytes:
    """A google.rpc.Status, whose message is its field 2."""
    if is_json:
        return orjson.dumps({"message": reason})
    return b"\x12" + StringValue(value=reason).SerializeToString()[1:]


def _parsed[Data: Message](kind: type[Data], body: bytes, is_json: bool) -> Data:
    try:
        if is_json:
            return kind(**otlp_json.fields_of(orjson.loads(body or b"{}"), kind.DESCRIPTOR))
        return kind.FromString(body)
    except (DecodeError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise DataError(f"the body is not an OTLP request: {str(error)[:200]}") from None


def _value(value: AnyValue) -> Any:
    match kind := value.WhichOneof("value"):
        case None:
            return None
        case "array_value":
            return list(map(_value, value.array_value.values))
        case "kvlist_value":
            return _fields(value.kvlist_value.values)
        case "bytes_value":
            return b64encode(value.bytes_value).decode()
    return getattr(value, kind)


def _fields(pairs: Iterable[KeyValue]) -> Event:
    return {pair.key: pair.value.string_value or _value(pair.value) for pair in pairs}


def logs(body: bytes, is_json: bool) -> Iterator[Event]:
    for resource in _parsed(LogsData, body, is_json).resource_logs:
        for scope in resource.scope_logs:
            named = {"scope.name": scope.scope.name, "scope.version": scope.scope.version}
            shared = {name: value for name, value in named.items() if value}
            add_fields(shared, _fields(scope.scope.attributes), "scope")
            add_fields(shared, _fields(resource.resource.attributes), "resource")
            for record in scope.log_records:
                content, number = _value(record.body), record.severity_number
                own = {
                    "__time_nano__": record.time_unix_nano or record.observed_time_unix_nano,
                    "level": record.severity_text or _LEVELS[number if 0 < number < 25 else 0],
                    "trace_id": record.trace_id.hex(),
                    "span_id": record.span_id.hex(),
                    "event.name": record.event_name,
                }
                event = {name: value for name, value in own.items() if value}
                event["body" if isinstance(content, dict | list) else "message"] = content
                add_fields(event, _fields(record.attributes), "attributes")
                yield add_fields(event, shared, "resource")


def metrics(body: bytes, is_json: bool) -> Iterator[Event]:
    for resource in _parsed(MetricsData, body, is_json).resource_metrics:
        shared = _fields(resource.resource.attributes)
        for scope in resource.scope_metrics:
            for metric in scope.metrics:
                yield from _series(metric, shared)


def _series(metric: Metric, shared: Event) -> Iterator[Event]:
    """Histograms and summaries are spread over several series, as in Prometheus."""
    if (kind := metric.WhichOneof("data")) is None:
        return
    data = getattr(metric, kind)
    is_delta = getattr(data, "aggregation_temporality", None) == _DELTA
    about = {"__type__": f"delta_{kind}" if is_delta else kind, "__unit__": metric.unit or None}
    for point in data.data_points:
        if point.flags & _NO_RECORDED_VALUE:
            continue
        labels = add_fields(_fields(point.attributes), shared, "resource")
        for suffix, more, value in _samples(kind, point):
            pairs = sorted(add_fields(dict(more), labels, "attributes").items())
            event = {
                "__time_nano__": point.time_unix_nano or None,
                "__name__": metric.name + suffix,
                "__labels__": "|".join(f"{name}#$#{label}" for name, label in pairs),
                "__value__": float(value),
            }
            yield add_fields(event | about, dict(pairs), "attributes")


def _samples(kind: str, point: Any) -> Iterator[Sample]:
    if kind in ("gauge", "sum"):
        yield "", {}, point.as_int if point.HasField("as_int") else point.as_double
        return
    yield "_count", {}, point.count
    if kind == "summary":
        yield "_sum", {}, point.sum
        yield from (("", {"quantile": str(q.quantile)}, q.value) for q in point.quantile_values)
        return
    yield from (
        (f"_{n}", {}, getattr(point, n)) for n in ("sum", "min", "max") if point.HasField(n)
    )
    bounds, counts = (
        (point.explicit_bounds, point.bucket_counts) if kind == "histogram" else _buckets(point)
    )
    for bound, count in zip(bounds, accumulate(counts), strict=False):
        yield "_bucket", {"le": str(bound)}, count
    yield "_bucket", {"le": "+Inf"}, point.count


def _buckets(point: Any) -> tuple[Sequence[float], Sequence[int]]:
    """Of an exponential histogram, whose bucket `i` lies between `base**i` and `base**(i+1)`."""

    def power(index: int) -> float:
        exponent: float = index * 2.0 ** -max(point.scale, -64)
        return float("inf") if exponent >= 1024 else float(2.0**exponent)

    below = list(enumerate(point.negative.bucket_counts, point.negative.offset))[::-1]
    above = enumerate(point.positive.bucket_counts, point.positive.offset)
    buckets = [(-power(index), count) for index, count in below]
    buckets += [(point.zero_threshold, point.zero_count), *((power(i + 1), n) for i, n in above)]
    return [bound for bound, _ in buckets], [count for _, count in buckets]
