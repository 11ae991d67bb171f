"""Sends a search's new events for as long as the caller stays."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import closing
from typing import Any

import orjson
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from opsql.engine.execution.control import Control
from opsql.engine.tailing import NewRows
from opsql.errors import Error, NotSupportedError, OperationalError
from opsql.interfaces.server.explore.explorer import Explorer
from opsql.interfaces.server.explore.views import shown_events
from opsql.interfaces.server.refusals import expected
from opsql.interfaces.server.running import Query
from opsql.interfaces.server.service import Service
from opsql.interfaces.wire import encode_error

_PAUSE_SECONDS = 0.25
_HEARTBEAT_SECONDS = 10


class TailResponse(Response):
    """It outlives the time limit of a query, but neither a cancel nor its token."""

    def __init__(
        self,
        service: Service,
        query: Query,
        explorer: Callable[[Control], Explorer],
        is_still_valid: Callable[[], bool],
    ) -> None:
        super().__init__()
        self._service, self._query = service, query
        self._explorer, self._is_still_valid = explorer, is_still_valid
        self._failure: Error | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            rows = await self._service.running.work(self._query, self._begin)
            lines = StreamingResponse(self._lines(rows), media_type="application/x-ndjson")
            await lines(scope, receive, send)
        except Error as error:
            self._failure = error
            raise
        finally:
            self._service.running.end(self._query, self._failure)

    def _begin(self) -> NewRows:
        if (translation := self._explorer(self._query.control).translation) is None:
            raise NotSupportedError("only a search can be followed")
        rows = NewRows(self._service.engine.store.store, translation)
        rows.take()
        return rows

    async def _lines(self, rows: NewRows) -> AsyncIterator[bytes]:
        spoke_at = -float("inf")
        try:
            while not self._service.is_stopping:
                if self._query.control.failure or not self._is_still_valid():
                    raise self._query.control.failure or OperationalError("the token was revoked")
                line = await self._service.running.work(self._query, lambda: self._take(rows))
                if line or time.monotonic() - spoke_at > _HEARTBEAT_SECONDS:
                    spoke_at = time.monotonic()
                    yield line or _line(events=[], skipped=False)
                await asyncio.sleep(_PAUSE_SECONDS)
        except Exception as failure:
            self._failure = expected(failure)
            yield _line(error=encode_error(self._failure))

    def _take(self, rows: NewRows) -> bytes:
        if not (clauses := rows.take()):
            return b""
        with closing(Control(self._service.settings.query_seconds)) as control:
            explorer = self._explorer(control)
            limit = explorer.question.limit
            found = explorer.arrivals(clauses, limit + 1)
            events = shown_events(found[:limit], explorer)
        self._query.rows += len(events)
        return _line(events=events, skipped=len(found) > limit) if events else b""


def _line(**content: Any) -> bytes:
    return orjson.dumps(content, option=orjson.OPT_APPEND_NEWLINE)
