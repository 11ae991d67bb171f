"""SHOW and DESCRIBE, with Trino's columns."""

import pyarrow as pa
import pyarrow.compute as pc

from opsql.engine.catalog.information import type_name
from opsql.engine.config import STORE_CATALOG
from opsql.engine.result import Result
from opsql.engine.statements.settings import SWITCHES
from opsql.engine.statements.statement import Statement
from opsql.errors import ProgrammingError, unknown_name
from opsql.schema import Field, Kind, TableSchema
from opsql.translators.sql.functions import AGGREGATES, SCALARS, WINDOW_FUNCTIONS
from opsql.translators.sql.templates import quote_name


def show(statement: Statement) -> Result:
    directory, session = statement.scope.directory, statement.scope.session
    subjects = ("CATALOGS", "SCHEMAS", "TABLES", "COLUMNS", "CREATE", "SESSION", "FUNCTIONS")
    match statement.choose(*subjects):
        case "CATALOGS":
            return _names(statement, "Catalog", directory.catalogs.names())
        case "SCHEMAS":
            catalog = statement.identifier() if _has_place(statement) else session.catalog
            return _names(statement, "Schema", directory.schemas(directory.catalog(catalog)))
        case "TABLES":
            parts = statement.name() if _has_place(statement) else ()
            return _names(statement, "Table", statement.scope.list_tables(parts))
        case "COLUMNS":
            statement.choose("FROM", "IN")
            return describe(statement)
        case "FUNCTIONS":
            statement.finish()
            return _functions()
        case "CREATE":
            statement.choose("VIEW")
            return _view(statement)
    statement.finish()
    switches = [str(getattr(session, name)).lower() for name in SWITCHES]
    engine = "trino" if statement.queries.trino_for(statement.scope) else "embedded"
    names, values = ["time_zone", *SWITCHES, "engine"], [session.zone, *switches, engine]
    return Result.of_text({"Name": names, "Value": values})


def _has_place(statement: Statement) -> bool:
    return statement.accept("FROM") or statement.accept("IN")


def _names(statement: Statement, heading: str, names: list[str]) -> Result:
    if statement.accept("LIKE"):
        pattern = statement.string().replace("\\", "\\\\")
        if statement.accept("ESCAPE"):
            pattern = pattern.replace(statement.string().replace("\\", "\\\\"), "\\")
        listed = pa.array(names, pa.string())
        names = listed.filter(pc.match_like(listed, pattern)).to_pylist()
    statement.finish()
    return Result.of_text({heading: names})


def _functions() -> Result:
    kinds = {"scalar": SCALARS, "aggregate": AGGREGATES, "window": WINDOW_FUNCTIONS}
    rows = [
        (name, result, arguments.partition("(")[2][:-1], kind, forms[0].doc)
        for kind, functions in kinds.items()
        for name, forms in functions.items()
        for arguments, _, result in (form.signature.rpartition(" -> ") for form in forms)
        if forms[0].doc
    ]
    names = ("Function", "Return Type", "Argument Types", "Function Type", "Description")
    return Result.of_text(dict(zip(names, map(list, zip(*sorted(rows), strict=True)), strict=True)))


def _view(statement: Statement) -> Result:
    name, views = statement.local_name(), statement.scope.directory.views
    statement.finish()
    if (view := views.get(name)) is None:
        known = set(views.names()).intersection(statement.scope.list_tables((STORE_CATALOG,)))
        raise ProgrammingError(unknown_name("view", name, known))
    return Result.of_text({"Create View": [f"CREATE VIEW {quote_name(name)} AS\n{view.sql}"]})


def describe(statement: Statement) -> Result:
    parts = statement.name()
    statement.finish()
    _, schema = statement.scope.describe(parts)
    fields = [field for field in schema.fields if not field.hidden]
    return Result.of_text(
        {
            "Column": [field.name for field in fields],
            "Type": list(map(type_name, fields)),
            "Extra": [_extra(field, schema) for field in fields],
            "Comment": [""] * len(fields),
        }
    )


def _extra(field: Field, schema: TableSchema) -> str:
    if field.name == schema.time_field:
        return "time field"
    return "text" if field.is_text else "" if field.kind is Kind.UNDECLARED else field.kind.value
