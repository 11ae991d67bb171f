"""What a user may say about how files are written."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from opsql.errors import ProgrammingError, unknown_name
from opsql.schema import TIME_FIELD_NAMES

FORMATS = ("lines", "json", "csv", "tsv", "parquet", "avro")

DateOrder = Literal["dmy", "mdy"]


@dataclass(frozen=True)
class Reading:
    format: str | None = None
    """None goes by the file's first bytes and its name."""
    encoding: str = "utf-8"
    date_order: DateOrder | None = None
    """Of a CSV time such as 01/02/2024."""
    time_fields: Collection[str] = TIME_FIELD_NAMES
    text_fields: Collection[str] = ()
    """CSV columns to keep as written, even if they look like numbers."""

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
