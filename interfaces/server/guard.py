"""Stands before every route: who is calling, from where, and with how much."""

import asyncio
from base64 import b64decode
from contextlib import suppress
from functools import partial
from urllib.parse import unquote, urlsplit

from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from opsql.engine.access import AccessError
from opsql.interfaces.hosts import is_loopback
from opsql.interfaces.server.refusals import UnknownCallerError, expected, refusal
from opsql.interfaces.server.service import Service
from opsql.interfaces.server.tokens import ANYONE, Caller

_OPEN_PATHS = ("/health", "/ready", "/openapi.json")
# A Trino client sends its headers only once, so the address of each page holds a secret.
_OPEN_FOLDERS = ("/static/", "/v1/statement/executing/")
_HEADERS = [
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    # Elastic's clients refuse any reply without it.
    (b"x-elastic-product", b"Elasticsearch"),
]


def wants_page(request: Request) -> bool:
    """`/` is also where a shipper asks Elasticsearch for its version."""
    if request.scope["path"] != "/" or request.method != "GET":
        return False
    accepted, is_bare = request.headers.get("accept", ""), "authorization" not in request.headers
    needs_token = request.app.state.service.tokens is not None
    is_person = "q" in request.query_params or (is_bare and needs_token and "json" not in accepted)
    return is_person or "text/html" in accepted


class Guard:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service = app, service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_begun = False

        async def with_headers(message: Message) -> None:
            nonlocal has_begun
            if message["type"] == "http.response.start":
                has_begun, message["headers"] = True, [*message["headers"], *_HEADERS]
                self._service.replies[message["status"]] += 1
            await send(message)

        request = Request(scope)
        try:
            # A cluster's tokens are in etcd, whose silence must not stall the health check.
            is_far = self._service.engine.config.store.cluster and scope["path"] not in _OPEN_PATHS
            admit = partial(self._admit, request)
            request.state.caller = await asyncio.to_thread(admit) if is_far else admit()
            request.state.is_still_valid = lambda: self._caller(request) is not None
            await self._app(scope, receive, with_headers)
        except ClientDisconnect:
            pass
        except Exception as error:
            reply = refusal(expected(error))
            if not has_begun:
                await reply(scope, receive, with_headers)

    def _admit(self, request: Request) -> Caller | None:
        tokens, path = self._service.tokens, request.scope["path"]
        is_open = path in _OPEN_PATHS or path.startswith(_OPEN_FOLDERS) or wants_page(request)
        if tokens is None:
            _refuse_other_pages(request, is_open=is_open)
            return ANYONE
        if is_open:
            return None
        # A browser adds a password that it remembers to any page's request.
        if request.headers.get("authorization", "").lower().startswith("basic"):
            _refuse_other_origins(request)
        if caller := self._caller(request):
            return caller
        raise UnknownCallerError(
            "this token is not valid, or was revoked"
            if _offered_tokens(request)
            else "a token is needed; make one with `opsql token create`"
        )

    def _caller(self, request: Request) -> Caller | None:
        if (tokens := self._service.tokens) is None:
            return ANYONE
        return next(filter(None, map(tokens.find, _offered_tokens(request))), None)


def _refuse_other_pages(request: Request, *, is_open: bool) -> None:
    # A page can have its own name resolve to 127.0.0.1, and is then of the same origin.
    if not is_loopback(request.url.hostname):
        raise AccessError("without tokens, the server answers only to localhost")
    if not is_open:
        _refuse_other_origins(request)


def _refuse_other_origins(request: Request) -> None:
    origin, site = request.headers.get("origin"), request.headers.get("sec-fetch-site", "none")
    is_foreign = origin is not None and urlsplit(origin).netloc != request.headers.get("host")
    if is_foreign or site not in ("none", "same-origin"):
        raise AccessError("other web pages may not call this server")


def _offered_tokens(request: Request) -> list[str]:
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    offered = [value.strip()] if value else []
    if scheme.lower() in ("basic", "apikey"):
        with suppress(ValueError):
            offered.append(b64decode(value).decode().rpartition(":")[2])
    # Trino's clients send no password without TLS, but they do send this.
    for pair in ",".join(request.headers.getlist("x-trino-extra-credential")).split(","):
        if pair.strip().startswith("token="):
            offered.append(unquote(pair.strip().removeprefix("token=")))
    return offered
