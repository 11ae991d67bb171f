"""A text, with all that a page or a dashboard sets around it."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import Field

from opsql.engine.language import Language, sql_keyword
from opsql.errors import ProgrammingError
from opsql.interfaces.server.bodies import Body
from opsql.translators.search.nodes import MistakeError
from opsql.translators.search.times import read_time_modifier

Period = tuple[datetime | None, datetime | None]
Integer = Annotated[int, Field(ge=-(2**63), lt=2**63)]


class Filter(Body):
    key: str
    operator: Literal["=", "!=", "<", ">", "<=", ">=", "=~", "!~"] = "="
    value: str


class Place(Body):
    """Where a row stands in its table. Large numbers may be given as text."""

    time_ns: Integer
    position: Integer | None = None


class Question(Body):
    text: Annotated[str, Field(max_length=200_000)] = ""
    language: Language | None = None
    table: str | None = None
    """Searched if the text has no `source=`."""
    earliest: str | None = None
    """Written as in a search, whose own `earliest=` and `latest=` win."""
    latest: str | None = None
    zone: str = "UTC"
    filters: Annotated[tuple[Filter, ...], Field(max_length=100)] = ()
    variables: dict[str, list[str]] = Field(default_factory=dict)
    interval_ms: Annotated[int, Field(gt=0)] | None = None
    """For `$__interval`."""
    limit: Annotated[int, Field(gt=0, le=10_000)] = 200
    """Of events."""
    place: Place | None = None
    """The row to go on after, or whose context is wanted."""
    fields: tuple[str, ...] = ()
    """Whose top values are wanted."""

    @property
    def is_sql(self) -> bool:
        return self.language == "sql" or (self.language is None and bool(sql_keyword(self.text)))

    def period(self) -> Period:
        now = datetime.now(UTC)
        try:
            start, end = (
                read_time_modifier(text, lambda: now, self.zone) if text else None
                for text in (self.earliest, self.latest)
            )
        except MistakeError as mistake:
            raise ProgrammingError(f"the time range: {mistake.reason}") from None
        if start and end and start > end:
            raise ProgrammingError("the time range ends before it begins")
        return start, end
