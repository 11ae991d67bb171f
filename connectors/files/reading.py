"""What a user may say about how files are written."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from opsql.errors import ProgrammingError, unknown_name

FORMATS = ("lines", "json", "csv", "tsv", "parquet", "avro")

DateOrder = Literal["dmy", "mdy"]


@dataclass(frozen=True)
class Reading:
    format: str | None = None
    """None goes by the file's first bytes and its name."""
    encoding: str = "utf-8"
    date_order: DateOrder | None = None
    """Of a CSV time such as 01/02/2024."""
    time_field: str | None = None
    declared: Mapping[str, str] = field(default_factory=dict)
    """Types by field, which settle what a CSV value is where its spelling does not."""

    def __post_init__(self) -> None:
        if self.format not in (None, *FORMATS):
            raise ProgrammingError(unknown_name("format", str(self.format), FORMATS))
        if self.date_order not in (None, "dmy", "mdy"):
            raise ProgrammingError(f"the order of a date is dmy or mdy, not {self.date_order!r}")
        try:
            b"a".decode(self.encoding, "ignore")
        except LookupError:
            raise ProgrammingError(f"unknown encoding {self.encoding!r}") from None


AS_FOUND = Reading()
