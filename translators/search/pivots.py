"""Turning fields into rows, and rows into fields."""

from opsql.translators.search.context import SearchContext
from opsql.translators.search.conversions import convert
from opsql.translators.search.nodes import MistakeError
from opsql.translators.search.values import OPAQUE, STRING, Value

MAX_COLUMNS = 10_000


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise MistakeError(f"this would make more than {MAX_COLUMNS:,} columns")


def cell(value: Value, test: str) -> Value:
    """An aggregate: the value in the row of the group that passes the test."""
    return Value(f"max(IF({test}, {value.sql}))", value.type, kind=value.kind)


def as_text(value: Value, context: SearchContext) -> Value:
    """Any value, so that it can share a column with any other."""
    if value.type.element or value.type.members or value.type == OPAQUE:
        return Value(f"json_format(CAST({value.sql} AS JSON))", STRING)
    return convert(value, STRING, context)
