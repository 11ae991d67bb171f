"""The settings of an outside catalog, and errors that never repeat its secrets."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import pyarrow as pa

from opsql.errors import ProgrammingError, SourceError, unknown_name
from opsql.schema import Field, find_time_field

CONNECT_SECONDS = 5

_COMMON = {
    "type": str,
    "url": str,
    "user": str,
    "password": str,
    "ca_file": str,
    "client_cert_file": str,
    "client_key_file": str,
    "timeout_seconds": int,
    "max_concurrent_requests": int,
    "max_rows": int,
    "time_fields": dict,
}
_KINDS = {
    str: "a string",
    bool: "true or false",
    int: "a whole number above 0",
    list: "an array of strings",
    dict: "a table of strings",
}
_SECRETS = ("password", "api_key", "token")
_LONGEST_CAUSE = 400


@dataclass(frozen=True)
class Address:
    """A URL, taken apart from the user and password that it may have held."""

    scheme: str
    host: str
    port: int
    path: str
    user: str | None
    password: str | None = field(repr=False)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}{self.path}"


class Settings:
    def __init__(self, catalog: str, values: Mapping[str, Any], **own: type) -> None:
        self.catalog = catalog
        self._values = values
        self._secrets = {values.get(key) for key in _SECRETS}
        kinds = _COMMON | own
        for key, value in values.items():
            if key not in kinds:
                raise self.mistake(unknown_name("setting", key, kinds))
            if not _is_valid(value, kinds[key]):
                raise self.mistake(f"'{key}' must be {_KINDS[kinds[key]]}")
            if key.endswith("_file") and not Path(value).is_file():
                raise self.mistake(f"'{key}' names {value}, which is not a file")
            if key in ("api_key", "token") and not re.fullmatch("[!-~]+", value):
                raise self.mistake(f"'{key}' must be ASCII, without spaces or line breaks")

    def get(self, key: str, default: Any = None) -> Any:
        return self._values.get(key, default)

    @property
    def timeout_seconds(self) -> int:
        return int(self.get("timeout_seconds", 300))

    @property
    def max_concurrent_requests(self) -> int:
        return int(self.get("max_concurrent_requests", 8))

    def check_rows(self, pulled: int) -> None:
        """For rows that a connector pulls on its own account, which the engine never sees."""
        if pulled > (most := self.get("max_rows", pulled)):
            raise too_many_rows(self.catalog, most)

    def address(self) -> Address:
        try:
            url = urlsplit(self.get("url", ""))
            port = url.port or {"http": 80, "https": 443}[url.scheme]
        except KeyError, ValueError:
            port = 0
        if not port or url.scheme not in ("http", "https") or not url.hostname:
            raise self.mistake("'url' must look like https://host:port")
        # An unescaped '/', '?' or '#' in a password would leave the rest of it in view.
        if "@" in url.path or url.query or url.fragment:
            raise self.mistake("'url' cannot hold '?', '#' or a late '@'; set 'password' apart")
        user = self.get("user", url.username and unquote(url.username))
        password = self.get("password", url.password and unquote(url.password))
        self._secrets.add(password)
        return Address(url.scheme, url.hostname, port, url.path.rstrip("/"), user, password)

    def time_field(self, table: str, fields: tuple[Field, ...]) -> str | None:
        candidates = [column.name for column in fields if pa.types.is_timestamp(column.type)]
        name: str | None = self.get("time_fields", {}).get(table)
        if name is not None and name not in candidates:
            raise self.mistake(f"{table} has an {unknown_name('time field', name, candidates)}")
        return name or find_time_field(fields)

    def mistake(self, reason: str) -> ProgrammingError:
        return ProgrammingError(f"catalog {self.catalog}: {reason}")

    def failure(self, cause: str) -> SourceError:
        return SourceError(self.catalog, self.safe(cause))

    def safe(self, cause: str) -> str:
        """What a server said, as one short line without secrets."""
        for secret in filter(None, self._secrets):
            cause = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", cause)
        cause = " ".join("".join(c if c.isprintable() else " " for c in cause).split())
        return cause if len(cause) <= _LONGEST_CAUSE else f"{cause[:_LONGEST_CAUSE]}..."

    def unreachable(self, address: object, error: BaseException) -> SourceError:
        """Clients wrap a socket's error many times over, and only the innermost says much."""
        while inner := error.__cause__ or error.__context__:
            error = inner
        cause = getattr(error, "verify_message", None)
        if cause:
            cause = f"its certificate is not trusted ({cause}); 'ca_file' names the authority"
        cause = cause or getattr(error, "strerror", None) or str(error)
        return self.failure(f"no answer from {address}: {cause}")


def _is_valid(value: Any, kind: type) -> bool:
    if type(value) is not kind:
        return False
    if isinstance(value, list | dict):
        members = value.values() if isinstance(value, dict) else value
        return all(isinstance(member, str) for member in members)
    return not (type(value) is int and value <= 0)


def too_many_rows(catalog: str, most: int) -> SourceError:
    remedy = "narrow it, or raise this catalog's max_rows"
    return SourceError(catalog, f"the query needs more than {most:,} rows; {remedy}")
