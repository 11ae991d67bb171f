"""One statement as a chain of pages. A page that is asked for again is the same."""

import asyncio
import secrets
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson
import pyarrow as pa
from starlette.responses import Response

from opsql.engine.access import AccessError
from opsql.errors import Error, NotSupportedError, OperationalError, TextError
from opsql.interfaces.server.refusals import NotFoundError, expected
from opsql.interfaces.server.running import Query, Running
from opsql.interfaces.server.trino.statements import Statements
from opsql.interfaces.server.trino.values import columns_of, rows_of

_PAGE_BYTES = 2**20
_WAIT_SECONDS = 1
_COUNTERS = """totalSplits queuedSplits runningSplits completedSplits cpuTimeMillis wallTimeMillis
    queuedTimeMillis processedBytes physicalInputBytes peakMemoryBytes spilledBytes""".split()
_CAUSES = {
    AccessError: ("PERMISSION_DENIED", 4, "USER_ERROR"),
    NotSupportedError: ("NOT_SUPPORTED", 13, "USER_ERROR"),
    OperationalError: ("GENERIC_INTERNAL_ERROR", 65536, "INTERNAL_ERROR"),
    Error: ("GENERIC_USER_ERROR", 0, "USER_ERROR"),
}


class _Rows(NamedTuple):
    json: bytes
    are_last: bool


class Pages:
    def __init__(
        self, running: Running, statements: Statements, base_url: str, *, is_precise: bool
    ) -> None:
        self.query: Query = statements.query
        self.secret = secrets.token_hex(16)
        self.asked_at = time.monotonic()
        self.is_finished = False
        self._running, self._statements = running, statements
        self._base_url, self._is_precise = base_url, is_precise
        self._about: dict[str, Any] = {"warnings": []}
        self._pieces = self._all_rows()
        self._coming = running.work(self.query, self._gather)
        self._turn = asyncio.Lock()
        self._number = 0
        # Some clients look for rows only from the second page on.
        self.latest = self._page("QUEUED", {})

    async def get(self, number: int) -> Response:
        async with self._turn:
            self.asked_at = time.monotonic()
            if number == self._number + 1 and not self.is_finished:
                await asyncio.wait([self._coming], timeout=_WAIT_SECONDS)
                self._number += 1
                self.latest = self._next_page()
            elif number != self._number:
                raise NotFoundError("this page of the answer is gone")
            return self.latest

    def abandon(self, error: Error) -> None:
        self._running.end(self.query, error)
        self._coming.add_done_callback(lambda coming: coming.exception())
        self._coming = asyncio.get_running_loop().create_future()
        self._coming.set_exception(error)
        self._coming.exception()

    def _next_page(self) -> Response:
        if not self._coming.done():
            return self._page("RUNNING", {})
        if failure := self._coming.exception():
            self._running.end(self.query, error := expected(failure))
            self.is_finished = True
            return self._page("FAILED", {"error": _described(error)})
        rows = self._coming.result()
        data = {"data": orjson.Fragment(b"[%b]" % rows.json)} if rows.json else {}
        if rows.are_last:
            self._running.end(self.query, None, is_released=True)
            self.is_finished = True
        else:
            self._coming = self._running.work(self.query, self._gather)
        page = self._page("FINISHED" if rows.are_last else "RUNNING", self._about | data)
        for name, value in self._statements.headers if rows.are_last else ():
            page.headers.append(name, value)
        return page

    def _page(self, state: str, content: dict[str, Any]) -> Response:
        query = self.query
        stats = {"state": state, "queued": state == "QUEUED", "scheduled": state != "QUEUED"}
        stats |= dict.fromkeys(_COUNTERS, 0) | {"nodes": 1, "processedRows": query.rows}
        stats["elapsedTimeMillis"] = round(1000 * (time.time() - query.started))
        page = {"id": query.id, "infoUri": f"{self._base_url}/", "stats": stats, "warnings": []}
        if not self.is_finished:
            place = f"{query.id}/{self.secret}/{self._number + 1}"
            page["nextUri"] = f"{self._base_url}/v1/statement/executing/{place}"
        return Response(orjson.dumps(page | content), media_type="application/json")

    def _gather(self) -> _Rows:
        self.query.control.check()
        pieces, size = [], 0
        for piece in self._pieces:
            pieces.append(piece)
            if (size := size + len(piece)) >= _PAGE_BYTES // 2:
                return _Rows(b",".join(pieces), are_last=False)
        self.query.control.close()
        return _Rows(b",".join(pieces), are_last=True)

    def _all_rows(self) -> Iterator[bytes]:
        result = self._statements.run(self.query.text)
        schema, batches = result.schema, iter(result)
        if update_type := self._statements.update_type:
            self._about["updateType"], count = update_type, result.rows_changed
            self._about |= {} if count is None else {"updateCount": count}
            told = pa.record_batch({"result": [True]} if count is None else {"rows": [count]})
            schema, batches = told.schema, iter([told])
        self._about["columns"] = columns_of(schema, is_precise=self._is_precise)
        code = {"code": 1, "name": "SEARCH"}
        self._about["warnings"] = [{"warningCode": code, "message": w} for w in result.warnings]
        for batch in filter(len, batches):
            self.query.rows += len(batch)
            step = max(len(batch) * _PAGE_BYTES // max(2 * batch.nbytes, 1), 1)
            for start in range(0, len(batch), step):
                yield rows_of(batch.slice(start, step), is_precise=self._is_precise)


def _described(error: Error) -> dict[str, Any]:
    name, code, kind = next(cause for of, cause in _CAUSES.items() if isinstance(error, of))
    about: dict[str, Any] = {"message": str(error)}
    if isinstance(error, TextError):
        about["message"] = f"line {error.line}:{error.column}: {error.reason}"
        about["errorLocation"] = {"lineNumber": error.line, "columnNumber": error.column}
    failure = {"type": type(error).__name__, "suppressed": [], "stack": [], **about}
    return about | {"errorName": name, "errorCode": code, "errorType": kind, "failureInfo": failure}
