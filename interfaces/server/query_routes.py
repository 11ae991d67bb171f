"""Runs, lists and cancels statements."""

import json
from collections.abc import Callable, Iterator
from io import BytesIO
from typing import Annotated, Any, Literal

import orjson
import pyarrow as pa
from fastapi import APIRouter, Request, Response
from pydantic import Field

from opsql.engine.language import Language
from opsql.engine.result import Result
from opsql.errors import Error
from opsql.interfaces import wire
from opsql.interfaces.formats.data import csv_chunks, json_arrays, jsonl_chunks
from opsql.interfaces.server.bodies import Body, read_model, taking
from opsql.interfaces.server.refusals import as_json
from opsql.interfaces.server.running import Query
from opsql.interfaces.server.service import caller_of, service_of
from opsql.interfaces.server.streaming import QueryResponse, Reply
from opsql.translators.sql.types import from_arrow

router = APIRouter(prefix="/api/v1", tags=["queries"])

_MOST_WARNINGS = 10


class Statement(Body):
    text: str
    """SQL or a search."""
    parameters: tuple[Any, ...] = ()
    """One for each `?`. Other types than JSON's are written as `{"date": "2024-03-01"}`."""
    language: Language | None = None
    format: Literal["json", "jsonl", "csv", "arrow"] = "json"
    id: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{0,64}$")] = ""
    """By which it can be cancelled before its answer begins."""
    timeout: Annotated[float, Field(gt=0)] | None = None
    """In seconds. It cannot raise the server's limit."""
    zone: str = "UTC"
    catalog: str = "ledger"
    schema_name: Annotated[str, Field(alias="schema")] = "default"
    pushdown: bool = True
    missing_fields_are_null: bool = False
    engine: Literal["embedded", "trino"] | None = None


@router.post("/query", openapi_extra=taking(Statement))
async def run_statement(request: Request) -> Response:
    """Streams the answer. If it fails part-way, the connection is cut before the end."""
    service, caller = service_of(request), caller_of(request)
    asked = await read_model(request, Statement)
    chosen = asked.model_dump(by_alias=True, include={*wire.SESSION_KEYS, "schema_name"})
    session = service.session_of(caller, **chosen)
    parameters = list(map(wire.decode_parameter, asked.parameters))
    query = service.begin(caller, "http", asked.text, asked.id, asked.timeout)

    def start() -> Reply:
        result = service.engine.execute(
            asked.text, parameters, session, language=asked.language, control=query.control.part()
        )
        outcome = {
            "id": query.id,
            "warnings": result.warnings[:_MOST_WARNINGS],
            "rows_changed": result.rows_changed,
            "session": result.session
            and {k: getattr(result.session, k) for k in wire.SESSION_KEYS},
        }
        reply = REPLIES[asked.format](counted(result, query))
        return reply._replace(headers=((wire.OUTCOME_HEADER, json.dumps(outcome)),))

    return QueryResponse(service, query, start)


@router.get("/queries")
async def list_statements(request: Request) -> Response:
    """Your statements that are under way. An admin sees everyone's."""
    return as_json(service_of(request).running.listed(caller_of(request)))


@router.delete("/queries/{query_id}", status_code=204)
async def cancel_statement(query_id: str, request: Request) -> None:
    """Stops a statement, and its work in other systems."""
    service_of(request).running.cancel(query_id, caller_of(request))


def counted(result: Result, query: Query) -> Result:
    def batches() -> Iterator[pa.RecordBatch]:
        for batch in result:
            query.rows += len(batch)
            yield batch

    return Result(result.schema, batches())


def _json(result: Result) -> Reply:
    columns = [{"name": f.name, "type": str(from_arrow(f.type))} for f in result.schema]

    def chunks() -> Iterator[bytes]:
        yield b'{"columns":%b,"rows":[' % orjson.dumps(columns)
        for number, batch in enumerate(filter(len, result)):
            yield b"," * bool(number) + json_arrays(batch)
        yield b"]}"

    def last_words(error: Error) -> bytes:
        return b'],"error":%b}' % orjson.dumps(wire.encode_error(error))

    return Reply("application/json", chunks(), last_words=last_words)


def _arrow(result: Result) -> Reply:
    sink = BytesIO()
    writer = pa.ipc.new_stream(sink, result.schema)

    def written() -> bytes:
        data = sink.getvalue()
        sink.seek(0)
        sink.truncate()
        return data

    def chunks() -> Iterator[bytes]:
        for batch in result:
            writer.write_batch(batch)
            yield written()
        writer.close()
        yield written()

    def last_words(error: Error) -> bytes:
        note = {wire.ERROR_KEY: orjson.dumps(wire.encode_error(error))}
        writer.write_batch(pa.RecordBatch.from_pylist([], result.schema), custom_metadata=note)
        return written()

    return Reply(wire.ARROW, chunks(), last_words=last_words)


REPLIES: dict[str, Callable[[Result], Reply]] = {
    "json": _json,
    "arrow": _arrow,
    "jsonl": lambda result: Reply("application/x-ndjson", map(bytes, jsonl_chunks(result))),
    "csv": lambda result: Reply("text/csv; charset=utf-8", map(bytes, csv_chunks(result))),
}
