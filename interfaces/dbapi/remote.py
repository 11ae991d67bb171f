"""An engine on a server, with the methods that a connection needs of one."""

import json
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any
from urllib.parse import quote, urlencode
from uuid import uuid4

import orjson
import pyarrow as pa
import urllib3

from opsql.engine.appending import batches_of
from opsql.engine.execution.control import POLL_SECONDS, Control
from opsql.engine.language import Language
from opsql.engine.result import Result
from opsql.engine.session import Session
from opsql.errors import InterfaceError, OperationalError
from opsql.interfaces import wire
from opsql.types import plain

_CONNECT_SECONDS = 10
_APPEND_BYTES = 2**23
# Only what the server has surely not begun is sent again.
_RETRIES = urllib3.Retry(
    total=None,
    connect=0,
    read=False,
    other=0,
    redirect=False,
    status=5,
    status_forcelist=[429],
    allowed_methods=None,
    raise_on_status=False,
)


class RemoteControl(Control):
    def __init__(self, engine: RemoteEngine, timeout_seconds: float | None) -> None:
        super().__init__()
        self.id, self.timeout_seconds = uuid4().hex, timeout_seconds
        self.answered = threading.Event()
        self._engine = engine

    def cancel(self) -> None:
        super().cancel()
        if self.failure and not self.answered.is_set():
            threading.Thread(target=self._tell_server, daemon=True).start()

    def _tell_server(self) -> None:
        """The statement itself may not have reached it yet."""
        with suppress(OperationalError):
            while not self.answered.is_set() and not self._engine.cancel(self.id):
                self.answered.wait(POLL_SECONDS)


class RemoteEngine:
    def __init__(self, url: str, token: str | None, ca_file: str | None) -> None:
        try:
            place = urllib3.util.parse_url(url)
        except ValueError:
            place = urllib3.util.Url()
        if place.scheme not in ("http", "https") or not place.host or place.auth:
            raise InterfaceError("a server's URL looks like https://host:8320, without a token")
        if token and not (token.isascii() and token.strip().isprintable()):
            raise InterfaceError("this is not a token")
        self._url = place._replace(query=None, fragment=None).url.rstrip("/")
        self._headers = {"Authorization": f"Bearer {token.strip()}"} if token else {}
        timeout = urllib3.Timeout(connect=_CONNECT_SECONDS, read=None)
        self._http = urllib3.PoolManager(maxsize=32, ca_certs=ca_file, timeout=timeout)

    def new_control(self, timeout_seconds: float | None = None) -> RemoteControl:
        return RemoteControl(self, timeout_seconds)

    def execute(
        self,
        text: str,
        parameters: Sequence[Any],
        session: Session,
        *,
        language: Language | None = None,
        control: Control,
    ) -> Result:
        assert isinstance(control, RemoteControl)
        control.resources.callback(control.answered.set)
        asked = {key: getattr(session, key) for key in wire.SESSION_KEYS}
        asked |= {"text": text, "language": language, "format": "arrow", "id": control.id}
        asked |= {"parameters": wire.encode_parameter([*parameters])}
        body = json.dumps(asked | {"timeout": control.timeout_seconds}).encode()
        try:
            reply = self._post("/api/v1/query", body, "application/json")
            control.resources.callback(_release, reply)
            outcome = orjson.loads(reply.headers[wire.OUTCOME_HEADER])
            with self._failures():
                # A small answer has come whole, and is quicker to read so.
                reader = pa.ipc.open_stream(reply if reply.length_remaining is None else reply.data)
            return Result(
                reader.schema,
                self._batches(reader, reply),
                control,
                rows_changed=outcome["rows_changed"],
                warnings=tuple(outcome["warnings"]),
                session=outcome["session"] and replace(session, **outcome["session"]),
            )
        except BaseException:
            control.close()
            raise

    def _batches(self, reader: Any, reply: urllib3.BaseHTTPResponse) -> Iterator[pa.RecordBatch]:
        with self._failures():
            for batch, note in reader.iter_batches_with_custom_metadata():
                if note and wire.ERROR_KEY in note:
                    raise wire.decode_error(orjson.loads(note[wire.ERROR_KEY]))
                yield batch
            # This fails unless the answer came to its proper end.
            reply.read()

    def append(self, table: str, rows: Any, schema: Mapping[str, str] | None, zone: str) -> int:
        options = urlencode({"zone": zone, "schema": orjson.dumps(dict(schema or {}))})
        count, path = 0, f"/api/v1/ingest/{quote(table, safe='').replace('.', '%2E')}?{options}"
        for batch in batches_of(rows, _APPEND_BYTES):
            columns, sink = list(map(plain, batch.columns)), pa.BufferOutputStream()
            if columns:
                fields = (f.with_type(c.type) for f, c in zip(batch.schema, columns, strict=True))
                batch = pa.RecordBatch.from_arrays(columns, schema=pa.schema(fields))
            with pa.ipc.new_stream(sink, batch.schema) as writer:
                writer.write_batch(batch)
            self._post(path, sink.getvalue().to_pybytes(), wire.ARROW).drain_conn()
            count += len(batch)
        return count

    def cancel(self, query_id: str) -> bool:
        with self._failures():
            url = f"{self._url}/api/v1/queries/{query_id}"
            return self._http.request("DELETE", url, headers=self._headers).status != 404

    def close(self) -> None:
        self._http.clear()

    def _post(self, path: str, body: bytes, content_type: str) -> urllib3.BaseHTTPResponse:
        headers = {**self._headers, "Content-Type": content_type}
        with self._failures():
            reply = self._http.request(
                "POST",
                self._url + path,
                body,
                headers=headers,
                retries=_RETRIES,
                preload_content=False,
            )
            if reply.status == 200 and (
                content_type == wire.ARROW or wire.OUTCOME_HEADER in reply.headers
            ):
                return reply
            with suppress(ValueError, KeyError, TypeError):
                raise wire.decode_error(orjson.loads(reply.data)["error"])
        raise OperationalError(f"{self._url} answered {reply.status}, and not as opsql does")

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except (urllib3.exceptions.HTTPError, OSError, pa.ArrowException) as error:
            cause = getattr(error, "reason", None) or error
            raise OperationalError(
                f"no answer from {self._url}: {cause.__cause__ or cause}"
            ) from None


def _release(reply: urllib3.BaseHTTPResponse) -> None:
    """Cutting an unfinished answer off is what stops its query."""
    reply.close()
    reply.release_conn()
