"""One search language and SQL over Elasticsearch, ClickHouse and a built-in log store."""

from importlib import import_module
from typing import Any

from opsql.errors import (
    DatabaseError,
    DataError,
    Error,
    IntegrityError,
    InterfaceError,
    InternalError,
    NotSupportedError,
    OperationalError,
    ProgrammingError,
    Warning,  # noqa: A004
)

__all__ = [
    "DataError",
    "DatabaseError",
    "Error",
    "IntegrityError",
    "InterfaceError",
    "InternalError",
    "NotSupportedError",
    "OperationalError",
    "ProgrammingError",
    "Warning",
]

apilevel = "2.0"
paramstyle = "qmark"
threadsafety = 2

# Loaded on first use, so that `opsql --help` does not pay for Arrow, DuckDB or polars.
_DRIVER_NAMES = """connect Connection Cursor STRING BINARY NUMBER DATETIME ROWID Binary
    Date Time Timestamp DateFromTicks TimeFromTicks TimestampFromTicks"""
_LAZY_NAMES = {
    **dict.fromkeys(_DRIVER_NAMES.split(), "opsql.interfaces.dbapi"),
    "Pipeline": "opsql.engine.pipeline",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_NAMES:
        raise AttributeError(f"module 'opsql' has no attribute {name!r}")
    return getattr(import_module(_LAZY_NAMES[name]), name)
