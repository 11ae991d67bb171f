"""The addresses that Trino's clients call."""

import asyncio
import secrets
import time
from importlib.metadata import version

from fastapi import APIRouter, Request, Response

from opsql.errors import OperationalError, ProgrammingError
from opsql.interfaces.server.bodies import read_body
from opsql.interfaces.server.refusals import NotFoundError, as_json
from opsql.interfaces.server.service import caller_of, service_of
from opsql.interfaces.server.trino.client_state import chosen_by, pairs
from opsql.interfaces.server.trino.pages import Pages
from opsql.interfaces.server.trino.statements import Statements

router = APIRouter(prefix="/v1", include_in_schema=False)

_PAGE = "/statement/executing/{query_id}/{secret}/{number:int}"
_FINISHED_KEPT = 128


def _kept(request: Request) -> dict[str, Pages]:
    kept: dict[str, Pages] = request.app.state.trino_queries
    return kept


@router.post("/statement")
async def submit(request: Request) -> Response:
    service, caller, headers = service_of(request), caller_of(request), request.headers
    try:
        text = (await read_body(request)).decode()
    except UnicodeDecodeError:
        raise ProgrammingError("the query is not valid UTF-8") from None
    session, loop = service.session_of(caller, **chosen_by(headers)), asyncio.get_running_loop()

    async def cancel(query_id: str) -> None:
        _cancel(request, query_id)

    def kill(query_id: str) -> None:
        asyncio.run_coroutine_threadsafe(cancel(query_id), loop).result()

    query, prepared = (
        service.begin(caller, "trino", text),
        pairs(headers, "x-trino-prepared-statement"),
    )
    pages = _kept(request)[query.id] = Pages(
        service.running,
        Statements(service.engine, query, session, prepared, kill),
        str(request.base_url).rstrip("/"),
        is_precise="PARAMETRIC_DATETIME" in headers.get("x-trino-client-capabilities", ""),
    )
    _expire(_kept(request), query.id, service.settings.idle_seconds)
    return pages.latest


def _expire(kept: dict[str, Pages], query_id: str, idle_seconds: float) -> None:
    if (pages := kept.get(query_id)) is None:
        return
    if (left := pages.asked_at + idle_seconds - time.monotonic()) > 0:
        asyncio.get_running_loop().call_later(left, _expire, kept, query_id, idle_seconds)
    else:
        kept.pop(query_id).abandon(OperationalError("the caller left, so the query was cancelled"))


def _find(request: Request) -> Pages:
    pages = _kept(request).get(request.path_params["query_id"])
    secret = request.path_params["secret"].encode()
    if pages is None or not secrets.compare_digest(pages.secret.encode(), secret):
        raise NotFoundError("there is no such query; it may have been left waiting for too long")
    return pages


@router.get(_PAGE)
async def next_page(request: Request) -> Response:
    page, kept = await _find(request).get(request.path_params["number"]), _kept(request)
    if len(kept) > len(service_of(request).running.queries) + 2 * _FINISHED_KEPT:
        # A last page is kept only for a client that missed it, and so asks again at once.
        ended = (pages for pages in kept.values() if pages.is_finished)
        for pages in sorted(ended, key=lambda pages: pages.asked_at)[:-_FINISHED_KEPT]:
            del kept[pages.query.id]
    return page


@router.head(_PAGE)
async def heartbeat(request: Request) -> Response:
    _find(request).asked_at = time.monotonic()
    return Response()


@router.delete(_PAGE, status_code=204)
async def cancel_by_page(request: Request) -> None:
    _find(request).abandon(OperationalError("the query was cancelled"))


@router.delete("/query/{query_id}", status_code=204)
async def cancel_by_id(query_id: str, request: Request) -> None:
    if query_id in service_of(request).running.queries:
        _cancel(request, query_id)


def _cancel(request: Request, query_id: str) -> None:
    service_of(request).running.cancel(query_id, caller_of(request))
    if pages := _kept(request).get(query_id):
        pages.abandon(OperationalError("the query was cancelled"))


@router.head("/statement")
async def check_connection() -> Response:
    return Response()


@router.get("/info")
async def describe_server() -> Response:
    about = {"environment": "opsql", "coordinator": True, "starting": False}
    return as_json({"nodeVersion": {"version": version("opsql")}, **about})
