"""A logical table as opsql.toml defines it, and the schema that its parts add up to."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import reduce

import pyarrow as pa

from opsql.connectors.contract import Table
from opsql.engine.logical.part import Part
from opsql.engine.sections import Section
from opsql.engine.values import EPOCH
from opsql.errors import ProgrammingError, unknown_name
from opsql.schema import TIME, TIME_TYPE, Field, Kind, TableName, TableSchema
from opsql.translators.search.nodes import MistakeError
from opsql.translators.search.times import read_time_modifier
from opsql.translators.sql.coercion import common_type
from opsql.translators.sql.types import from_arrow, to_arrow
from opsql.types import widen

Translation = dict[str, Field]
"""A part's own field for each name of the logical table."""


@dataclass(frozen=True)
class _Layout:
    part_schemas: tuple[TableSchema, ...]
    schema: TableSchema
    translations: Sequence[Translation]


class Definition:
    def __init__(self, section: Section) -> None:
        self._parts = section.allow("parts").array("parts")
        if not self._parts:
            raise section.error("a logical table needs at least one entry in 'parts'")
        for part in self._parts:
            part.allow("table", "time", "since", "until", "fields")
        self._layout: _Layout | None = None

    def open(
        self, find: Callable[[tuple[str, ...]], tuple[TableName, Table]], now_ns: int
    ) -> tuple[TableSchema, list[Part]]:
        """All bounds count from one `now_ns`, so that parts which meet leave no gap or overlap."""
        found = [_find(section, find) for section in self._parts]
        schemas = tuple(table.schema for _, table in found)
        layout = self._layout
        if layout is None or layout.part_schemas != schemas:
            layout = self._layout = _lay_out(self._parts, schemas)
        parts = []
        for section, (name, table), fields in zip(
            self._parts, found, layout.translations, strict=True
        ):
            since_ns, until_ns = (_moment(section, key, now_ns) for key in ("since", "until"))
            parts.append(Part(name, table, layout.schema, fields, since_ns, until_ns))
        return layout.schema, parts


def _find(
    section: Section, find: Callable[[tuple[str, ...]], tuple[TableName, Table]]
) -> tuple[TableName, Table]:
    parts = section.name_parts("table")
    try:
        return find(parts)
    except ProgrammingError as error:
        raise section.error(str(error), "table") from None


def _moment(section: Section, key: str, now_ns: int) -> int | None:
    if (text := section.text(key)) is None:
        return None
    microsecond = timedelta(microseconds=1)
    try:
        moment = read_time_modifier(text, lambda: EPOCH + now_ns // 1000 * microsecond, "UTC")
    except MistakeError as mistake:
        raise section.error(mistake.reason, key) from None
    return (moment - EPOCH) // microsecond * 1000


def _lay_out(sections: Sequence[Section], schemas: tuple[TableSchema, ...]) -> _Layout:
    translations = list(map(_translation, sections, schemas, strict=True))
    # Each part's name for its time works in all the parts, but only the first is shown.
    time_names = {
        name: None
        for fields in translations
        for name, field in fields.items()
        if name != TIME and field is fields.get(TIME)
    }
    hidden = {TIME, *list(time_names)[1:]}
    for fields in translations:
        for name in time_names if TIME in fields else ():
            if fields.setdefault(name, fields[TIME]) is not fields[TIME]:
                hidden.discard(name)
    names = dict.fromkeys(name for fields in translations for name in fields)
    merged = (_merged(name, translations, hidden=name in hidden) for name in names)
    schema = TableSchema(tuple(merged), TIME if TIME in names else None)
    return _Layout(schemas, schema, translations)


def _translation(section: Section, schema: TableSchema) -> Translation:
    def own(within: Section, key: str, name: str) -> Field:
        if name not in schema.by_name:
            raise within.error(unknown_name("field", name, schema.by_name), key)
        return schema.by_name[name]

    renames = section.section("fields")
    renamed = {name: own(renames, name, renames.required_text(name)) for name in renames.values}
    logical_names = {field.name: name for name, field in renamed.items()}
    shown = (field for field in schema.fields if not field.hidden)
    fields = {logical_names.get(field.name, field.name): field for field in shown} | renamed
    if time_name := section.text("time") or schema.time_field:
        fields[TIME] = own(section, "time", time_name)
        if not pa.types.is_timestamp(fields[TIME].type):
            raise section.error(f"'{time_name}' does not hold times", "time")
    elif "since" in section.values or "until" in section.values:
        raise section.error("set 'time' to the field that 'since' and 'until' bound")
    return fields


def _merged(name: str, translations: Sequence[Mapping[str, Field]], *, hidden: bool) -> Field:
    fields = [translation[name] for translation in translations if name in translation]
    data_type = TIME_TYPE if name == TIME else reduce(_common, (field.type for field in fields))
    kind = next((f.kind for f in fields if f.kind is not Kind.UNDECLARED), Kind.UNDECLARED)
    merged = Field(name, data_type, kind, fields[0].path * (fields[0].name == name), hidden)
    has_drifted = any(not f.holds_strings and not pa.types.is_null(f.type) for f in fields)
    return replace(merged, kind=Kind.DRIFTED) if merged.holds_strings and has_drifted else merged


def _common(left: pa.DataType, right: pa.DataType) -> pa.DataType:
    """Decimals stay numbers, since that is how ClickHouse's UInt64 arrives."""
    if pa.types.is_decimal(left) or pa.types.is_decimal(right):
        if pa.types.is_floating(left) or pa.types.is_floating(right):
            return pa.float64()
        if common := common_type(from_arrow(left), from_arrow(right)):
            return to_arrow(common)
    return widen(left, right)
