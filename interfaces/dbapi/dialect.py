"""The SQLAlchemy dialect. The SQL is Trino's, so its client's compilers write it."""

from types import ModuleType
from typing import Any

from sqlalchemy import URL, Connection, exc
from sqlalchemy.engine.default import DefaultDialect
from sqlalchemy.util import asbool
from trino.sqlalchemy import compiler, datatype

import opsql


class Dialect(DefaultDialect):
    """`opsql:////path/to/home`, or `opsql://:TOKEN@host:8320?tls=true`."""

    name = driver = "opsql"
    statement_compiler = compiler.TrinoSQLCompiler
    ddl_compiler = compiler.TrinoDDLCompiler
    type_compiler_cls = compiler.TrinoTypeCompiler
    preparer = compiler.TrinoIdentifierPreparer
    default_paramstyle = "qmark"
    supports_statement_cache = True
    supports_native_boolean = True
    supports_native_decimal = True
    supports_multivalues_insert = True
    use_insertmanyvalues = True
    use_insertmanyvalues_wo_returning = True
    supports_alter = False
    postfetch_lastrowid = False
    cte_follows_insert = True

    @classmethod
    def import_dbapi(cls) -> ModuleType:
        return opsql

    def create_connect_args(self, url: URL) -> tuple[list[Any], dict[str, Any]]:
        options: dict[str, Any] = dict(url.query)
        scheme = "https" if asbool(options.pop("tls", False)) else "http"
        if "timeout" in options:
            options["timeout"] = float(options["timeout"])
        if not url.host:
            return [url.database or None], options
        server = URL.create(scheme, host=url.host, port=url.port or 8320)
        return [str(server)], {**options, "token": url.password}

    def do_rollback(self, dbapi_connection: Any) -> None:
        """Each statement commits itself, and a pool rolls back every connection that returns."""

    def _get_default_schema_name(self, connection: Connection) -> str:
        return "ledger.default"

    def _listed(self, connection: Connection, sql: str, *parameters: str) -> list[Any]:
        return list(connection.exec_driver_sql(sql, parameters).all())

    def _tables(self, connection: Connection, schema: str | None, kind: str) -> list[str]:
        sql = "SELECT table_name FROM system.jdbc.tables WHERE table_cat = ? AND table_schem = ?"
        rows = self._listed(connection, f"{sql} AND table_type LIKE ?", *_place(schema), kind)
        return [name for (name,) in rows]

    def get_schema_names(self, connection: Connection, **_: Any) -> list[str]:
        """Each is `catalog.schema`."""
        rows = self._listed(
            connection, "SELECT table_catalog, table_schem FROM system.jdbc.schemas"
        )
        return [".".join(row) for row in rows]

    def get_table_names(
        self, connection: Connection, schema: str | None = None, **_: Any
    ) -> list[str]:
        return self._tables(connection, schema, "TABLE")

    def get_view_names(
        self, connection: Connection, schema: str | None = None, **_: Any
    ) -> list[str]:
        return self._tables(connection, schema, "VIEW")

    def has_table(
        self, connection: Connection, table_name: str, schema: str | None = None, **_: Any
    ) -> bool:
        return table_name in self._tables(connection, schema, "%")

    def get_view_definition(
        self, connection: Connection, view_name: str, schema: str | None = None, **_: Any
    ) -> str:
        sql = "SELECT view_definition FROM ledger.information_schema.views WHERE table_name = ?"
        for (definition,) in self._listed(connection, sql, view_name):
            return str(definition)
        raise exc.NoSuchTableError(view_name)

    def get_columns(
        self, connection: Connection, table_name: str, schema: str | None = None, **_: Any
    ) -> list[Any]:
        sql = (
            "SELECT column_name, type_name FROM system.jdbc.columns WHERE table_cat = ?"
            " AND table_schem = ? AND table_name = ? ORDER BY ordinal_position"
        )
        rows = self._listed(connection, sql, *_place(schema), table_name)
        if not rows and not self.has_table(connection, table_name, schema):
            raise exc.NoSuchTableError(table_name)
        return [
            {"name": name, "type": datatype.parse_sqltype(of), "nullable": True, "default": None}
            for name, of in rows
        ]

    def get_pk_constraint(self, *_: Any, **__: Any) -> Any:
        return {"name": None, "constrained_columns": []}

    def get_foreign_keys(self, *_: Any, **__: Any) -> list[Any]:
        return []

    get_indexes = get_foreign_keys


def _place(schema: str | None) -> tuple[str, str]:
    catalog, _, name = (schema or "ledger").partition(".")
    return ("ledger", catalog) if catalog == "default" else (catalog, name or "default")
