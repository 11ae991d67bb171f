"""What a copy keeps beyond its values: each event's time, and how its strings are searched."""

from dataclasses import replace

from opsql.schema import TIME, TIME_FIELD_NAMES
from opsql.storage.declared import KINDS
from opsql.translators.sql import plan as p
from opsql.translators.sql.types import IPADDRESS, from_arrow
from opsql.translators.sql.walk import map_sources, parts


def _copied_table(query: p.Query) -> tuple[p.Scan | None, dict[p.Column, p.Expression]]:
    """The table of which each row of the query is one row, and how its columns are computed."""
    plan = query.plan
    formulas: dict[p.Column, p.Expression] = {}
    while isinstance(plan, p.Compute | p.Filter | p.Sort | p.Limit):
        if isinstance(plan, p.Compute):
            formulas.update(plan.items)
        plan = plan.input
    return plan if isinstance(plan, p.Scan) else None, formulas


def _unchanged(value: p.Expression, formulas: dict[p.Column, p.Expression]) -> p.Expression:
    while isinstance(value, p.Column) and value in formulas:
        value = formulas[value]
    return value


def declared_kinds(query: p.Query) -> dict[str, str]:
    outputs = list(zip(query.names, query.columns, strict=True))
    declared = {name: "ip" for name, column in outputs if column.type == IPADDRESS}
    scan, formulas = _copied_table(query)
    fields = {column: scan.schema.by_name[column.name] for column in scan.columns} if scan else {}
    for name, column in outputs:
        value = _unchanged(column, formulas)
        if isinstance(value, p.Column) and value in fields:
            copies = {name: fields[value]}
        else:
            used = (fields[part] for part in parts(value) if part in fields)
            is_object = value.type.name == "row"
            copies = {
                field.name: field for field in used if is_object and field.path[:1] == (name,)
            }
        declared |= {
            copy: field.kind.value for copy, field in copies.items() if field.kind in KINDS
        }
    return declared


def with_event_time(query: p.Query, zone: str) -> p.Query:
    """`*` leaves out `_time`, so a copy would otherwise be dated by when it was made."""
    scan, formulas = _copied_table(query)
    if scan is None or scan.schema.time_field is None or TIME in query.names:
        return query
    for name, column in zip(query.names, query.columns, strict=True):
        if name in TIME_FIELD_NAMES and _unchanged(column, formulas) not in scan.columns:
            return query
    field = scan.schema.by_name[scan.schema.time_field]
    time = next((column for column in scan.columns if column.name == field.name), None)
    time = time or p.Column(field.name, from_arrow(field.type, zone))
    widened = replace(scan, columns=tuple(dict.fromkeys((*scan.columns, time))))

    def rebuild(plan: p.Plan) -> p.Plan:
        return widened if plan is scan else map_sources(plan, rebuild)

    return p.Query(rebuild(query.plan), (*query.columns, time), (*query.names, TIME))
