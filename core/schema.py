"""How every layer describes a table."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import pyarrow as pa

TIME = "_time"
"""Names any table's time field."""

POSITION = "_position"
"""A store table's hidden order of arrival: unique, and greater for later rows."""

TIME_FIELD_NAMES = ("@timestamp", "timestamp", "time", "ts")
MESSAGE_FIELD_NAMES = frozenset({"message", "msg", "body", "log", "content", "line"})
TIME_TYPE = pa.timestamp("ns", "UTC")
NANOSECONDS_IN = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


class Kind(StrEnum):
    """What is known of a string field beyond its type."""

    UNDECLARED = "undeclared"
    KEYWORD = "keyword"
    TEXT = "text"
    IP = "ip"
    DRIFTED = "drifted"
    """Held values of several types, and now holds the text of each."""


@dataclass(frozen=True)
class TableName:
    catalog: str
    schema: str
    table: str

    def __str__(self) -> str:
        return f"{self.catalog}.{self.schema}.{self.table}"


@dataclass(frozen=True)
class Field:
    """One column. An object is not a column: each of its leaves is, under a dotted name."""

    name: str
    type: pa.DataType
    kind: Kind = Kind.UNDECLARED
    path: tuple[str, ...] = ()
    """The keys that lead to a leaf of an object, from which the object can be rebuilt."""
    hidden: bool = False
    """Can be named, but is left out of `*`."""

    @property
    def holds_strings(self) -> bool:
        element = self.type.value_type if pa.types.is_list(self.type) else self.type
        return bool(pa.types.is_string(element))

    @property
    def is_text(self) -> bool:
        """Whether a search compares this field by its tokens, not as a whole."""
        if self.kind in (Kind.UNDECLARED, Kind.DRIFTED):
            return self.holds_strings and self.name in MESSAGE_FIELD_NAMES
        return self.kind is Kind.TEXT


@dataclass(frozen=True)
class TableSchema:
    fields: tuple[Field, ...]
    time_field: str | None = None
    """The field that `_time` stands for."""
    search_fields: tuple[str, ...] | None = None
    """Stands in for all string fields as the place to look for words."""

    @cached_property
    def by_name(self) -> dict[str, Field]:
        return {field.name: field for field in self.fields}

    @cached_property
    def default_fields(self) -> tuple[str, ...]:
        """Where words are looked for when a search names no field."""
        if self.search_fields is not None:
            return self.search_fields
        return tuple(f.name for f in self.fields if f.holds_strings and not f.hidden)


def find_time_field(fields: tuple[Field, ...]) -> str | None:
    """The time field of an outside table that has none configured."""
    times = [field.name for field in fields if pa.types.is_timestamp(field.type)]
    only_one = times[0] if len(times) == 1 else None
    return next((name for name in TIME_FIELD_NAMES if name in times), only_one)
