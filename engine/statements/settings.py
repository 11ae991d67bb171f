"""USE and SET, which give the session for the statements that follow."""

from dataclasses import replace

from opsql.engine.result import Result
from opsql.engine.statements.statement import Statement

SWITCHES = ("pushdown", "missing_fields_are_null")


def use(statement: Statement) -> Result:
    parts, scope = statement.name(), statement.scope
    statement.finish()
    catalog, schema = scope.directory.existing_place(parts, scope.session)
    return Result(session=replace(scope.session, catalog=catalog, schema=schema))


def set_option(statement: Statement) -> Result:
    session = statement.scope.session
    if statement.choose("TIME", "SESSION") == "TIME":
        statement.choose("ZONE")
        session = replace(session, zone=statement.string())
    elif statement.accept("ENGINE", "="):
        session = replace(session, engine=statement.string())
    else:
        switch = statement.choose(*map(str.upper, SWITCHES)).lower()
        statement.choose("=")
        is_on = statement.choose("TRUE", "FALSE") == "TRUE"
        session = replace(session, **{switch: is_on})  # type: ignore[arg-type]
    statement.finish()
    return Result(session=session)
