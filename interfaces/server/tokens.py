"""Tokens. Only their hashes are kept, and every request looks afresh, so revoking is immediate."""

import re
import secrets
from dataclasses import asdict, dataclass
from hashlib import sha256
from pathlib import Path

import orjson

from opsql.engine.access import Access, Role
from opsql.engine.sections import name_parts
from opsql.errors import ProgrammingError, unknown_name
from opsql.storage.metadata import ABSENT, Metadata, SqliteMetadata
from opsql.storage.settings import Cluster

TOKENS_FILE = "tokens.sqlite"

_PREFIX = "token/"
_NAME = re.compile(r"[A-Za-z0-9][\w-]{0,63}", re.ASCII)


@dataclass(frozen=True)
class Caller:
    name: str
    role: str
    tables: list[str] | None = None
    max_queries: int | None = None
    """At once."""
    ingest_bytes_per_second: int | None = None

    def access(self, *, may_create: bool) -> Access:
        tables = None if self.tables is None else tuple(map(name_parts, self.tables))
        return Access(self.name, Role[self.role.upper()], tables, may_create)


ANYONE = Caller("anonymous", "admin")


class Tokens:
    def __init__(self, records: Metadata) -> None:
        self._records = records

    @staticmethod
    def of_home(home: Path, cluster: Cluster | None = None) -> Tokens:
        """A cluster's servers all know the same ones."""
        if cluster:
            from opsql.storage.cluster.etcd import EtcdMetadata

            return Tokens(EtcdMetadata(cluster))
        home.mkdir(0o700, parents=True, exist_ok=True)
        return Tokens(SqliteMetadata(home / TOKENS_FILE, may_create=True))

    def copy_to(self, other: Tokens) -> None:
        records = other._records
        for key, (_, value) in self._records.scan(_PREFIX).items():
            is_new = records.swap({key: ABSENT}, {key: value, "made": b""})
            if not is_new and records.scan(key)[key].value != value:
                name = key.removeprefix(_PREFIX)
                raise ProgrammingError(f"there is another token named '{name}'; revoke that one")

    @property
    def were_ever_made(self) -> bool:
        return self._records.version("made") != ABSENT

    def create(self, caller: Caller) -> str:
        if not _NAME.fullmatch(caller.name):
            raise ProgrammingError("a token's name is up to 64 letters, digits, '-' and '_'")
        if caller.tables is not None and caller.role == "admin":
            raise ProgrammingError("an admin may use every table; choose the role read or write")
        for table in caller.tables or ():
            if not 0 < len(name_parts(table)) <= 3:
                raise ProgrammingError(f"'{table}' is not a table's name; quote one that has dots")
        token, key = f"{caller.name}.{secrets.token_urlsafe(32)}", _PREFIX + caller.name
        record = orjson.dumps({"sha256": _hashed(token), "caller": asdict(caller)})
        if not self._records.swap({key: ABSENT}, {key: record, "made": b""}):
            raise ProgrammingError(f"there is already a token named '{caller.name}'")
        return token

    def revoke(self, name: str) -> None:
        if self._records.version(_PREFIX + name) == ABSENT:
            raise ProgrammingError(unknown_name("token", name, (c.name for c in self.callers())))
        self._records.swap({}, {_PREFIX + name: None})

    def callers(self) -> list[Caller]:
        records = self._records.scan(_PREFIX).values()
        return [Caller(**orjson.loads(record.value)["caller"]) for record in records]

    def find(self, token: str) -> Caller | None:
        name = token.partition(".")[0]
        if not (_NAME.fullmatch(name) and (record := self._records.get(_PREFIX + name))):
            return None
        kept = orjson.loads(record.value)
        fits = secrets.compare_digest(kept["sha256"], _hashed(token))
        return Caller(**kept["caller"]) if fits else None

    def close(self) -> None:
        self._records.close()


def _hashed(token: str) -> str:
    """A token is 256 random bits, so a slow hash would add nothing."""
    return sha256(token.encode(errors="replace")).hexdigest()
