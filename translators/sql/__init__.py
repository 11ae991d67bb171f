"""SQL in Trino's dialect, with Trino's meaning, for DuckDB to run.

`parse` reads text, and `bind` turns the tree into a typed `plan.Query`. A planner replaces each
`Scan` with a `Stream`, building any new expressions with `call`, `aggregate` and `cast`. Then
`to_duckdb` writes the SQL, and `conform` and `explain_failure` read what DuckDB gives back.
"""

from opsql.translators.sql.bind_query import bind
from opsql.translators.sql.calls import Builder
from opsql.translators.sql.context import BindContext
from opsql.translators.sql.literals import sql_type
from opsql.translators.sql.parse import parse
from opsql.translators.sql.prune import prune
from opsql.translators.sql.results import conform, explain_failure
from opsql.translators.sql.to_duckdb import DUCKDB_SETTINGS, to_duckdb

__all__ = [
    "DUCKDB_SETTINGS",
    "BindContext",
    "aggregate",
    "bind",
    "call",
    "cast",
    "conform",
    "explain_failure",
    "parse",
    "prune",
    "sql_type",
    "to_duckdb",
]

_BUILDER = Builder()
aggregate = _BUILDER.aggregate
call = _BUILDER.call
cast = _BUILDER.cast
