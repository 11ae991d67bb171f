"""INSERT and DELETE, on the store's tables."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace

import pyarrow as pa
from sqlglot import exp

from opsql.engine.catalog.directory import Directory, spelled_as
from opsql.engine.config import STORE_CATALOG
from opsql.engine.result import Result
from opsql.engine.session import STORE_SCHEMA
from opsql.engine.statements.origins import declared_kinds, with_event_time
from opsql.engine.statements.statement import Statement
from opsql.errors import NotSupportedError, ProgrammingError, unknown_name
from opsql.schema import POSITION, TableSchema
from opsql.translators.sql import parse
from opsql.translators.sql import plan as p
from opsql.translators.sql.casts import cast
from opsql.translators.sql.coercion import common_type
from opsql.translators.sql.templates import quote_name
from opsql.translators.sql.types import UNKNOWN, VARCHAR, from_arrow

# Each append waits for the disk, so small batches are gathered first.
_APPEND_BYTES = 16 * 2**20
_BY_NAME = "INSERT INTO ... BY NAME adds new columns"


def require_table(directory: Directory, name: str) -> None:
    if (kind := directory.kind_of(name)) is None:
        known = directory.tables(STORE_CATALOG, STORE_SCHEMA)
        raise ProgrammingError(unknown_name("table", name, known))
    if kind != "table":
        raise ProgrammingError(f"'{name}' is a {kind}, not a table of the store")


def require_distinct(names: Sequence[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ProgrammingError(f"more than one column is named '{name}'")


def renamed(query: p.Query, names: Sequence[str] | None) -> p.Query:
    if names is not None and len(names) != len(query.names):
        raise ProgrammingError(
            f"the query gives {len(query.names)} columns for these {len(names)}: {', '.join(names)}"
        )
    require_distinct(names or query.names)
    return replace(query, names=tuple(names or query.names))


def insert(statement: Statement) -> Result:
    statement.choose("INTO")
    name, scope = statement.local_name(), statement.scope
    require_table(scope.directory, name)
    _, schema = scope.describe((STORE_CATALOG, STORE_SCHEMA, name))
    if statement.accept("BY", "NAME"):
        query = renamed(statement.query(), None)
    else:
        targets = _targets(statement, name, schema)
        query = renamed(statement.query(), [target.name for target in targets])
        query = _in_types_of(targets, query, scope.session.zone)
    return Result(rows_changed=copy_rows(statement, name, query, schema.by_name))


def _targets(statement: Statement, table: str, schema: TableSchema) -> list[p.Column]:
    """The listed columns, or else those of `SELECT *`, in which an object is one."""
    scope, typed = statement.scope, statement.column_names()
    if all(field.hidden for field in schema.fields):
        raise ProgrammingError(f"table '{table}' has no columns ({_BY_NAME})")
    star = scope.bind(parse(f"SELECT * FROM {STORE_CATALOG}.{quote_name(table)}"))
    types = {f.name: from_arrow(f.type, scope.session.zone) for f in schema.fields}
    types |= {name: column.type for name, column in zip(star.names, star.columns, strict=True)}
    del types[POSITION]
    targets = []
    for name in star.names if typed is None else typed:
        if (spelled := spelled_as(name, types)) is None:
            raise ProgrammingError(f"{unknown_name('column', name, types)} ({_BY_NAME})")
        targets.append(p.Column(spelled, types[spelled]))
    return targets


def _in_types_of(targets: Sequence[p.Column], query: p.Query, zone: str) -> p.Query:
    """Otherwise the store would widen the column to hold both types, perhaps to text."""
    items = []
    for target, column in zip(targets, query.columns, strict=True):
        wanted, given = target.type, column.type
        is_text = wanted == VARCHAR and given.name in ("ipaddress", "uuid", "json")
        # The members of an object keep their own names, in whatever order they come.
        if is_text or (wanted.labels and given.labels) or wanted == UNKNOWN:
            wanted = given
        elif not (common_type(given, wanted) or (given == VARCHAR and wanted.is_moment)):
            raise ProgrammingError(f"column '{target.name}' holds {wanted}, not {given}")
        items.append((p.Column(target.name, wanted), cast(column, wanted, zone)))
    columns = tuple(column for column, _ in items)
    return p.Query(p.Compute(query.plan, tuple(items)), columns, query.names)


def copy_rows(statement: Statement, table: str, query: p.Query, known: Container[str] = ()) -> int:
    """Store a query's rows as they come. If it fails, those already stored are removed.

    The fields that are `known` in the table keep their kinds.
    """
    scope, store = statement.scope, statement.scope.directory.catalogs.store
    declared = {name: kind for name, kind in declared_kinds(query).items() if name not in known}
    query = with_event_time(query, scope.session.zone)
    batches = statement.queries.run(statement.queries.plan(query, scope), scope).batches
    stored: list[range] = []
    try:
        for batch in _gathered(batches, query.schema):
            positions = store.append(table, batch, declared=declared, zone=scope.session.zone)
            stored += [positions] if positions else []
    except BaseException:
        scope.control.close()
        for positions in stored:
            store.delete(table, pa.arange(positions.start, positions.stop))
        raise
    return sum(map(len, stored))


def _gathered(batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """There is at least one, so that a query without rows still gives the table its columns."""
    waiting, size_bytes = [pa.RecordBatch.from_pylist([], schema)], 0
    for batch in batches:
        waiting.append(batch)
        size_bytes += batch.nbytes
        if size_bytes >= _APPEND_BYTES:
            yield pa.concat_batches(waiting)
            waiting, size_bytes = [], 0
    if waiting:
        yield pa.concat_batches(waiting)


def delete(statement: Statement) -> Result:
    text, scope = f"SELECT {POSITION} {statement.rest}", statement.scope
    statement.choose("FROM")
    name = statement.local_name()
    require_table(scope.directory, name)
    if not statement.accept("WHERE"):
        statement.finish()
    with statement.pointing(text):
        tree = parse(text)
        clauses = {key for key, value in tree.args.items() if value}
        if not isinstance(tree, exp.Select) or clauses - {"expressions", "from_", "where"}:
            raise NotSupportedError("DELETE takes a table and WHERE, and nothing more")
        query = scope.bind(tree, text, statement.parameters)
    batches = statement.queries.run(statement.queries.plan(query, scope), scope).batches
    positions = pa.Table.from_batches(batches, query.schema).column(0).combine_chunks()
    # The files that held the rows can leave the disk only once no query reads them.
    scope.control.close()
    return Result(rows_changed=scope.directory.catalogs.store.delete(name, positions))
