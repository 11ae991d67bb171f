"""Every name that a home offers, without opening any table."""

from collections.abc import Iterable
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING

from opsql.engine.access import Access, AccessError, Role, covers
from opsql.engine.catalog.catalogs import Catalogs
from opsql.engine.catalog.listings import INFORMATION_SCHEMA, listings_in
from opsql.engine.catalog.views import SharedViews, Views
from opsql.engine.config import STORE_CATALOG, SYSTEM_CATALOG, Config
from opsql.engine.session import STORE_SCHEMA, Session
from opsql.errors import ProgrammingError, unknown_name
from opsql.schema import TableName
from opsql.storage.settings import ADMIN_TABLES

if TYPE_CHECKING:
    from opsql.engine.logical.definition import Definition


def spelled_as(name: str, known: Iterable[str]) -> str | None:
    """The known name that is meant: the same, or else the only one that differs just in case."""
    alike = [candidate for candidate in known if candidate.lower() == name.lower()]
    return name if name in alike else alike[0] if len(alike) == 1 else None


def is_local(catalog: str, schema: str) -> bool:
    """Views and logical tables live beside the store's tables."""
    return catalog == STORE_CATALOG and schema == STORE_SCHEMA


class Directory:
    def __init__(self, home: Path, config: Config) -> None:
        self.catalogs = Catalogs(home, config)
        self.views: Views | SharedViews = Views(home)
        if config.store.cluster:
            self.views = SharedViews(lambda: self.catalogs.store.store.site.metadata)
        self.logical = config.tables
        self.access = Access()
        self._definitions: dict[str, Definition] = {}

    def reconfigure(self, config: Config) -> None:
        self.catalogs.reconfigure(config)
        self.logical, self._definitions = config.tables, {}

    def seen_by(self, access: Access) -> Directory:
        """The tables that the caller may not use are not there."""
        if access.is_unlimited:
            return self
        seen = copy(self)
        seen.access = access
        return seen

    def allows(self, name: TableName) -> bool:
        if is_local(name.catalog, name.schema) and name.table in ADMIN_TABLES:
            return self.access.role is Role.ADMIN
        if self.access.tables is None or listings_in(name.catalog, name.schema):
            return True
        return any(covers(table, name.table) for table in self._granted(name.catalog, name.schema))

    def require_local(self, table: str) -> None:
        if not self.allows(TableName(STORE_CATALOG, STORE_SCHEMA, table)):
            raise AccessError(f"this token may not use the table '{table}'")

    def require_writable(self, table: str, access: Access) -> None:
        access.require(Role.WRITE, "storing events")
        self.seen_by(access).require_local(table)
        if self.catalogs.store.store.is_being_written(table) and table not in self.logical:
            return
        if kind := self.derived_kind(table):
            raise ProgrammingError(f"'{table}' is a {kind}, not a table of the store")
        if not access.may_create and self.kind_of(table) is None:
            access.require_creation(table)

    def _granted(self, catalog: str, schema: str) -> list[str]:
        tables = []
        for *place, table in self.access.tables or ():
            granted_catalog, *granted_schema = place or [STORE_CATALOG]
            if covers(granted_catalog, catalog) and (
                covers(granted_schema[0], schema)
                if granted_schema
                else schema == self.catalogs[catalog].default_schema
            ):
                tables.append(table)
        return tables

    def definition(self, logical_table: str) -> Definition:
        from opsql.engine.logical.definition import Definition

        if logical_table not in self._definitions:
            self._definitions[logical_table] = Definition(self.logical[logical_table])
        return self._definitions[logical_table]

    def derived_kind(self, name: str) -> str | None:
        """What a name beside the store's tables stands for, if it holds no rows of its own."""
        return "logical table" if name in self.logical else "view" if name in self.views else None

    def kind_of(self, name: str) -> str | None:
        is_stored = name not in self.logical and name in self.catalogs.store.store.tables()
        return "table" if is_stored else self.derived_kind(name)

    def catalog(self, typed: str) -> str:
        known = self.catalogs.names()
        if (name := spelled_as(typed, known)) is None:
            raise ProgrammingError(unknown_name("catalog", typed, known))
        return name

    def place(self, parts: tuple[str, ...], session: Session) -> tuple[str, str]:
        """The catalog and schema that up to two names stand for. The schema may not exist."""
        match parts:
            case ():
                return session.catalog, session.schema
            case (name,) if catalog := spelled_as(name, self.catalogs.names()):
                return catalog, self.catalogs[catalog].default_schema
            case (schema,):
                return session.catalog, schema
            case (catalog, schema):
                return self.catalog(catalog), schema
        raise ProgrammingError("a table's name has at most three parts: catalog.schema.table")

    def existing_place(self, parts: tuple[str, ...], session: Session) -> tuple[str, str]:
        catalog, typed = self.place(parts, session)
        known = self.schemas(catalog)
        if (schema := spelled_as(typed, known)) is not None:
            return catalog, schema
        if len(parts) == 1:
            known += self.catalogs.names()
        what = "catalog or schema" if len(parts) == 1 else "schema"
        raise ProgrammingError(unknown_name(what, typed, known))

    def qualify(self, parts: tuple[str, ...], session: Session) -> TableName:
        return TableName(*self.place(parts[:-1], session), parts[-1])

    def schemas(self, catalog: str) -> list[str]:
        names = self.catalogs[catalog].list_schemas()
        if self.access.tables is not None and catalog not in (STORE_CATALOG, SYSTEM_CATALOG):
            names = [name for name in names if self._granted(catalog, name)]
        return sorted({*names, INFORMATION_SCHEMA})

    def tables(self, catalog: str, schema: str) -> list[str]:
        if listings := listings_in(catalog, schema):
            return list(listings)
        derived = [*self.views.names(), *self.logical] if is_local(catalog, schema) else []
        names = {*self.catalogs[catalog].list_tables(schema), *derived}
        return sorted(name for name in names if self.allows(TableName(catalog, schema, name)))
