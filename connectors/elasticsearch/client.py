"""Requests to a cluster, through the `elasticsearch` package's transport.

The package's own client refuses OpenSearch, and every Elasticsearch of another major version.
"""

import socket
import threading
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, cast

import orjson
import urllib3
from elastic_transport import NodeConfig, TransportError, Urllib3HttpNode
from elastic_transport.client_utils import basic_auth_to_header, parse_cloud_id

from opsql.collector import collector_paused
from opsql.connectors.settings import CONNECT_SECONDS, Address, Settings
from opsql.errors import OperationalError, SourceError

Json = dict[str, Any]

_BUSY_STATUSES = (429, 502, 503, 504)
_PAUSES_SECONDS = (0.1, 0.4, 1.6)

_requests: ContextVar[Requests] = ContextVar("requests")


class RefusalError(SourceError):
    """The cluster answered, with an error."""

    status: int
    cause_type: str


class Client:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.address = address = _address(settings)
        headers = {"accept": "application/json", "content-type": "application/json"}
        if api_key := settings.get("api_key"):
            if address.user:
                raise settings.mistake("give either 'api_key' or 'user', not both")
            encoded = b64encode(api_key.encode()).decode() if ":" in api_key else api_key
            headers["authorization"] = f"ApiKey {encoded}"
        elif address.user:
            headers["authorization"] = basic_auth_to_header((address.user, address.password or ""))
        tls = {
            "ca_certs": settings.get("ca_file"),
            "client_cert": settings.get("client_cert_file"),
            "client_key": settings.get("client_key_file"),
        }
        self.node = Urllib3HttpNode(
            NodeConfig(
                address.scheme,
                address.host,
                address.port,
                address.path,
                headers=headers,
                connections_per_node=settings.max_concurrent_requests,
                **tls,
            )
        )
        pool = cast(Any, self.node.pool)
        pool.ConnectionCls = type("Connection", (_Tracked, pool.ConnectionCls), {})
        self.helpers = ThreadPoolExecutor(settings.max_concurrent_requests, "opsql-probe")

    def close(self) -> None:
        self.helpers.shutdown(wait=False, cancel_futures=True)
        self.node.close()


def _address(settings: Settings) -> Address:
    if (cloud_id := settings.get("cloud_id")) is None:
        return settings.address()
    if settings.get("url"):
        raise settings.mistake("give either 'url' or 'cloud_id', not both")
    with suppress(ValueError):
        if place := parse_cloud_id(cloud_id).es_address:
            return Address("https", *place, "", settings.get("user"), settings.get("password"))
    raise settings.mistake("'cloud_id' is not an Elastic Cloud ID")


class _Tracked:
    """A connection that another thread can cut while it waits for its reply."""

    sock: socket.socket

    def getresponse(self) -> Any:
        requests = _requests.get()
        with requests.lock:
            requests.waiting.add(self.sock)
            if requests.stopped.is_set():
                _cut(self.sock)
        waiting = self.sock
        try:
            return super().getresponse()  # type: ignore[misc]
        finally:
            with requests.lock:
                requests.waiting.discard(waiting)


def _cut(connection: socket.socket) -> None:
    with suppress(OSError):
        socket.socket.shutdown(connection, socket.SHUT_RDWR)


class Requests:
    """Requests that are stopped together. A cluster cancels a search whose caller hangs up."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.lock = threading.Lock()
        self.waiting: set[socket.socket] = set()
        self.stopped = threading.Event()

    def stop(self) -> None:
        with self.lock:
            self.stopped.set()
            for connection in self.waiting:
                _cut(connection)

    def send(
        self, method: str, path: str, body: Json | bytes | None = None, *, again: bool = True
    ) -> bytes:
        """`again` allows a retry when the cluster is busy."""
        pauses = iter(_PAUSES_SECONDS if again else ())
        while True:
            status, reply = self._exchange(method, path, body)
            if status == 200:
                return reply
            if status not in _BUSY_STATUSES or (pause := next(pauses, None)) is None:
                raise self._refusal(status, reply)
            self.stopped.wait(pause)

    def parse(self, reply: bytes) -> Json:
        with suppress(orjson.JSONDecodeError), collector_paused():
            if isinstance(parsed := orjson.loads(reply), dict):
                return parsed
        raise self.client.settings.failure(f"{self.client.address} did not answer in JSON")

    def check(self, reply: Json) -> Json:
        """A search that missed some shards still has the status 200."""
        shards, clusters = reply.get("_shards"), reply.get("_clusters", {})
        if shards is None:
            reason = "it does not say which shards answered"
        elif reply.get("timed_out"):
            reason = "the search timed out"
        elif shards["failed"] or shards["successful"] < shards["total"]:
            reason = f"{shards['successful']} of {shards['total']} shards answered"
            reason += "".join(f": {_describe(f['reason'])}" for f in shards.get("failures", ())[:1])
        elif clusters.get("successful", 0) < clusters.get("total", 0):
            reason = "a remote cluster was skipped"
        else:
            return reply
        raise self.client.settings.failure(f"the answer is incomplete: {reason}")

    def _exchange(self, method: str, path: str, body: Json | bytes | None) -> tuple[int, bytes]:
        settings = self.client.settings
        timeout = urllib3.Timeout(connect=CONNECT_SECONDS, read=settings.timeout_seconds)
        _requests.set(self)
        try:
            if not self.stopped.is_set():
                meta, reply = self.client.node.perform_request(
                    method,
                    path,
                    orjson.dumps(body) if isinstance(body, dict) else body,
                    request_timeout=cast(float, timeout),
                )
                return meta.status, reply
        except TransportError as error:
            if not self.stopped.is_set():
                raise settings.unreachable(self.client.address, error) from None
        raise OperationalError("the query was cancelled")

    def _refusal(self, status: int, reply: bytes) -> RefusalError:
        try:
            error = orjson.loads(reply)["error"]
        except orjson.JSONDecodeError, KeyError, TypeError:
            error = reply[:200].decode(errors="replace")
        opening = "sign-in failed" if status == 401 else f"HTTP {status}"
        settings = self.client.settings
        refusal = RefusalError(settings.catalog, settings.safe(f"{opening}: {_describe(error)}"))
        refusal.status, refusal.cause_type = status, _innermost(error).get("type", "")
        return refusal


def _innermost(error: Any) -> Json:
    if not isinstance(error, dict):
        return {"reason": error}
    inner = error.get("caused_by") or next(iter(error.get("root_cause", ())), None)
    return _innermost(inner) if inner and inner.get("reason") else error


def _describe(error: Any) -> str:
    cause = _innermost(error)
    return f"{cause.get('reason')}" + (f" ({cause['type']})" if "type" in cause else "")
