"""Listens for syslog messages, on a thread of its own so that datagrams are not left waiting."""

import logging
import selectors
import socket
import threading
import time
from collections import deque
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from opsql.connectors.streaming import POLL_SECONDS, Messages
from opsql.connectors.syslog.framing import Frames
from opsql.errors import OperationalError

MAX_CONNECTIONS = 900
_HELD_BATCHES = 8
_READ_BYTES = 2**16
_DATAGRAM_BUFFER_BYTES = 2**23
_DATAGRAMS_AT_ONCE = 1000
_LAST_READS_SECONDS = 1

_log = logging.getLogger(__name__)

Address = tuple[str, int]


class SyslogFeed:
    """When its memory is full, TCP senders are made to wait. Datagrams can only be counted."""

    def __init__(self, tcp: Address | None, udp: Address | None) -> None:
        self._selector = selectors.DefaultSelector()
        self._connections: dict[socket.socket, tuple[Frames, str]] = {}
        self._batches: deque[Messages] = deque([Messages()])
        self._changed = threading.Condition()
        self._dropped = 0
        self._stop_by: float | None = None
        with ExitStack() as opened:
            opened.callback(self._selector.close)
            for address, kind, handle in (
                (tcp, socket.SOCK_STREAM, self._accept),
                (udp, socket.SOCK_DGRAM, self._receive),
            ):
                if address:
                    listener = opened.enter_context(_listen(address, kind))
                    self._selector.register(
                        listener, selectors.EVENT_READ, partial(handle, listener)
                    )
            self._opened = opened.pop_all()
        self._thread = threading.Thread(target=self._run, name="opsql-syslog", daemon=True)
        self._thread.start()

    def poll(self) -> Messages:
        with self._changed:
            self._changed.wait_for(lambda: len(self._batches) > 1 or self._stop_by, POLL_SECONDS)
            messages = self._batches.popleft()
            if not self._batches:
                self._batches.append(Messages())
            dropped, self._dropped = self._dropped, 0
        if dropped:
            _log.warning("%d syslog datagrams were lost, because the pipeline was full", dropped)
        return messages

    def acknowledge(self, position: Mapping[str, bytes]) -> None:
        """Syslog has no answers."""

    def close(self) -> None:
        """What has arrived can still be polled."""
        self._stop_by = self._stop_by or time.monotonic() + _LAST_READS_SECONDS
        self._thread.join()

    @property
    def _is_full(self) -> bool:
        return len(self._batches) > _HELD_BATCHES and not self._stop_by

    def _run(self) -> None:
        with self._opened:
            while not self._stop_by or time.monotonic() < self._stop_by:
                stopping = self._stop_by
                ready = self._selector.select(POLL_SECONDS)
                if not ready and stopping:
                    break
                if ready and not any([key.data() for key, _ in ready]):  # noqa: C419
                    time.sleep(POLL_SECONDS)
            for connection in list(self._connections):
                self._end(connection)

    def _accept(self, listener: socket.socket) -> bool:
        """Like the other handlers, it says whether it could do anything."""
        if len(self._connections) >= MAX_CONNECTIONS:
            return False
        try:
            connection, peer = listener.accept()
        except OSError:
            return False
        connection.setblocking(False)
        # A sender that vanished must not keep its place for ever.
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self._connections[connection] = Frames(), peer[0]
        self._selector.register(connection, selectors.EVENT_READ, partial(self._read, connection))
        return True

    def _read(self, connection: socket.socket) -> bool:
        if self._is_full:
            return False
        try:
            data = connection.recv(_READ_BYTES)
        except BlockingIOError:
            return True
        except OSError:
            data = b""
        if data:
            frames, host = self._connections[connection]
            self._add([(frame, host) for frame in frames.feed(data)])
        else:
            self._end(connection)
        return True

    def _end(self, connection: socket.socket) -> None:
        frames, host = self._connections.pop(connection)
        self._selector.unregister(connection)
        connection.close()
        if rest := frames.rest():
            self._add([(rest, host)])

    def _receive(self, listener: socket.socket) -> bool:
        received: list[tuple[bytes, Any]] = []
        with suppress(OSError):
            while len(received) < _DATAGRAMS_AT_ONCE:
                data, peer = listener.recvfrom(_READ_BYTES)
                received.append((data, peer[0]))
        with self._changed:
            if self._is_full:
                self._dropped += len(received)
            else:
                self._add(received)
        return True

    def _add(self, received: list[tuple[bytes, str]]) -> None:
        with self._changed:
            messages = self._batches[-1]
            for body, host in received:
                messages.add(body.rstrip(b"\0\r\n"), host, __source__=host)
            if messages.is_full:
                self._batches.append(Messages())
                self._changed.notify()


def _listen(address: Address, kind: socket.SocketKind) -> socket.socket:
    host, port = address
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, kind)
    try:
        if kind == socket.SOCK_STREAM:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(address)
            listener.listen(socket.SOMAXCONN)
        else:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _DATAGRAM_BUFFER_BYTES)
            listener.bind(address)
    except OSError as error:
        listener.close()
        raise OperationalError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    listener.setblocking(False)
    return listener
