"""Failures as HTTP replies."""

import logging
from typing import Any

import orjson
from starlette.responses import Response

from opsql.engine.access import AccessError
from opsql.errors import Error, InternalError, OperationalError, ProgrammingError
from opsql.interfaces.wire import encode_error

_log = logging.getLogger(__name__)


class UnknownCallerError(OperationalError):
    pass


class NotFoundError(ProgrammingError):
    pass


class TooLargeError(ProgrammingError):
    pass


class BusyError(OperationalError):
    """Nothing was done, and the same request may be sent again."""

    def __init__(self, reason: str, retry_seconds: int = 1) -> None:
        super().__init__(reason)
        self.retry_seconds = retry_seconds


# Shippers retry a 503, and drop their batch on a 500.
_STATUSES = {
    UnknownCallerError: 401,
    AccessError: 403,
    NotFoundError: 404,
    TooLargeError: 413,
    BusyError: 429,
    OperationalError: 503,
    InternalError: 503,
}


def expected(error: BaseException) -> Error:
    """A bug is logged for the operator, and the caller learns only that there was one."""
    if isinstance(error, Error):
        return error
    _log.error("a request failed", exc_info=error)
    return InternalError(f"opsql failed with a {type(error).__name__}; the server's log has more")


def status_of(error: Error) -> int:
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 400)


def headers_of(error: Error) -> dict[str, str]:
    if isinstance(error, UnknownCallerError):
        return {"WWW-Authenticate": 'Bearer realm="opsql"'}
    return {"Retry-After": str(error.retry_seconds)} if isinstance(error, BusyError) else {}


def as_json(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(orjson.dumps(value), status, headers, "application/json")


def refusal(error: Error) -> Response:
    status = status_of(error)
    return as_json({"error": encode_error(error), "status": status}, status, headers_of(error))
