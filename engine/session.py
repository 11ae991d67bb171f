"""What a connection remembers between statements."""

from dataclasses import dataclass, field
from datetime import datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from opsql.engine.access import Access
from opsql.engine.config import ENGINES, STORE_CATALOG
from opsql.errors import ProgrammingError, unknown_name

STORE_SCHEMA = "default"


@dataclass(frozen=True)
class Session:
    zone: str = "UTC"
    catalog: str = STORE_CATALOG
    schema: str = STORE_SCHEMA
    pushdown: bool = True
    """Without it, sources only give columns. Answers are the same, and slower."""
    missing_fields_are_null: bool = False
    """In a search, a field that no table has is null rather than a mistake."""
    default_table: str | None = None
    """Searched when a search has no `source=`."""
    newest_first: bool = False
    """Events that a search does not sort come newest first, with `_time` as their first column."""
    period: tuple[datetime | None, datetime | None] = (None, None)
    """The earliest and latest time of a search that sets neither."""
    access: Access = field(default_factory=Access)
    engine: str | None = None
    """What runs queries, if not what opsql.toml says."""

    def __post_init__(self) -> None:
        if self.engine is not None and self.engine not in ENGINES:
            raise ProgrammingError(unknown_name("engine", self.engine, ENGINES))
        try:
            if self.zone != "UTC":
                ZoneInfo(self.zone)
        except ZoneInfoNotFoundError, ValueError, OSError:
            known = available_timezones()
            raise ProgrammingError(unknown_name("time zone", self.zone, known)) from None


EMBEDDED = Session(engine="embedded")
"""For opsql's own small queries."""
