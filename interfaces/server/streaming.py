"""Sends what a statement gives as it comes, and stops the statement if the caller leaves."""

import asyncio
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import orjson
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from opsql.errors import Error, OperationalError
from opsql.interfaces.server.refusals import expected, refusal
from opsql.interfaces.server.running import Query
from opsql.interfaces.server.service import Service

_CHUNK_BYTES = 2**16


class Reply(NamedTuple):
    content_type: str
    chunks: Iterator[bytes]
    headers: tuple[tuple[str, str], ...] = ()
    last_words: Callable[[Error], bytes] = lambda _: b""
    """Tells of a failure after the first chunks. The connection is then cut."""

    @staticmethod
    def of_json(value: Any) -> Reply:
        return Reply("application/json", iter([orjson.dumps(value)]))


class QueryResponse(Response):
    """`start` and the chunks run on a query thread. A small answer takes one trip there."""

    def __init__(self, service: Service, query: Query, start: Callable[[], Reply]) -> None:
        super().__init__()
        self._service, self._query, self._start = service, query, start
        self._reply: Reply | None = None
        self._has_begun = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        running, query = self._service.running, self._query
        watcher = asyncio.create_task(self._watch(receive))
        try:
            await self._send_all(send)
        except Exception as failure:
            running.end(query, error := expected(failure))
            if self._has_begun and self._reply:
                await send(_body(self._reply.last_words(error), has_more=True))
            else:
                await refusal(error)(scope, receive, send)
        finally:
            watcher.cancel()
            running.end(query, OperationalError("the query was cancelled"))

    async def _watch(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self._query.control.fail(OperationalError("the caller left, so the query was cancelled"))

    async def _send_all(self, send: Send) -> None:
        running, has_more = self._service.running, True
        while has_more:
            data, has_more = await running.work(self._query, self._gather)
            if not has_more:
                running.end(self._query, None, is_released=True)
            if not self._has_begun:
                assert self._reply is not None
                headers = [("content-type", self._reply.content_type), *self._reply.headers]
                headers += [] if has_more else [("content-length", str(len(data)))]
                encoded = [(name.lower().encode(), value.encode()) for name, value in headers]
                await send({"type": "http.response.start", "status": 200, "headers": encoded})
                self._has_begun = True
            try:
                async with asyncio.timeout(self._service.settings.idle_seconds):
                    await send(_body(data, has_more=has_more))
            except TimeoutError:
                self._reply = None
                raise OperationalError("the caller stopped reading") from None

    def _gather(self) -> tuple[bytes, bool]:
        self._query.control.check()
        self._reply = self._reply or self._start()
        chunks, size = [], 0
        for chunk in self._reply.chunks:
            chunks.append(chunk)
            if (size := size + len(chunk)) >= _CHUNK_BYTES:
                return b"".join(chunks), True
        self._query.control.close()
        return b"".join(chunks), False


def _body(data: bytes, *, has_more: bool) -> dict[str, Any]:
    return {"type": "http.response.body", "body": data, "more_body": has_more}
