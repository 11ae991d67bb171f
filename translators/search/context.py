"""What a search needs from the engine, and what it hands back."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import pyarrow as pa
from sqlglot import exp

from opsql.schema import TableSchema
from opsql.tokens import Phrase
from opsql.translators.search.layout import laid_out
from opsql.translators.slots import Slot


@dataclass(frozen=True)
class SearchContext:
    describe: Callable[[tuple[str, ...]], TableSchema]
    """The table with this name of one to three parts. Raises ProgrammingError if there is none."""
    list_tables: Callable[[tuple[str, ...]], Iterable[str]]
    """The tables under a catalog or schema. No parts means the default schema."""
    fetch: Callable[[exp.Query], pa.Table]
    """Runs a query now. Only commands whose columns depend on the data call it."""
    now: Callable[[], datetime]
    """The moment of the query, the same on every call."""
    zone: str = "UTC"
    parameters: Sequence[Any] = ()
    default_table: str | None = None
    """Searched when the text has no `source=`."""
    newest_first: bool = False
    """Events that no `sort` orders come newest first, and with `_time` as their first column."""
    missing_fields_are_null: bool = False
    period: tuple[datetime | None, datetime | None] = (None, None)
    """The earliest and latest time of a search that sets neither."""


@dataclass(frozen=True)
class Translation:
    text: str
    """The SQL, on one line."""
    query: exp.Query
    phrases: tuple[Phrase, ...]
    """What the search looks for in text, for highlighting."""
    yields_events: bool
    """Each row is one event, rather than a summary of several."""
    warnings: tuple[str, ...]
    reusable: bool
    """The same text over the same schemas gives the same query, at any time, but for its slots."""
    slots: tuple[Slot, ...]
    tables: tuple[tuple[str, ...], ...]
    """Those that the first head reads."""
    names: Collection[str]
    """All that a further command could name."""
    period: tuple[datetime | None, datetime | None]
    keys: tuple[str, ...]
    """What the rows were last grouped by."""
    keeps_order: bool
    """No command has sorted the rows."""

    @property
    def sql(self) -> str:
        """The SQL, laid out for reading."""
        return laid_out(self.text)
