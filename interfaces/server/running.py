"""The statements that are under way, and the threads that work on them."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

from opsql.engine.execution.control import Control
from opsql.engine.language import without_secrets
from opsql.errors import Error, ProgrammingError
from opsql.interfaces.server.query_log import QueryLog
from opsql.interfaces.server.refusals import BusyError, NotFoundError
from opsql.interfaces.server.tokens import Caller

THREADS = 16


@dataclass
class Query:
    id: str
    caller: Caller
    interface: str
    text: str
    control: Control
    started: float = field(default_factory=time.time)
    rows: int = 0
    step: asyncio.Future[Any] | None = None
    """The latest piece of work that a thread was given."""

    def described(self) -> dict[str, Any]:
        return {
            "timestamp": datetime.fromtimestamp(self.started, UTC),
            "id": self.id,
            "user": self.caller.name,
            "interface": self.interface,
            "seconds": round(time.time() - self.started, 6),
            "rows": self.rows,
        }


class Running:
    """Used from the event loop alone, so it needs no lock."""

    def __init__(self, log: QueryLog) -> None:
        self.queries: dict[str, Query] = {}
        self.ended: Counter[tuple[str, str]] = Counter()
        """By interface and state."""
        self.seconds = 0.0
        self._log = log
        self._threads = ThreadPoolExecutor(THREADS, "opsql-query")

    def begin(self, query: Query, most: int) -> Query:
        caller = query.caller
        if len(self.queries) >= most:
            raise BusyError(f"the server has {most} queries under way, which is its limit")
        if caller.max_queries and caller.max_queries <= len(self.of(caller.name)):
            raise BusyError(f"this token may have {caller.max_queries} queries under way at once")
        query.id = query.id or uuid4().hex
        if self.queries.setdefault(query.id, query) is not query:
            raise ProgrammingError("a query with this id is already under way")
        return query

    def of(self, user: str) -> list[Query]:
        return [query for query in self.queries.values() if query.caller.name == user]

    def visible_to(self, caller: Caller) -> list[Query]:
        return list(self.queries.values()) if caller.role == "admin" else self.of(caller.name)

    def listed(self, caller: Caller) -> list[dict[str, Any]]:
        return [
            q.described() | {"query": without_secrets(q.text), "progress": q.control.progress}
            for q in self.visible_to(caller)
        ]

    def cancel(self, query_id: str, caller: Caller) -> None:
        query = next((q for q in self.visible_to(caller) if q.id == query_id), None)
        if query is None:
            raise NotFoundError("no query of yours with this id is under way")
        query.control.cancel()

    def work[T](self, query: Query, step: Callable[[], T]) -> asyncio.Future[T]:
        """Cancelling the future does not hide that a thread is still busy."""
        query.step = asyncio.get_running_loop().run_in_executor(self._threads, step)
        return asyncio.shield(query.step)

    def end(self, query: Query, error: Error | None, *, is_released: bool = False) -> None:
        """Unless its last step has released its sources, a thread does so once it is idle."""
        if self.queries.get(query.id) is not query:
            return
        del self.queries[query.id]
        entry: dict[str, Any] = query.described() | {"state": "failed" if error else "finished"}
        self.ended[query.interface, entry["state"]] += 1
        self.seconds += entry["seconds"]
        self._log.add(entry, query.text, error)
        if not is_released:
            query.control.cancel()
            if query.step and not query.step.done():
                query.step.add_done_callback(lambda step: self._release(query, step))
            else:
                self._threads.submit(query.control.close)

    def _release(self, query: Query, step: asyncio.Future[Any]) -> None:
        # Taken, so that asyncio does not report it as lost.
        step.exception()
        self._threads.submit(query.control.close)

    async def close(self) -> None:
        steps = [query.step for query in self.queries.values() if query.step]
        for query in list(self.queries.values()):
            self.end(query, BusyError("the server is stopping"))
        await asyncio.gather(*steps, return_exceptions=True)
        await asyncio.to_thread(self._threads.shutdown)
