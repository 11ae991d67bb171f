"""Rows, and the objects that are rebuilt from a table's dotted fields."""

from collections.abc import Sequence

from opsql.translators.sql import types as t
from opsql.translators.sql.plan import Call, Constant, Expression
from opsql.translators.sql.signatures import Function, Site
from opsql.translators.sql.templates import pack, slots


def member(row: Expression, index: int) -> Expression:
    if isinstance(row, Call) and row.name in ("row", "object"):
        return row.arguments[index]
    place = Constant(index + 1, t.INTEGER)
    return Call("member", (row, place), row.type.members[index], "struct_extract_at($0, $1)")


def make_object(members: Sequence[tuple[str, Expression]]) -> Expression:
    """It is null in an event that has none of its fields."""
    labels, values = zip(*members, strict=True)
    of, places = t.row(tuple(value.type for value in values), labels), slots(len(values))
    present = " OR ".join(f"{slot} IS NOT NULL" for slot in places)
    return Call("object", values, of, f"CASE WHEN {present} THEN {pack(of, places)} END")


def is_object(value: Expression) -> bool:
    return isinstance(value, Call) and value.name == "object"


def _row(site: Site) -> Expression:
    of = t.row(tuple(site.types))
    return site.returning(of, pack(of, slots(len(site.arguments))))


ROWS = (Function("row(any...) -> row", _row, "A row of the values. CAST gives its fields names."),)
