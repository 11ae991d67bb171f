"""What the server and the remote driver say to each other, apart from rows."""

from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from math import isfinite
from typing import Any
from uuid import UUID

from opsql import errors

ARROW = "application/vnd.apache.arrow.stream"
OUTCOME_HEADER = "Opsql-Outcome"
"""JSON with a statement's `id`, `warnings`, `rows_changed` and new `session`."""
ERROR_KEY = b"opsql:error"
"""In the metadata of a last, empty batch, if a query fails after its first rows."""
SESSION_KEYS = ("zone", "catalog", "schema", "pushdown", "missing_fields_are_null", "engine")

_MICROSECOND = timedelta(microseconds=1)
# A datetime is also a date, so it comes first.
_TYPES: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "timestamp": (datetime, lambda value: value.isoformat(), datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "microseconds": (timedelta, lambda v: str(v // _MICROSECOND), lambda t: int(t) * _MICROSECOND),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
    "varbinary": (bytes, lambda value: b64encode(value).decode(), b64decode),
    "double": (float, repr, float),
}
_ERRORS = (
    errors.ProgrammingError,
    errors.DataError,
    errors.NotSupportedError,
    errors.IntegrityError,
    errors.OperationalError,
    errors.InterfaceError,
    errors.InternalError,
)


def encode_parameter(value: Any) -> Any:
    """As JSON. A value of a type that JSON lacks is `{type: text}`."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float) and isfinite(value):
        return value
    if isinstance(value, list | tuple):
        return list(map(encode_parameter, value))
    for name, (kind, spell, _) in _TYPES.items():
        if isinstance(value, kind):
            return {name: spell(value)}
    raise errors.ProgrammingError(f"a {type(value).__name__} like this cannot be a parameter")


def decode_parameter(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(decode_parameter, value))
    if not isinstance(value, dict):
        return value
    try:
        ((name, text),) = value.items()
        return _TYPES[name][2](text)
    except KeyError, ValueError, TypeError, ArithmeticError:
        example = '{"timestamp": "2024-03-01T12:00:00Z"}'
        raise errors.ProgrammingError(f"a typed parameter looks like {example}") from None


def encode_error(error: errors.Error) -> dict[str, Any]:
    kind = next((kind for kind in _ERRORS if isinstance(error, kind)), errors.DatabaseError)
    described: dict[str, Any] = {"type": kind.__name__, "message": str(error), "reason": str(error)}
    if isinstance(error, errors.TextError):
        described |= {"reason": error.reason, "line": error.line, "column": error.column}
    return described


def decode_error(described: Mapping[str, Any]) -> errors.Error:
    kind = next((k for k in _ERRORS if k.__name__ == described["type"]), errors.DatabaseError)
    return kind(described["message"])
