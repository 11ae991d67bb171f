"""Bookies on other machines, asked side by side over Arrow Flight."""

import re
import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import pyarrow as pa
from pyarrow import flight

from opsql.errors import OperationalError
from opsql.storage.cluster.roster import Roster, name_of
from opsql.storage.cluster.wire import RemoteBookie
from opsql.storage.disk import Clock
from opsql.storage.ledgers.bookie import FAILURES
from opsql.storage.ledgers.bookies import Enough, Lanes, Replies
from opsql.storage.metadata import Metadata
from opsql.storage.settings import Cluster

_CALL_SECONDS = 3
_BULK_SECONDS = 20
_SLOWEST_BYTES_A_SECOND = 20 * 10**6
_CALLS_AT_ONCE = 8
# A node may fall this many calls behind the quorum before the writer waits for it.
_MOST_CALLS_BEHIND = 16
_CHANNEL_OPTIONS = [
    ("grpc.enable_http_proxy", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
]


class _FlightBookie(RemoteBookie):
    def __init__(self, node: str, cluster: Cluster, roster: Roster) -> None:
        super().__init__(node, cluster.secret)
        self.callers = ThreadPoolExecutor(_CALLS_AT_ONCE, "opsql-bookie")
        self._cluster = cluster
        self._roster = roster
        self._address = ""
        self._client: Any = None

    def _exchange(self, action: str, request: bytes) -> Any:
        seconds = _BULK_SECONDS if action in ("read", "check") else _CALL_SECONDS
        options = flight.FlightCallOptions(seconds + len(request) / _SLOWEST_BYTES_A_SECOND)
        try:
            (result,) = self._connected().do_action((action, request), options)
        except (pa.ArrowException, OSError) as error:
            cause = re.split(r"\. (?:gRPC client debug|Detail:)", str(error))[0]
            cause = re.sub(r"^.*(?:with message|last error): (?:UNKNOWN: \S+ )?", "", cause)
            where = f"bookie {name_of(self._node)} at {self._address}"
            raise OperationalError(f"no answer from {where}: {cause}") from None
        return result.body

    def _connected(self) -> Any:
        """A node that is silent may have moved."""
        if self._client is None or self.is_suspect:
            member = self._roster.member(name_of(self._node))
            if member is None or member.id != self._node:
                raise OperationalError(f"bookie {name_of(self._node)} has left the cluster")
            if self._client is None or member.address != self._address:
                ca_file = self._cluster.ca_file
                self._address = member.address
                self._client = flight.connect(
                    member.address,
                    tls_root_certs=Path(ca_file).read_bytes() if ca_file else None,
                    generic_options=_CHANNEL_OPTIONS,
                )
        return self._client


class _Lane:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "opsql-lane")
        self._latest: deque[Future[Any]] = deque()

    def submit[Answer](self, call: Callable[[str], Answer], node: str) -> Future[Answer]:
        if (
            len(self._latest) >= _MOST_CALLS_BEHIND
            and not (oldest := self._latest.popleft()).done()
        ):
            wait([oldest])
        self._latest.append(self._thread.submit(call, node))
        return self._latest[-1]


class Network(Roster):
    def __init__(self, metadata: Metadata, clock: Clock, cluster: Cluster) -> None:
        super().__init__(metadata, clock, cluster.quorums, self._remote)
        self._cluster = cluster
        self._remotes: dict[str, _FlightBookie] = {}
        self._mutex = threading.Lock()

    def _remote(self, node: str) -> _FlightBookie:
        with self._mutex:
            if node not in self._remotes:
                self._remotes[node] = _FlightBookie(node, self._cluster, self)
            return self._remotes[node]

    def is_suspect(self, node: str) -> bool:
        return self._remote(node).is_suspect

    def ask[Answer](
        self,
        nodes: Iterable[str],
        call: Callable[[str], Answer],
        enough: Enough[Answer],
        lanes: Lanes | None = None,
    ) -> Replies[Answer]:
        calls: dict[Future[Answer], str] = {}
        ended: SimpleQueue[Future[Answer]] = SimpleQueue()
        for node in nodes:
            if lanes is not None and node not in lanes:
                lanes[node] = _Lane()
            caller = self._remote(node).callers if lanes is None else lanes[node]
            calls[future := caller.submit(call, node)] = node
            future.add_done_callback(ended.put)
        replies: Replies[Answer] = Replies({}, [])
        for _ in calls:
            future = ended.get()
            try:
                replies.answers[calls[future]] = future.result()
            except FAILURES as error:
                replies.failures.append(error)
            if enough(replies.answers):
                break
        if lanes is None:
            for future in calls:
                future.cancel()
        return replies

    def close(self) -> None:
        for remote in list(self._remotes.values()):
            remote.callers.shutdown(wait=False, cancel_futures=True)
