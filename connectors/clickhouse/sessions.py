"""Runs a statement on a ClickHouse server, or on the embedded engine, and streams its answer."""

import io
import logging
import re
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, Protocol

import pyarrow as pa

from opsql.connectors.clickhouse.types import quote
from opsql.connectors.settings import CONNECT_SECONDS, Settings
from opsql.errors import SourceError

if TYPE_CHECKING:
    from clickhouse_connect.driver import Client

EMBEDDED_SCHEME = "chdb://"

# A profile that sets one of these otherwise gives a different answer, and no error.
_HARMLESS_VALUES = {
    "limit": "0",
    "offset": "0",
    "aggregate_functions_null_for_empty": "0",
    "empty_result_for_aggregation_by_empty_set": "0",
    "skip_unavailable_shards": "0",
}
# Each mode says whether reaching one of these limits is an error or a shorter answer.
_OVERFLOW_MODES = {
    "read_overflow_mode": ("max_rows_to_read", "max_bytes_to_read"),
    "read_overflow_mode_leaf": ("max_rows_to_read_leaf", "max_bytes_to_read_leaf"),
    "group_by_overflow_mode": ("max_rows_to_group_by",),
    "sort_overflow_mode": ("max_rows_to_sort", "max_bytes_to_sort"),
    "result_overflow_mode": ("max_result_rows", "max_result_bytes"),
    "timeout_overflow_mode": ("max_execution_time",),
    "timeout_overflow_mode_leaf": ("max_execution_time_leaf",),
    "set_overflow_mode": ("max_rows_in_set", "max_bytes_in_set"),
    "join_overflow_mode": ("max_rows_in_join", "max_bytes_in_join"),
    "distinct_overflow_mode": ("max_rows_in_distinct", "max_bytes_in_distinct"),
    "transfer_overflow_mode": ("max_rows_to_transfer", "max_bytes_to_transfer"),
}
_SERVER_MESSAGE = re.compile(r"Code: (\d+)\. DB::\w*Exception: (.*?\([A-Z_0-9]+\)|.*)", re.DOTALL)
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
_PIECE_BYTES = 1 << 20
_TAIL_BYTES = 1 << 15

# Its warnings would repeat, on standard error, what the exception says.
logging.getLogger("clickhouse_connect").addHandler(logging.NullHandler())


class RefusalError(SourceError):
    """The server answered, with an error."""

    code: int


def _refusal(settings: Settings, found: re.Match[str]) -> RefusalError:
    refusal = RefusalError(settings.catalog, settings.safe(found[2]))
    refusal.code = int(found[1])
    return refusal


class Session(Protocol):
    def stream(self, sql: str, query_id: str) -> Generator[pa.RecordBatch]: ...

    def text(self, sql: str) -> bytes:
        """A short answer, in the server's default format."""

    def insert(self, statement: bytes) -> None:
        """Run an INSERT that is followed by its rows."""

    def cancel(self, query_id: str) -> None:
        """Stop a statement, from any thread, as far as the server allows."""

    def close(self) -> None: ...


class HttpSession:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._address = settings.address()
        self._lock = Lock()
        self._client: Client | None = None
        self._overrides: dict[str, str] = {}

    def stream(self, sql: str, query_id: str) -> Generator[pa.RecordBatch]:
        from clickhouse_connect.driver.exceptions import ClickHouseError
        from urllib3.exceptions import HTTPError

        body, finished = None, False
        try:
            client = self._connect()
            options = self._overrides | {"query_id": query_id}
            reply: Any = client.raw_stream(sql, settings=options, fmt="ArrowStream")
            with closing(reply):
                body = _Body(reply)
                try:
                    yield from pa.ipc.open_stream(body)
                finally:
                    finished = body.tail.endswith(_END_OF_STREAM)
                # Reading to the end also lets the connection be used again.
                if body.read(_TAIL_BYTES) or not finished:
                    raise self._failure(EOFError("the answer was cut short"), body)
        except (ClickHouseError, HTTPError, OSError, pa.ArrowException) as error:
            raise self._failure(error, body) from None
        except GeneratorExit, KeyboardInterrupt:
            if not finished:
                self.cancel(query_id)
            raise

    def text(self, sql: str) -> bytes:
        with self._client_at_work() as client:
            return client.raw_query(sql)

    def insert(self, statement: bytes) -> None:
        with self._client_at_work() as client:
            client.raw_insert("", insert_block=statement)

    @contextmanager
    def _client_at_work(self) -> Iterator[Client]:
        from clickhouse_connect.driver.exceptions import ClickHouseError

        try:
            yield self._connect()
        except ClickHouseError as error:
            raise self._failure(error, None) from None

    def cancel(self, query_id: str) -> None:
        from clickhouse_connect.driver.exceptions import ClickHouseError

        if self._client is not None:
            with suppress(ClickHouseError):
                self._client.raw_query(f"KILL QUERY WHERE query_id = {quote(query_id)} ASYNC")

    def close(self) -> None:
        if self._client is not None:
            self._client.close()

    def _connect(self) -> Client:
        from clickhouse_connect import get_client

        address, settings = self._address, self._settings
        with self._lock:
            if self._client is None:
                client = get_client(
                    interface=address.scheme,
                    host=address.host,
                    port=address.port,
                    proxy_path=address.path,
                    username=address.user or "default",
                    password=address.password or "",
                    ca_cert=settings.get("ca_file"),
                    client_cert=settings.get("client_cert_file"),
                    client_cert_key=settings.get("client_key_file"),
                    tls_mode="strict" if address.password else None,
                    connect_timeout=CONNECT_SECONDS,
                    send_receive_timeout=settings.timeout_seconds,
                    # Arrow batches arrive compressed already.
                    compress=False,
                    autogenerate_session_id=False,
                    client_name="opsql",
                )
                self._overrides = self._choose_overrides(client.server_settings)
                self._client = client
            return self._client

    def _choose_overrides(self, profile: Mapping[str, Any]) -> dict[str, str]:
        def is_set(name: str) -> bool:
            return name in profile and profile[name].value != "0"

        modes = {
            mode: "throw" for mode, limits in _OVERFLOW_MODES.items() if any(map(is_set, limits))
        }
        overrides = {}
        for name, harmless in (_HARMLESS_VALUES | modes).items():
            if name in profile and profile[name].value != harmless:
                if profile[name].readonly:
                    raise self._settings.failure(
                        f"this user's profile fixes {name} at {profile[name].value},"
                        f" which can cut an answer short unnoticed; it must be {harmless}"
                    )
                overrides[name] = harmless
        return overrides

    def _failure(self, error: Exception, body: _Body | None) -> SourceError:
        """After its 200, a server can only append its message to the rows and hang up."""
        said = body.tail.decode(errors="replace") if body else str(error)
        if found := _SERVER_MESSAGE.search(said, max(said.rfind("__exception__\r\n", 0, -20), 0)):
            return _refusal(self._settings, found)
        return self._settings.unreachable(self._address, (body and body.failure) or error)


class _Body(io.RawIOBase):
    """A reply that remembers how it ended. A broken connection reads as its end."""

    def __init__(self, reply: Any) -> None:
        self.tail = b""
        self.failure: Exception | None = None
        self._pending = memoryview(b"")
        self._pieces = reply.stream(_PIECE_BYTES)

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        # In pieces, because a message taken for Arrow claims a size of gigabytes.
        parts = []
        while size and (self._pending or self._refill()):
            part, self._pending = self._pending[:size], self._pending[size:]
            parts.append(part)
            size -= len(part)
        return b"".join(parts)

    def _refill(self) -> bool:
        from urllib3.exceptions import HTTPError

        try:
            piece = next(self._pieces, b"")
        except HTTPError as error:
            self.failure, piece = error, b""
        self.tail = (self.tail + piece[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        self._pending = memoryview(piece)
        return bool(piece)


class EmbeddedSession:
    """chdb is driven directly, because clickhouse-connect holds its whole answer in memory."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._folder = Path(settings.get("url").removeprefix(EMBEDDED_SCHEME)).resolve()
        self._lock = Lock()
        self._engine: Any = None
        self._connections: dict[str, Any] = {}

    def stream(self, sql: str, query_id: str) -> Generator[pa.RecordBatch]:
        with self._connection() as connection:
            self._connections[query_id] = connection
            try:
                with closing(connection.send_query(sql, "ArrowStream")) as blocks:
                    for block in blocks:
                        yield from pa.ipc.open_stream(block.bytes())
            finally:
                with self._lock:
                    del self._connections[query_id]

    def text(self, sql: str) -> bytes:
        with self._connection() as connection:
            return bytes(connection.query(sql).bytes())

    def insert(self, statement: bytes) -> None:
        with self._connection() as connection:
            connection.query(statement.decode())

    @contextmanager
    def _connection(self) -> Iterator[Any]:
        try:
            import chdb
        except ImportError:
            raise self._settings.mistake("embedded ClickHouse needs opsql[chdb]") from None
        if not self._folder.is_dir():
            raise self._settings.failure(f"there is no folder {self._folder}")
        try:
            with self._lock:
                # The engine lives as long as one connection does.
                self._engine = self._engine or chdb.connect(str(self._folder))
            with closing(chdb.connect(str(self._folder))) as connection:
                yield connection
        except (chdb.ChdbError, RuntimeError) as error:
            if found := _SERVER_MESSAGE.search(str(error)):
                raise _refusal(self._settings, found) from None
            raise self._settings.failure(str(error)) from None

    def cancel(self, query_id: str) -> None:
        with self._lock:
            if query_id in self._connections:
                self._connections[query_id].interrupt()

    def close(self) -> None:
        if self._engine is not None:
            self._engine.close()
            self._engine = None
