"""From the name after `source=` to the rows of tables."""

import re
from dataclasses import dataclass
from typing import Any

from opsql.errors import ProgrammingError, TextError
from opsql.schema import POSITION, TIME, TIME_FIELD_NAMES, Field, Kind, TableSchema
from opsql.translators.search.job import Job
from opsql.translators.search.nodes import MistakeError
from opsql.translators.search.regexes import match_name
from opsql.translators.search.relation import Relation, Surroundings
from opsql.translators.search.select import Key
from opsql.translators.search.values import (
    IP,
    STRING,
    TIMESTAMP,
    Type,
    Value,
    from_arrow,
    identifier,
    object_of,
)

_NAME_PART = re.compile(r'`([^`]*)`|"([^"]*)"|([^.]+)')
_MAX_REMEMBERED = 64


@dataclass(frozen=True)
class _Layout:
    schema: TableSchema
    values: dict[str, Value]
    shown: tuple[str, ...]
    time_name: str


# By the schema's identity, since hashing a wide one costs more than the rest of a translation.
_layouts: dict[int, _Layout] = {}


def _value_of(field: Field) -> Value:
    of = from_arrow(field.type)
    kind = Kind.TEXT if field.is_text else field.kind
    return Value(identifier(field.name), IP if of == STRING and kind is Kind.IP else of, kind=kind)


def _lay_out(schema: TableSchema) -> _Layout:
    values = {field.name: _value_of(field) for field in schema.fields}
    tree: dict[str, Any] = {}
    for field in schema.fields:
        if not field.hidden:
            *parents, leaf = field.path or (field.name,)
            # A name that is a value in some rows and an object in others stays apart.
            if any(".".join(parents[:depth]) in values for depth in range(1, len(parents) + 1)):
                parents, leaf = [], field.name
            branch = tree
            for key in parents:
                branch = branch.setdefault(key, {})
            branch[leaf] = values[field.name].type

    def type_of(name: str, branch: Type | dict[str, Any]) -> Type:
        if isinstance(branch, Type):
            return branch
        of = object_of((key, type_of(f"{name}.{key}", inner)) for key, inner in branch.items())
        values[name] = Value(identifier(name), of)
        return of

    for name, branch in tree.items():
        type_of(name, branch)
    time_name = schema.time_field or TIME
    if time_name in values:
        values[TIME] = values[time_name]
    if time_name == TIME:
        times = (n for n in TIME_FIELD_NAMES if n in values and values[n].type == TIMESTAMP)
        time_name = next(times, TIME)
    return _Layout(schema, values, tuple(tree), time_name)


def _layout(schema: TableSchema) -> _Layout:
    layout = _layouts.get(id(schema))
    if layout is None:
        if len(_layouts) >= _MAX_REMEMBERED:
            _layouts.clear()
        layout = _layouts[id(schema)] = _lay_out(schema)
    return layout


def _parts(written: str) -> tuple[str, ...]:
    if written[0] == "'" or (written[0] == '"' and written.count('"') == 2):
        return (written[1:-1],)
    return tuple("".join(groups) for groups in _NAME_PART.findall(written))


def _describe(job: Job, parts: tuple[str, ...]) -> tuple[tuple[str, ...], TableSchema]:
    """A table's own name may hold dots, as `es.logs-2024.01.01` does."""
    readings = [(*parts[:split], ".".join(parts[split:])) for split in (2, 1, 0) if parts[split:]]
    errors = []
    for reading in readings:
        try:
            return reading, job.context.describe(reading)
        except ProgrammingError as error:
            errors.append(error.reason if isinstance(error, TextError) else str(error))
    raise MistakeError(errors[0] if errors else "expected the name of a table")


def open_tables(job: Job, written: str, at: int, surroundings: Surroundings) -> list[Relation]:
    """The table with this name, or each of the store's tables that fits a pattern."""
    parts = _parts(written)
    try:
        if len(parts) != 1 or "*" not in parts[0]:
            return [open_table(job, parts, surroundings)]
        # Tables such as the errors table may hold what was masked, so they must be named.
        names = (n for n in job.context.list_tables(()) if n[0] != "_" or parts[0][0] == "_")
        fitting = sorted(name for name in names if match_name(parts[0], name) is not None)
        if not fitting:
            raise MistakeError(f"no table is named like '{parts[0]}'")
        return [open_table(job, (name,), surroundings) for name in fitting]
    except MistakeError as mistake:
        raise mistake.located(at) from None


def open_table(job: Job, parts: tuple[str, ...], surroundings: Surroundings) -> Relation:
    parts, schema = _describe(job, parts)
    job.opened.append(parts)
    layout = _layout(schema)
    return Relation(
        job,
        source=".".join(map(identifier, parts)),
        values=layout.values,
        shown=layout.shown,
        star=layout.shown,
        search_fields=schema.default_fields,
        order=(Key(POSITION),) if POSITION in layout.values else (),
        time_name=layout.time_name,
        aliases=parts[-1:],
        surroundings=surroundings,
    )
