"""Reads opsql.toml."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from opsql.engine.sections import Section
from opsql.engine.store_settings import read_store_settings
from opsql.errors import ProgrammingError, unknown_name
from opsql.storage.settings import Settings

FILE_NAME = "opsql.toml"
STORE_CATALOG = "ledger"
SYSTEM_CATALOG = "system"
ENGINES = ("embedded", "trino")

_DEFAULT_MEMORY_LIMIT_BYTES = 2 * 10**9


@dataclass(frozen=True)
class TrinoEngine:
    is_default: bool
    catalog: str | None
    """The catalog in opsql.toml that says how to reach Trino."""
    iceberg_catalog: str
    """What Trino calls the catalog in which it reads the store."""


@dataclass(frozen=True)
class Config:
    memory_limit_bytes: int
    timeout_seconds: float | None
    trino: TrinoEngine
    store: Settings
    objects: Section
    catalogs: Mapping[str, Section]
    tables: Mapping[str, Section]
    pipelines: Mapping[str, Section]
    server: Section


def load_config(home: Path) -> Config:
    file = home / FILE_NAME
    try:
        values = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        values = {}
    except UnicodeDecodeError:
        raise ProgrammingError(f"{file}: the file must be saved as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise ProgrammingError(f"{file}: {error}") from None
    root = Section(values, file)
    root.allow("query", "store", "cluster", "catalogs", "tables", "pipelines", "server")
    query = root.section("query")
    query.allow("memory_limit", "timeout", "engine", "trino_catalog", "iceberg_catalog")
    catalogs = root.section("catalogs").sections()
    for name, catalog in catalogs.items():
        if name in (STORE_CATALOG, SYSTEM_CATALOG):
            raise catalog.error("this is the name of a built-in catalog; choose another")
        catalog.required_text("type")
    return Config(
        memory_limit_bytes=query.size_bytes("memory_limit") or _DEFAULT_MEMORY_LIMIT_BYTES,
        timeout_seconds=query.seconds("timeout"),
        store=read_store_settings(root.section("store"), root.section("cluster")),
        objects=root.section("store").section("objects"),
        trino=_trino_engine(query, catalogs),
        catalogs=catalogs,
        tables=root.section("tables").sections(),
        pipelines=root.section("pipelines").sections(),
        server=root.section("server"),
    )


def _trino_engine(query: Section, catalogs: Mapping[str, Section]) -> TrinoEngine:
    engine = query.text("engine") or ENGINES[0]
    if engine not in ENGINES:
        raise query.error(unknown_name("engine", engine, ENGINES), "engine")
    trinos = [name for name, catalog in catalogs.items() if catalog.text("type") == "trino"]
    name = query.text("trino_catalog") or (trinos[0] if len(trinos) == 1 else None)
    if name and name not in trinos:
        raise query.error(unknown_name("Trino catalog", name, trinos), "trino_catalog")
    return TrinoEngine(engine == "trino", name, query.text("iceberg_catalog") or "opsql")
