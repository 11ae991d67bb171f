"""Keeps each statement that the server ran in the table `_queries`."""

from collections import deque
from typing import Any

from opsql.connectors.store import StoreConnector
from opsql.engine.appending import batches_of
from opsql.engine.language import without_secrets
from opsql.errors import Error, TextError
from opsql.storage.settings import QUERIES_TABLE

_MOST_WAITING = 100_000
_SCHEMA = {
    **dict.fromkeys(("id", "user", "interface", "state"), "keyword"),
    "timestamp": "date",
    "query": "text",
    "error": "text",
    "seconds": "double",
    "rows": "long",
}


class QueryLog:
    def __init__(self, store: StoreConnector) -> None:
        self._store = store
        self._waiting: deque[dict[str, Any]] = deque(maxlen=_MOST_WAITING)

    def add(self, entry: dict[str, Any], text: str, error: Error | None) -> None:
        entry["query"] = without_secrets(text)
        if error and entry["query"] != text:
            entry["error"] = type(error).__name__
        elif error:
            entry["error"] = error.reason if isinstance(error, TextError) else str(error)
        self._waiting.append(entry)

    def flush(self, *, even_if_empty: bool = False) -> None:
        entries = [self._waiting.popleft() for _ in range(len(self._waiting))]
        try:
            for batch in batches_of(entries) if entries or even_if_empty else ():
                self._store.append(QUERIES_TABLE, batch, declared=_SCHEMA)
        except Error:
            self._waiting.extendleft(reversed(entries))
            raise
