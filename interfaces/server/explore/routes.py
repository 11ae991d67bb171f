"""The addresses that the search page and the Grafana datasource call."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import pyarrow as pa
from fastapi import APIRouter, Request, Response

from opsql.engine.execution.control import Control
from opsql.errors import unknown_name
from opsql.interfaces.completion import Names, complete
from opsql.interfaces.server.bodies import Body, read_model, taking
from opsql.interfaces.server.explore.explorer import Explorer
from opsql.interfaces.server.explore.frames import FRAMES
from opsql.interfaces.server.explore.question import Question
from opsql.interfaces.server.explore.tail import TailResponse
from opsql.interfaces.server.explore.views import VIEWS
from opsql.interfaces.server.query_routes import REPLIES, counted
from opsql.interfaces.server.refusals import NotFoundError
from opsql.interfaces.server.service import caller_of, service_of
from opsql.interfaces.server.streaming import QueryResponse, Reply

router = APIRouter(prefix="/api/v1", tags=["exploring"])


class Typing(Body):
    text: str
    cursor: int | None = None
    """In characters. By default it is at the end."""
    table: str | None = None


def _explorer(request: Request, question: Question, control: Control) -> Explorer:
    service = service_of(request)
    session = service.session_of(caller_of(request), zone=question.zone)
    return Explorer(service.engine, question, session, control)


async def _explored(
    request: Request, interface: str, answer: Callable[[Explorer], Any]
) -> Response:
    service, question = service_of(request), await read_model(request, Question)
    query = service.begin(caller_of(request), interface, question.text)

    def start() -> Reply:
        explorer = _explorer(request, question, query.control)
        reply, query.rows = Reply.of_json(answer(explorer)), explorer.rows_read
        return reply

    return QueryResponse(service, query, start)


@router.post("/explore/{view}", openapi_extra=taking(Question))
async def explore(view: str, request: Request) -> Response:
    """For the page: `answer`, `volume`, `facets`, `context`, `patterns` or `plan`."""
    if view not in VIEWS:
        raise NotFoundError(unknown_name("view", view, VIEWS))
    return await _explored(request, "page", lambda e: VIEWS[view](e) | {"warnings": [*e.warnings]})


@router.post("/frames/{kind}", openapi_extra=taking(Question))
async def frames(kind: str, request: Request) -> Response:
    """For Grafana: data frames of the kind `auto`, `logs`, `timeseries`, `table` and so on."""
    if kind not in FRAMES:
        raise NotFoundError(unknown_name("kind of frame", kind, FRAMES))

    def answer(explorer: Explorer) -> dict[str, Any]:
        found, translation = FRAMES[kind](explorer), explorer.translation
        for frame in found[:1]:
            notices = [{"severity": "warning", "text": text} for text in explorer.warnings]
            sql = translation.sql if translation else explorer.search.text
            frame["schema"]["meta"] |= {"notices": notices, "executedQueryString": sql}
        return {"frames": found}

    return await _explored(request, "grafana", answer)


@router.post("/export/{form}", openapi_extra=taking(Question))
async def export(form: Literal["csv", "jsonl"], request: Request) -> Response:
    """The whole answer, however long."""
    service, question = service_of(request), await read_model(request, Question)
    query = service.begin(caller_of(request), "page", question.text)

    def start() -> Reply:
        return REPLIES[form](counted(_explorer(request, question, query.control).result(), query))

    return QueryResponse(service, query, start)


@router.post("/tail", openapi_extra=taking(Question))
async def tail(request: Request) -> Response:
    """A line of JSON with the `events` that have arrived, for as long as the caller stays.

    If more than `limit` come at once, the line has the newest and says that others were `skipped`.
    """
    service, question = service_of(request), await read_model(request, Question)
    query = service.begin(caller_of(request), "tail", question.text)
    explorer = partial(_explorer, request, question)
    return TailResponse(service, query, explorer, request.state.is_still_valid)


def _looked_up(request: Request, answer: Callable[[Names], Any]) -> Response:
    service, caller = service_of(request), caller_of(request)
    query, session = service.begin(caller, "names", request.url.path), service.session_of(caller)

    def run(sql: str) -> pa.Table:
        return service.engine.execute(sql, (), session, control=query.control.part()).read_all()

    return QueryResponse(service, query, lambda: Reply.of_json(answer(Names(run))))


@router.get("/catalogs")
async def catalogs(request: Request) -> Response:
    """The names of the catalogs."""
    return _looked_up(request, Names.catalogs)


@router.get("/tables")
async def tables(request: Request, catalog: str = "ledger") -> Response:
    """A catalog's tables, as `source=` names them."""
    return _looked_up(request, lambda names: names.sources(catalog))


@router.get("/fields")
async def fields(request: Request, table: str) -> Response:
    """The types of a table's fields."""
    return _looked_up(request, lambda names: names.fields(table))


@router.post("/suggest", openapi_extra=taking(Typing))
async def suggest(request: Request) -> Response:
    """What could stand at the cursor, in place of the text from `start` on."""
    typing = await read_model(request, Typing)

    def answer(names: Names) -> dict[str, Any]:
        cursor = len(typing.text) if typing.cursor is None else typing.cursor
        start, found = complete(typing.text, cursor, names, typing.table)
        return {"start": start, "suggestions": [suggestion._asdict() for suggestion in found]}

    return _looked_up(request, answer)
