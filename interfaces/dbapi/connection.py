"""A connection to an engine: that of a home, in this process, or a server's."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakSet

from opsql.engine.language import Language
from opsql.engine.session import Session
from opsql.errors import InterfaceError, NotSupportedError
from opsql.interfaces.dbapi.cursor import Cursor

if TYPE_CHECKING:
    from opsql.engine.engine import Engine, Rows
    from opsql.interfaces.dbapi.remote import RemoteEngine


def connect(
    home: str | PathLike[str] | None = None,
    *,
    token: str | None = None,
    ca_file: str | None = None,
    zone: str = "UTC",
    timeout: float | None = None,
    engine: str | None = None,
) -> Connection:
    """Open a home folder, or a server by its URL. `timeout` is each statement's, in seconds."""
    if timeout is not None and not timeout > 0:
        raise InterfaceError("timeout must be a positive number of seconds")
    session = Session(zone, engine=engine)
    if isinstance(home, str) and "://" in home:
        from opsql.interfaces.dbapi.remote import RemoteEngine

        return Connection(RemoteEngine(home, token, ca_file), session, timeout)
    from opsql.engine.engine import Engine

    return Connection(Engine(None if home is None else Path(home)), session, timeout)


class Connection:
    def __init__(
        self, engine: Engine | RemoteEngine, session: Session, timeout_seconds: float | None
    ) -> None:
        self.session = session
        self.timeout_seconds = timeout_seconds
        self._engine: Engine | RemoteEngine | None = engine
        self._cursors: WeakSet[Cursor] = WeakSet()

    @property
    def engine(self) -> Engine | RemoteEngine:
        self._require_open()
        assert self._engine is not None
        return self._engine

    def _require_open(self) -> None:
        if self._engine is None:
            raise InterfaceError("the connection is closed")

    def cursor(self) -> Cursor:
        self._require_open()
        cursor = Cursor(self)
        self._cursors.add(cursor)
        return cursor

    def execute(
        self, operation: str, parameters: Sequence[Any] = (), *, language: Language | None = None
    ) -> Cursor:
        """Run a statement on a new cursor."""
        return self.cursor().execute(operation, parameters, language=language)

    def append(self, table: str, rows: Rows, schema: Mapping[str, str] | None = None) -> int:
        """Store dicts or Arrow data, and count the rows. They are durable and visible on return."""
        return self.engine.append(table, rows, schema, self.session.zone)

    def commit(self) -> None:
        """Each statement commits itself."""
        self._require_open()

    def rollback(self) -> None:
        raise NotSupportedError("each statement commits itself, so there is nothing to roll back")

    def close(self) -> None:
        engine, self._engine = self._engine, None
        if engine is not None:
            for cursor in list(self._cursors):
                cursor.close()
            engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
