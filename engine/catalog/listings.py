"""The columns of the metadata tables, as Trino has them and its clients expect them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from opsql.engine.config import SYSTEM_CATALOG
from opsql.schema import Field, TableSchema

INFORMATION_SCHEMA = "information_schema"

_JDBC_CODES = {
    "boolean": 16,
    "tinyint": -6,
    "smallint": 5,
    "integer": 4,
    "bigint": -5,
    "real": 7,
    "double": 8,
    "decimal": 3,
    "varchar": 12,
    "varbinary": -3,
    "date": 91,
    "time": 92,
    "timestamp": 93,
    "timestamp with time zone": 2014,
    "array": 2003,
}
"""From java.sql.Types."""
_JAVA_OBJECT = 2000


def jdbc_type(name: str) -> dict[str, Any]:
    digits = re.fullmatch(r"decimal\((\d+),(\d+)\)", name)
    return {
        "type": name,
        "code": _JDBC_CODES.get(re.sub(r"\(.*\)", "", name), _JAVA_OBJECT),
        "precision": digits and int(digits[1]),
        "scale": digits and int(digits[2]),
        "yes": "YES",
        "one": 1,
    }


@dataclass(frozen=True)
class Listing:
    each: str | Sequence[Mapping[str, Any]]
    """What has a row (a catalog, schema, table, view or column), or the rows themselves."""
    columns: str
    """Each is `name=fact`, or a name alone if it is always null. `#` marks an integer."""

    @cached_property
    def facts_by_column(self) -> dict[str, str]:
        parts = (column.lstrip("#").partition("=") for column in self.columns.split())
        return {name: fact for name, _, fact in parts}

    @cached_property
    def schema(self) -> TableSchema:
        types = (pa.int64() if column[0] == "#" else pa.string() for column in self.columns.split())
        return TableSchema(tuple(map(Field, self.facts_by_column, types, strict=True)))


_TABLE = "table_catalog=catalog table_schema=schema table_name=table"
_JDBC_TABLE = "table_cat=catalog table_schem=schema table_name=table"
_JDBC_TYPE = "type_cat type_schem type_name"
_INFORMATION = {
    "columns": Listing(
        "column",
        f"{_TABLE} column_name=column #ordinal_position=position column_default is_nullable=yes"
        " data_type=type comment",
    ),
    "schemata": Listing("schema", "catalog_name=catalog schema_name=schema"),
    "tables": Listing("table", f"{_TABLE} table_type=kind"),
    "views": Listing("view", f"{_TABLE} view_definition=sql"),
}
_SYSTEM = {
    "jdbc": {
        "catalogs": Listing("catalog", "table_cat=catalog"),
        "columns": Listing(
            "column",
            f"{_JDBC_TABLE} column_name=column #data_type=code type_name=type"
            " #column_size=precision #buffer_length #decimal_digits=scale #num_prec_radix"
            " #nullable=one remarks column_def #sql_data_type #sql_datetime_sub #char_octet_length"
            " #ordinal_position=position is_nullable=yes scope_catalog scope_schema scope_table"
            " #source_data_type is_autoincrement is_generatedcolumn",
        ),
        "procedures": Listing(
            (), "procedure_cat procedure_schem procedure_name remarks #procedure_type specific_name"
        ),
        "schemas": Listing("schema", "table_schem=schema table_catalog=catalog"),
        "super_tables": Listing((), "table_cat table_schem table_name supertable_name"),
        "super_types": Listing((), f"{_JDBC_TYPE} supertype_cat supertype_schem supertype_name"),
        "table_types": Listing(({"kind": "TABLE"}, {"kind": "VIEW"}), "table_type=kind"),
        "tables": Listing(
            "table",
            f"{_JDBC_TABLE} table_type=jdbc_kind remarks {_JDBC_TYPE} self_referencing_col_name"
            " ref_generation",
        ),
        "types": Listing(
            tuple(map(jdbc_type, _JDBC_CODES)),
            "type_name=type #data_type=code #precision literal_prefix literal_suffix create_params"
            " #nullable=one case_sensitive #searchable unsigned_attribute fixed_prec_scale"
            " auto_increment local_type_name #minimum_scale #maximum_scale #sql_data_type"
            " #sql_datetime_sub #num_prec_radix",
        ),
        "udts": Listing((), f"{_JDBC_TYPE} class_name #data_type remarks #base_type"),
    },
    "metadata": {
        "catalogs": Listing("catalog", "catalog_name=catalog connector_id=catalog connector_name"),
        "table_comments": Listing(
            "table", "catalog_name=catalog schema_name=schema table_name=table comment"
        ),
    },
}


def listings_in(catalog: str, schema: str) -> Mapping[str, Listing]:
    if schema == INFORMATION_SCHEMA:
        return _INFORMATION
    return _SYSTEM.get(schema, {}) if catalog == SYSTEM_CATALOG else {}


class SystemConnector:
    """Only names its schemas. Their tables depend on who asks, so a statement opens them."""

    default_schema = "metadata"

    def list_schemas(self) -> list[str]:
        return list(_SYSTEM)

    def list_tables(self, schema: str) -> list[str]:
        return []

    def open_table(self, schema: str, name: str) -> None:
        return None

    def close(self) -> None:
        pass
