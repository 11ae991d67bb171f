"""CREATE and DROP, of the store's tables and of views."""

from collections.abc import Sequence

import pyarrow as pa
from sqlglot import exp

from opsql.engine.access import Role
from opsql.engine.catalog.views import View
from opsql.engine.language import QUERY_KEYWORDS, sql_keyword
from opsql.engine.result import Result
from opsql.engine.statements.rows import copy_rows, renamed, require_distinct, require_table
from opsql.engine.statements.statement import Statement
from opsql.errors import NotSupportedError, ProgrammingError, unknown_name
from opsql.storage.events import prepare_events
from opsql.translators.sql import parse, sql_type
from opsql.translators.sql.types import IPADDRESS, Type, to_arrow


def create(statement: Statement) -> Result:
    replaces = statement.accept("OR", "REPLACE")
    if statement.choose(*(("VIEW",) if replaces else ("TABLE", "VIEW"))) == "VIEW":
        return _create_view(statement, replaces=replaces)
    may_exist = statement.accept("IF", "NOT", "EXISTS")
    name, directory = statement.local_name(), statement.scope.directory
    if kind := directory.kind_of(name):
        if may_exist:
            return Result(rows_changed=0)
        raise ProgrammingError(f"{kind} '{name}' already exists")
    directory.access.require_creation(name)
    if _defines_columns(statement):
        _create_table(statement, name, _defined_columns(statement))
        return Result()
    names = statement.column_names()
    statement.choose("AS")
    query = renamed(statement.query(), names)
    _create_table(statement, name, ())
    try:
        return Result(rows_changed=copy_rows(statement, name, query))
    except BaseException:
        directory.catalogs.store.store.drop_table(name)
        raise


def _defines_columns(statement: Statement) -> bool:
    """Whether a list of columns with their types comes next, and not one of names alone."""
    start = statement.offset
    if not statement.accept("("):
        return False
    statement.identifier()
    has_type = statement.token not in (",", ")")
    statement.offset = start
    return has_type


def _defined_columns(statement: Statement) -> list[tuple[str, Type]]:
    tree, columns = parse(statement.text), []
    if not isinstance(tree, exp.Create) or tree.expression or tree.args.get("properties"):
        raise NotSupportedError("CREATE TABLE takes either a list of columns or AS and a query")
    for column in tree.this.expressions:
        if not isinstance(column, exp.ColumnDef) or not column.kind or column.constraints:
            raise NotSupportedError(f"a column has just a name and a type, unlike {column.sql()}")
        columns.append((column.name, sql_type(column.kind)))
    require_distinct([name for name, _ in columns])
    return columns


def _create_table(statement: Statement, name: str, columns: Sequence[tuple[str, Type]]) -> None:
    empty = pa.RecordBatch.from_pylist([], pa.schema((n, to_arrow(of)) for n, of in columns))
    declared = {column: "ip" for column, of in columns if of == IPADDRESS}
    schema = prepare_events(empty, declared=declared).schema
    statement.scope.directory.catalogs.store.store.create_table(name, schema)


def _create_view(statement: Statement, *, replaces: bool) -> Result:
    name, scope = statement.local_name(), statement.scope
    if (kind := scope.directory.kind_of(name)) and not (replaces and kind == "view"):
        raise ProgrammingError(f"{kind} '{name}' already exists")
    scope.session.access.require_creation(name)
    if kind:
        scope.session.access.require(Role.ADMIN, "replacing a view")
    statement.choose("AS")
    if sql_keyword(statement.rest) not in QUERY_KEYWORDS or statement.parameters:
        raise statement.error("expected a SQL query without parameters")
    require_distinct(statement.query().names)
    if name in scope.views_used:
        raise ProgrammingError(f"view '{name}' would refer to itself")
    view = View(statement.rest.rstrip("; \t\r\n"), scope.session.catalog, scope.session.schema)
    scope.directory.views.put(name, view, replace=replaces)
    return Result()


def drop(statement: Statement) -> Result:
    is_view = statement.choose("TABLE", "VIEW") == "VIEW"
    may_be_absent = statement.accept("IF", "EXISTS")
    name, directory = statement.local_name(), statement.scope.directory
    statement.finish()
    if may_be_absent and directory.kind_of(name) is None:
        return Result()
    if not is_view:
        require_table(directory, name)
        directory.catalogs.store.store.drop_table(name)
    elif name in directory.views:
        directory.views.drop(name)
    else:
        raise ProgrammingError(unknown_name("view", name, directory.views.names()))
    return Result()
