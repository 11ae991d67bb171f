"""The one object that the driver, the commands and a server work through."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa

from opsql.connectors.contract import Connector
from opsql.engine.access import Access
from opsql.engine.catalog.directory import Directory
from opsql.engine.catalog.guesses import Guesses
from opsql.engine.catalog.scope import Scope
from opsql.engine.config import Config, load_config
from opsql.engine.execution.capped import Caps
from opsql.engine.execution.control import Control
from opsql.engine.execution.executor import Executor
from opsql.engine.home import resolve_home
from opsql.engine.language import QUERY_KEYWORDS, Language, misspelt_sql, sql_keyword
from opsql.engine.planner.planning import Plan
from opsql.engine.queries import Queries
from opsql.engine.result import Result
from opsql.engine.session import EMBEDDED, Session
from opsql.engine.statements import STATEMENTS
from opsql.engine.statements.explaining import explanation
from opsql.engine.statements.statement import Statement
from opsql.errors import Error, NotSupportedError, ProgrammingError, TextError
from opsql.translators.sql import parse

if TYPE_CHECKING:
    from opsql.connectors.store import StoreConnector
    from opsql.translators.search import Translation

type Rows = Iterable[Mapping[str, Any]] | pa.Table | pa.RecordBatch | pa.RecordBatchReader

_DEFAULT_SESSION = Session()
_SCHEMA_CHECKS_AT_ONCE = 256


class Engine:
    """Safe to share between threads. What a user has set is in the `Session` that they pass."""

    def __init__(self, home: Path | None = None) -> None:
        self.home = resolve_home(home)
        self.config = load_config(self.home)
        self._directory = Directory(self.home, self.config)
        self._checkers = ThreadPoolExecutor(_SCHEMA_CHECKS_AT_ONCE, "opsql-schema")
        self._executors = [Executor(self.config.memory_limit_bytes)]
        self._queries = Queries(self._executors[-1], self.config.trino)

    def reconfigure(self, config: Config) -> None:
        """Statements that are running finish as they began."""
        old, new = self.config.store, config.store
        if (old.cluster, old.bucket) != (new.cluster, new.bucket):
            raise ProgrammingError("a change to [cluster] or to the bucket needs a restart")
        if config.memory_limit_bytes != self.config.memory_limit_bytes:
            self._executors.append(Executor(config.memory_limit_bytes))
        self._directory.reconfigure(config)
        self.config, self._queries = config, Queries(self._executors[-1], config.trino)

    @property
    def caps(self) -> list[Caps]:
        """Of the outside catalogs that have been used."""
        return list(self._directory.catalogs.caps.values())

    @property
    def store(self) -> StoreConnector:
        return self._directory.catalogs.store

    def attach(self, catalog: str, connector: Connector) -> None:
        """Add a catalog that is not in opsql.toml. It is closed with the engine."""
        self._directory.catalogs.attach(catalog, connector)

    def new_control(self, timeout_seconds: float | None = None) -> Control:
        """The handle by which another thread can cancel one statement."""
        return Control(timeout_seconds or self.config.timeout_seconds)

    def execute(
        self,
        text: str,
        parameters: Sequence[Any] = (),
        session: Session = _DEFAULT_SESSION,
        *,
        language: Language | None = None,
        control: Control | None = None,
    ) -> Result:
        """Run SQL or a search. The result streams: read it to its end, or close it."""
        scope = Scope(self._directory, session, control or self.new_control())
        text = _checked(text)
        keyword = None if language == "search" else sql_keyword(text)
        try:
            if keyword is None or keyword in QUERY_KEYWORDS:
                is_sql = keyword is not None or language == "sql"
                prepare = partial(self._queries.prepare, text, parameters, is_sql=is_sql)
                guessed = self._guessing(prepare, scope) if self.config.catalogs else None
                return guessed or self._run(*prepare(scope), scope)
            if keyword not in STATEMENTS:
                raise NotSupportedError(
                    f"{keyword} is not supported; to search for the word, put it in quotes"
                )
            role, run = STATEMENTS[keyword]
            session.access.require(role, keyword)
            statement = Statement(text, parameters, scope, self._queries)
            statement.choose(keyword)
            with closing(scope.control):
                return run(statement)
        except BaseException as error:
            scope.control.close()
            if isinstance(error, TextError) and not (keyword or language or session.default_table):
                raise misspelt_sql(text) or error from None
            raise

    def _guessing(
        self, prepare: Callable[[Scope], tuple[Plan, tuple[str, ...]]], whole: Scope
    ) -> Result | None:
        """Saves the wait for each outside table's schema. None if one has changed after all."""
        guesses, control = Guesses(self._checkers), whole.control
        part = control.part()
        try:
            scope = Scope(self._directory, whole.session, part, guesses)
            plan, warnings = prepare(scope)
            guesses.check()
            result = self._run(plan, warnings, scope)
        except Error:
            if guesses.hold(control):
                raise
        else:
            if guesses.hold(control):
                return Result(result.schema, result, control, warnings=result.warnings)
        part.close()
        return None

    def search(self, text: str, session: Session) -> tuple[Translation, Result]:
        """Run a search, for a caller that also needs to know what it looks for."""
        scope = Scope(self._directory, session, self.new_control())
        try:
            translation = scope.translate(_checked(text), (), self._queries.fetch)
            plan = self._queries.plan(scope.bind(translation.query), scope)
            return translation, self._run(plan, translation.warnings, scope)
        except BaseException:
            scope.control.close()
            raise

    def translate(
        self, text: str, parameters: Sequence[Any], session: Session, control: Control
    ) -> Translation:
        """What a search would be, without running it."""
        with closing(control):
            scope = Scope(self._directory, session, control)
            return scope.translate(_checked(text), parameters, self._queries.fetch)

    def _run(self, plan: Plan, warnings: tuple[str, ...], scope: Scope) -> Result:
        batches = self._queries.run(plan, scope).batches
        return Result(plan.local.schema, batches, scope.control, warnings=warnings).start()

    def explain(
        self,
        text: str,
        session: Session = _DEFAULT_SESSION,
        *,
        language: Language | None = None,
        analyzes: bool = False,
        parameters: Sequence[Any] = (),
        control: Control | None = None,
    ) -> str:
        scope = Scope(self._directory, session, control or self.new_control())
        with closing(scope.control):
            statement = Statement(_checked(text), parameters, scope, self._queries)
            return explanation(statement, analyzes=analyzes, language=language)

    def output_of(self, text: str, session: Session, control: Control) -> pa.Schema:
        """The columns that a query would give, with null for each of SQL's parameters."""
        scope, keyword = Scope(self._directory, session, control), sql_keyword(text)
        with closing(control):
            if keyword and keyword not in QUERY_KEYWORDS:
                return pa.schema([])
            nulls = [None] * parse(text).meta["parameters"] if keyword else []
            return self._queries.prepare(text, nulls, scope, is_sql=bool(keyword))[0].local.schema

    def read_table(self, name: str, limit: int | None = None) -> pa.Table:
        """The rows of a table, which is named as in SQL."""
        sql = f"SELECT * FROM {name}" + ("" if limit is None else f" LIMIT {limit:d}")
        return self.execute(sql, session=EMBEDDED).read_all()

    def append(
        self, table: str, rows: Rows, schema: Mapping[str, str] | None = None, zone: str = "UTC"
    ) -> int:
        """Store rows durably, making the table if there is none, and count them."""
        from opsql.engine.appending import batches_of

        self.require_writable(table, Access())
        count = 0
        for batch in batches_of(rows):
            self.store.append(table, batch, declared=schema, zone=zone)
            count += batch.num_rows
        return count

    def require_writable(self, table: str, access: Access) -> None:
        self._directory.require_writable(table, access)

    def close(self) -> None:
        self._checkers.shutdown(wait=False)
        try:
            for executor in self._executors:
                executor.close()
        finally:
            self._directory.catalogs.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _checked(text: str) -> str:
    if text.isascii():
        return text
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ProgrammingError("the query is not valid UTF-8") from None
    # Editors put this mark at the start of a saved file.
    return text.removeprefix("\ufeff")
