"""Follows a table of the store, as one search for each stretch of new rows."""

import re
from contextlib import nullcontext
from typing import TYPE_CHECKING

from opsql.engine.config import STORE_CATALOG
from opsql.engine.session import STORE_SCHEMA
from opsql.errors import NotSupportedError
from opsql.schema import POSITION

if TYPE_CHECKING:
    from opsql.storage.store import Store
    from opsql.translators.search import Translation

_LOCAL = ((), (STORE_SCHEMA,), (STORE_CATALOG,), (STORE_CATALOG, STORE_SCHEMA))


def with_clauses(clauses: str, text: str) -> str:
    """The search with more clauses in its head, and ready for more commands."""
    text = re.sub(r"(?i)^\s*search(?![^\s(])", "", text).rstrip("; \t\r\n")
    return f"{clauses} {text}\n"


class NewRows:
    def __init__(self, store: Store, translation: Translation) -> None:
        if not translation.yields_events:
            raise NotSupportedError("only events can be followed, and this search summarises them")
        match translation.tables:
            case [(*place, table)] if tuple(place) in _LOCAL and table in store.tables():
                self._store, self._table = store, table
            case _:
                raise NotSupportedError("following needs files, or one table of the store")
        self._seen: tuple[str, int] | None = None

    def take(self) -> str | None:
        """Clauses that pick the rows not yet taken, if there are any. At first, that is all."""
        with self._store.snapshot(self._table) or nullcontext() as snapshot:
            if snapshot is None:
                return None
            table_id, end = snapshot.view.manifest.id, snapshot.view.state.next_position
        # A table that was dropped and made again counts from zero.
        start = self._seen[1] if self._seen and self._seen[0] == table_id else 0
        self._seen = table_id, end
        return f"{POSITION}>={start} {POSITION}<{end}" if end > start else None
