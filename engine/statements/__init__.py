"""The statements that are not queries, by their first word."""

from collections.abc import Callable

from opsql.engine.result import Result
from opsql.engine.statements import definitions, explaining, listings, rows, settings
from opsql.engine.statements.statement import Statement

STATEMENTS: dict[str, Callable[[Statement], Result]] = {
    "CREATE": definitions.create,
    "DELETE": rows.delete,
    "DESC": listings.describe,
    "DESCRIBE": listings.describe,
    "DROP": definitions.drop,
    "EXPLAIN": explaining.explain,
    "INSERT": rows.insert,
    "SET": settings.set_option,
    "SHOW": listings.show,
    "USE": settings.use,
}
