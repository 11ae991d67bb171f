"""Puts a bookie on the network."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import flight

from opsql.errors import OperationalError
from opsql.storage.background import Background
from opsql.storage.cluster.node import LEDGERS_FOLDER, Node
from opsql.storage.cluster.repair import roster_of
from opsql.storage.cluster.service import BookieService
from opsql.storage.locks import FileLocks
from opsql.storage.metadata import SqliteMetadata
from opsql.storage.site import LOCKS_FILE, disk_errors
from opsql.storage.store import Store

_CATALOG_FILE = "catalog.sqlite"


class _Server(flight.FlightServerBase):  # type: ignore[misc]
    service: BookieService

    def __init__(self, location: str, tls: tuple[bytes, bytes] | None) -> None:
        self.is_ready = threading.Event()
        super().__init__(location, tls_certificates=[tls] if tls else None)

    def do_action(self, _: Any, action: Any) -> list[bytes]:
        self.is_ready.wait()
        return [self.service.answer(action.type, action.body)]


@contextmanager
def running_bookie(
    store: Store,
    folder: Path,
    name: str,
    listen: tuple[str, int],
    advertised_host: str,
    tls: tuple[bytes, bytes] | None,
) -> Iterator[BookieService]:
    site, scheme = store.site, "grpc+tls" if tls else "grpc+tcp"
    with ExitStack() as stack:
        with disk_errors(f"open {folder}"):
            site.disk.make_folder(folder)
            locks = stack.enter_context(closing(FileLocks.open(folder / LOCKS_FILE)))
            if not locks.exclude_others():
                raise OperationalError(f"another bookie is using {folder}")
            is_new = not (folder / LEDGERS_FOLDER).exists()
            catalog = SqliteMetadata(folder / _CATALOG_FILE, may_create=is_new)
            stack.callback(catalog.close)
            node = Node(folder, site.disk, catalog, site.settings.reserved_bytes)
        try:
            server = _Server(_location(scheme, *listen), tls)
        except pa.ArrowException, OSError:
            reason = "the port is taken" + ", or the certificate or key is wrong" * bool(tls)
            raise OperationalError(f"cannot listen on {listen[0]}:{listen[1]}: {reason}") from None
        stack.callback(server.shutdown)
        stack.callback(server.is_ready.set)
        address = _location(scheme, advertised_host, server.port)
        server.service = BookieService(store, node, roster_of(store).enrol(name, address, catalog))
        server.is_ready.set()
        server.service.stay_known()
        for task in (server.service.stay_known, server.service.tend):
            stack.callback(Background(task, seconds=1).stop)
        yield server.service


def _location(scheme: str, host: str, port: int) -> str:
    return f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}"
