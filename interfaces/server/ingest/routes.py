"""JSON Lines, Arrow, OTLP and Loki. Each is answered once its events are durable."""

import codecs
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import orjson
import pyarrow as pa
from fastapi import APIRouter, Request, Response

from opsql.connectors.files.json_lines import parse_json_lines
from opsql.engine.access import Role
from opsql.engine.intake.intake import Receipt
from opsql.errors import Error, ProgrammingError
from opsql.interfaces import wire
from opsql.interfaces.server import refusals
from opsql.interfaces.server.ingest import loki, otlp
from opsql.interfaces.server.ingest.arrow_streams import read_stream
from opsql.interfaces.server.service import caller_of, service_of
from opsql.records import to_batches
from opsql.timestamps import check_zone

router = APIRouter(tags=["ingest"])


async def admitted[T](request: Request, work: Callable[[bytes], T], is_snappy: bool = False) -> T:
    service, caller = service_of(request), caller_of(request)
    service.access_of(caller).require(Role.WRITE, "storing events")
    return await service.admission.run(request, caller, service.settings, work, is_snappy)


def store(request: Request, table: str, events: Iterable[pa.RecordBatch], **how: Any) -> Receipt:
    service = service_of(request)
    receipt = service.intake.store(table, events, service.access_of(caller_of(request)), **how)
    service.admission.count(receipt.rows)
    return receipt


def _table(request: Request, usual: str) -> str:
    return request.query_params.get("table") or request.headers.get("opsql-table") or usual


def _is_json(request: Request) -> bool:
    return "json" in request.headers.get("content-type", "")


@router.post("/api/v1/ingest/{table:path}")
async def ingest(table: str, request: Request) -> Response:
    """JSON Lines, lines of text, or Arrow streams. `?zone=` and `?schema=` are as for `ingest`."""
    zone, schema = request.query_params.get("zone", "UTC"), _schema(request)
    check_zone(zone)
    parse = read_stream if request.headers.get("content-type") == wire.ARROW else _lines
    receipt = await admitted(
        request, lambda body: store(request, table, parse(body), schema=schema, zone=zone)
    )
    return refusals.as_json({"stored": receipt.rows})


def _schema(request: Request) -> Mapping[str, str]:
    try:
        return {**orjson.loads(request.query_params.get("schema", "{}"))}
    except ValueError, TypeError:
        raise ProgrammingError('a schema is an object, such as {"status": "long"}') from None


def _lines(body: bytes) -> Iterator[pa.RecordBatch]:
    return parse_json_lines(body.removeprefix(codecs.BOM_UTF8)) if body.strip() else iter(())


@router.post("/v1/logs")
@router.post("/otlp/v1/logs", include_in_schema=False)
async def otlp_logs(request: Request) -> Response:
    """OTLP/HTTP, into `otel_logs` or the table that the header Opsql-Table names."""
    return await _otlp(request, _table(request, "otel_logs"), otlp.logs)


@router.post("/v1/metrics")
async def otlp_metrics(request: Request) -> Response:
    """OTLP/HTTP, into `otel_metrics` or the table that the header Opsql-Table names."""
    return await _otlp(request, _table(request, "otel_metrics"), otlp.metrics)


async def _otlp(
    request: Request, table: str, read: Callable[[bytes, bool], Iterable[Mapping[str, Any]]]
) -> Response:
    is_json = _is_json(request)
    kind = "application/json" if is_json else "application/x-protobuf"
    try:
        await admitted(request, lambda body: store(request, table, to_batches(read(body, is_json))))
    except Error as error:
        status, headers = refusals.status_of(error), refusals.headers_of(error)
        return Response(otlp.status(str(error), is_json), status, headers, kind)
    return Response(b"{}" if is_json else b"", media_type=kind)


@router.post("/loki/api/v1/push", status_code=204)
async def loki_push(request: Request) -> None:
    """Loki's push, into `loki` or the table that the header Opsql-Table names."""
    table, tenant = _table(request, "loki"), request.headers.get("x-scope-orgid")
    read = loki.from_json if _is_json(request) else loki.from_protobuf
    await admitted(
        request,
        lambda body: store(request, table, to_batches(read(body, tenant))),
        is_snappy=not _is_json(request),
    )
