"""The tables of one statement. Each is opened once, so all its mentions see the same rows."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from sqlglot import exp

from opsql.connectors.contract import Table
from opsql.engine.access import AccessError
from opsql.engine.catalog import derived, information
from opsql.engine.catalog.directory import Directory, is_local, spelled_as
from opsql.engine.catalog.guesses import Guesses
from opsql.engine.execution.capped import Allowance, CappedTable
from opsql.engine.execution.control import Control
from opsql.engine.session import Session
from opsql.engine.values import EPOCH
from opsql.errors import ProgrammingError, TextError, unknown_name
from opsql.schema import TableName, TableSchema
from opsql.translators.sql import BindContext, bind, parse
from opsql.translators.sql import plan as p

if TYPE_CHECKING:
    from opsql.translators.search import Translation

Parts = tuple[str, ...]

# Each mention of a view is a copy of it, so a few views can stand for a vast query.
_MOST_VIEW_MENTIONS = 1000


class Scope:
    def __init__(
        self,
        directory: Directory,
        session: Session,
        control: Control,
        guesses: Guesses | None = None,
    ) -> None:
        self._guesses = guesses
        self.directory = directory.seen_by(session.access)
        self.session = session
        self.control = control
        # Whole microseconds, so that `datetime` holds the same moment.
        self.now_ns = time.time_ns() // 1000 * 1000
        self.tables: dict[TableName, Table] = {}
        self.combining: dict[TableName, Table] = {}
        """Those of `tables` whose sources can run whole subqueries, without their caps."""
        self.described: dict[Parts, tuple[TableName, TableSchema]] = {}
        self.is_reusable = True
        """Whether the plan depends on nothing but its text, the session and `described`."""
        self.views_used: list[str] = []
        self._allowances: dict[str, Allowance] = {}
        self._derived: dict[TableName, derived.Derived] = {}
        self._expanding: list[TableName] = []

    def read_clock(self) -> int:
        self.is_reusable = False
        return self.now_ns

    def list_tables(self, parts: Parts) -> list[str]:
        self.is_reusable = False
        return self.directory.tables(*self.directory.existing_place(parts, self.session))

    def bind(self, tree: exp.Expr, text: str = "", parameters: Sequence[Any] = ()) -> p.Query:
        context = BindContext(
            describe=self.describe,
            text=text,
            zone=self.session.zone,
            now=self.read_clock,
            parameters=parameters,
            user=self.session.access.user,
        )
        query = bind(tree, context)
        return derived.expand(query, self._derived) if self._derived else query

    def translate(
        self, text: str, parameters: Sequence[Any], fetch: Callable[[exp.Query, Scope], pa.Table]
    ) -> Translation:
        from opsql.translators.search import SearchContext, translate_search

        context = SearchContext(
            describe=lambda parts: self.describe(parts)[1],
            list_tables=self.list_tables,
            fetch=lambda tree: fetch(tree, self),
            now=lambda: EPOCH + timedelta(microseconds=self.now_ns // 1000),
            zone=self.session.zone,
            parameters=parameters,
            default_table=self.session.default_table,
            newest_first=self.session.newest_first,
            period=self.session.period,
            missing_fields_are_null=self.session.missing_fields_are_null,
        )
        return translate_search(text, context)

    def describe(self, parts: Parts) -> tuple[TableName, TableSchema]:
        if self._expanding:
            return self._find(parts)
        if parts not in self.described:
            self.described[parts] = self._find(parts)
        return self.described[parts]

    def _find(self, parts: Parts) -> tuple[TableName, TableSchema]:
        return self._look_up(parts, self.session, self.schema_of)

    def _look_up[Found](
        self, parts: Parts, session: Session, find: Callable[[TableName], Found | None]
    ) -> tuple[TableName, Found]:
        name = self.directory.qualify(parts, session)
        if (found := find(name)) is not None:
            return name, found
        place = self.directory.existing_place(parts[:-1], session)
        known = self.directory.tables(*place)
        name = TableName(*place, spelled_as(parts[-1], known) or parts[-1])
        if (found := find(name)) is None:
            if not self.directory.allows(name):
                raise AccessError(f"this token may not use the table '{name.table}'")
            raise ProgrammingError(unknown_name("table", parts[-1], known))
        return name, found

    def schema_of(self, name: TableName) -> TableSchema | None:
        if not self.directory.allows(name):
            return None
        local = is_local(name.catalog, name.schema)
        if local and name.table in self.directory.logical and name not in self.tables:
            self.tables[name] = self._open_logical(name.table)
        if table := self._open(name):
            return table.schema
        if local and name not in self._derived and (found := self._derive(name)):
            self.is_reusable = False
            self._derived[name] = found
        return self._derived[name].schema if name in self._derived else None

    def _open(self, name: TableName) -> Table | None:
        if name not in self.tables:
            if not self.directory.allows(name):
                return None
            connector = self.directory.catalogs[name.catalog]
            table = information.open_table(name, self._fresh)
            if table is None and self._guesses:
                table = self._guesses.recall(connector, name)
            table = table or connector.open_table(name.schema, name.table)
            if table is None:
                return None
            if hasattr(table, "combine"):
                self.combining[name] = table
            self.adopt(name, table)
        return self.tables[name]

    def adopt(self, name: TableName, table: Table) -> None:
        """Read a table within its catalog's caps, and close it when the statement ends."""
        if caps := self.directory.catalogs.caps.get(name.catalog):
            allowance = self._allowances.setdefault(name.catalog, Allowance(caps))
            table = CappedTable(table, allowance, self.control)
        self.control.resources.callback(table.close)
        self.tables[name] = table

    def _open_logical(self, name: str) -> Table:
        from opsql.engine.logical.table import LogicalTable

        def open_part(part: TableName) -> Table | None:
            if is_local(part.catalog, part.schema) and self.directory.derived_kind(part.table):
                raise ProgrammingError("a part cannot be a view or a logical table")
            return self._open(part)

        schema, parts = self.directory.definition(name).open(
            lambda parts: self._look_up(parts, Session(), open_part), self.now_ns
        )
        return LogicalTable(schema, parts, self.control)

    def _fresh(self) -> Scope:
        return Scope(self.directory, self.session, Control())

    def _derive(self, name: TableName) -> derived.Derived | None:
        if (view := self.directory.views.get(name.table)) is None:
            return None

        def bind_view() -> p.Query:
            if name in self._expanding:
                raise ProgrammingError(f"view '{name.table}' refers to itself")
            self.views_used.append(name.table)
            if len(self.views_used) > _MOST_VIEW_MENTIONS:
                raise ProgrammingError("the query is too large once its views are written out")
            outer = self.session
            self.session = replace(outer, catalog=view.catalog, schema=view.schema)
            self._expanding.append(name)
            try:
                return self.bind(parse(view.sql), view.sql)
            except TextError as error:
                raise ProgrammingError(f"in view '{name.table}': {error.reason}") from None
            finally:
                self._expanding.pop()
                self.session = outer

        return derived.of_query(bind_view)
