"""Statements other than queries, by their first word, with the role that each needs."""

from collections.abc import Callable

from opsql.engine.access import Role
from opsql.engine.result import Result
from opsql.engine.statements import definitions, explaining, listings, rows, settings
from opsql.engine.statements.statement import Statement

STATEMENTS: dict[str, tuple[Role, Callable[[Statement], Result]]] = {
    "CREATE": (Role.WRITE, definitions.create),
    "DELETE": (Role.ADMIN, rows.delete),
    "DESC": (Role.READ, listings.describe),
    "DESCRIBE": (Role.READ, listings.describe),
    "DROP": (Role.ADMIN, definitions.drop),
    "EXPLAIN": (Role.READ, explaining.explain),
    "INSERT": (Role.WRITE, rows.insert),
    "SET": (Role.READ, settings.set_option),
    "SHOW": (Role.READ, listings.show),
    "USE": (Role.READ, settings.use),
}
