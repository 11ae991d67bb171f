"""The configured catalogs. A connector's code is loaded when a query first names it."""

import threading
from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from opsql.connectors.contract import Connector
from opsql.engine.catalog.listings import SystemConnector
from opsql.engine.config import STORE_CATALOG, SYSTEM_CATALOG, Config
from opsql.engine.execution.capped import Caps
from opsql.engine.home import store_folder
from opsql.engine.sections import Section
from opsql.errors import ProgrammingError, unknown_name

if TYPE_CHECKING:
    from opsql.connectors.store import StoreConnector

ENTRY_POINT_GROUP = "opsql.connectors"

_BUILT_IN_TYPES = ("clickhouse", "elasticsearch", "files", "trino")
_DEFAULT_CAPS = {"max_rows": 10_000_000, "max_concurrent_requests": 8}

ConnectorFactory = Callable[[str, Mapping[str, Any]], Connector]


class Catalogs:
    def __init__(self, home: Path, config: Config) -> None:
        self.caps: dict[str, Caps] = {}
        """For each configured catalog that has been opened."""
        self._home = home
        self._configured = config.catalogs
        self._store_settings = config.store
        self._connectors: dict[str, Connector] = {SYSTEM_CATALOG: SystemConnector()}
        self._retired: list[Connector] = []
        self._opening = threading.Lock()

    def names(self) -> list[str]:
        return sorted({STORE_CATALOG, *self._configured, *self._connectors})

    def attach(self, name: str, connector: Connector) -> None:
        """Add a catalog that is not in opsql.toml. It is closed with the others."""
        if name in self.names():
            raise ProgrammingError(f"there is already a catalog named '{name}'")
        self._connectors[name] = connector

    def reconfigure(self, config: Config) -> None:
        """A connector whose settings have changed stays open, for the queries that still use it."""
        with self._opening:
            for name, section in self._configured.items():
                if name in self._connectors and config.catalogs.get(name) != section:
                    self._retired.append(self._connectors.pop(name))
            self._configured, self._store_settings = config.catalogs, config.store
        if STORE_CATALOG in self._connectors:
            self.store.store.site.settings = config.store

    @property
    def store(self) -> StoreConnector:
        return cast("StoreConnector", self[STORE_CATALOG])

    def __getitem__(self, name: str) -> Connector:
        if connector := self._connectors.get(name):
            return connector
        with self._opening:
            if name not in self._connectors:
                self._connectors[name] = self._open(name)
            return self._connectors[name]

    def _open(self, name: str) -> Connector:
        if name == STORE_CATALOG:
            from opsql.connectors.store import StoreConnector

            return StoreConnector(store_folder(self._home), self._store_settings)
        if name not in self._configured:
            raise ProgrammingError(unknown_name("catalog", name, self.names()))
        section = self._configured[name]
        caps = {key: section.count(key) or default for key, default in _DEFAULT_CAPS.items()}
        settings = section.expanded() | caps
        if path := section.text("path"):
            settings["path"] = str(self._home / Path(path).expanduser())
        connector = _factory(section)(name, settings)
        requests = threading.Semaphore(caps["max_concurrent_requests"])
        self.caps[name] = Caps(name, caps["max_rows"], requests)
        return connector

    def close(self) -> None:
        while self._retired:
            self._retired.pop().close()
        while self._connectors:
            self._connectors.popitem()[1].close()


def _factory(section: Section) -> ConnectorFactory:
    kind = section.required_text("type")
    if kind in _BUILT_IN_TYPES:
        return cast(ConnectorFactory, import_module(f"opsql.connectors.{kind}").Connector)
    from importlib.metadata import entry_points

    installed = entry_points(group=ENTRY_POINT_GROUP)
    if kind not in installed.names:
        known = [*_BUILT_IN_TYPES, *installed.names]
        raise section.error(unknown_name("connector type", kind, known), "type")
    try:
        return cast(ConnectorFactory, installed[kind].load())
    except (ImportError, AttributeError) as error:
        raise section.error(f"the connector '{kind}' cannot be loaded: {error}", "type") from None
