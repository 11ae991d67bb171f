"""What could be typed next, in either language. It goes by the words, so half a query will do."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa

from opsql.engine.config import STORE_CATALOG, SYSTEM_CATALOG
from opsql.engine.language import sql_keyword
from opsql.errors import Error
from opsql.translators.search.aggregates import AGGREGATES as SEARCH_AGGREGATES
from opsql.translators.search.functions import FUNCTIONS as SEARCH_FUNCTIONS
from opsql.translators.search.pipeline import command_names
from opsql.translators.search.values import quote
from opsql.translators.sql.functions import AGGREGATES, SCALARS, WINDOW_FUNCTIONS
from opsql.translators.sql.templates import quote_name

SQL_WORDS = """SELECT FROM WHERE GROUP ORDER BY HAVING LIMIT OFFSET JOIN LEFT RIGHT FULL CROSS INNER
    ON USING UNION ALL INTERSECT EXCEPT DISTINCT AS AND OR NOT IN IS NULL LIKE BETWEEN CASE WHEN
    THEN ELSE END WITH VALUES OVER PARTITION ASC DESC CAST INTERVAL UNNEST SHOW TABLES CATALOGS
    SCHEMAS DESCRIBE EXPLAIN ANALYZE CREATE TABLE VIEW INSERT INTO DELETE DROP USE SET""".split()
_STATEMENT_WORDS = "SELECT WITH SHOW DESCRIBE EXPLAIN CREATE INSERT USE".split()
_SUMMARIES = ("stats", "eventstats", "streamstats", "timechart", "chart")
_MOST_SUGGESTIONS = 200
_LOOKED_AT = 20_000

_QUOTED = r"""(?:`[^`]*`|"[^"]*"|[\w@.*-])"""
_TABLE_PLACE = re.compile(
    r"(?i)(?:\b(?:source|index)\s*=\s*|\b(?:from|join|into|table|describe|lookup)\s+)"
)
_TABLE = re.compile(f"{_TABLE_PLACE.pattern}({_QUOTED}+)")
_STRINGS = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`""")
_PLAIN = re.compile(r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*", re.ASCII)
_NAME_PART = re.compile(r'`([^`]*)`|"([^"]*)"|([^.]+)')


class Suggestion(NamedTuple):
    text: str
    kind: str
    detail: str = ""


class Names:
    """Asked for with SQL, so that it works alike on any connection, and within its rights."""

    def __init__(self, run: Callable[[str], pa.Table]) -> None:
        self._run = run

    def catalogs(self) -> list[str]:
        return [
            name for name in self._run("SHOW CATALOGS")[0].to_pylist() if name != SYSTEM_CATALOG
        ]

    def tables(self, catalog: str) -> list[tuple[str, ...]]:
        rows = self._run(
            "SELECT table_schem, table_name FROM system.jdbc.tables"
            f" WHERE table_cat = {quote(catalog)} AND lower(table_schem) <> 'information_schema'"
            " AND table_schem <> 'system' ORDER BY starts_with(table_name, '_'), 1, 2"
        )
        place = () if catalog == STORE_CATALOG else (catalog,)
        return [
            (*place, *([] if schema == "default" and len(set(rows[0])) == 1 else [schema]), table)
            for schema, table in zip(rows[0].to_pylist(), rows[1].to_pylist(), strict=True)
        ]

    def sources(self, catalog: str) -> list[str]:
        return [".".join(_written(part, False) for part in name) for name in self.tables(catalog)]

    def fields(self, table: str) -> dict[str, str]:
        name = ".".join(quote_name("".join(part)) for part in _NAME_PART.findall(table))
        rows = self._run(f"DESCRIBE {name}")
        return dict(zip(rows[0].to_pylist(), rows[1].to_pylist(), strict=True))


def complete(
    text: str, cursor: int, names: Names, table: str | None = None
) -> tuple[int, list[Suggestion]]:
    """Where the word at the cursor starts, and what fits there."""
    before, is_sql = text[:cursor][-_LOOKED_AT:], sql_keyword(text) is not None
    if "'" in _STRINGS.sub("", before):
        return cursor, []
    found = re.match(r"[\w@.-]*[`\"]?", before[::-1])
    word = found[0][::-1] if found else ""
    lead = before[: len(before) - len(word)]
    if any(place.end() == len(lead) for place in _TABLE_PLACE.finditer(lead)):
        options = _tables(word, names, is_sql)
    else:
        word = word.rpartition("-")[2]
        lead = before[: len(before) - len(word)]
        sources = _TABLE.findall(text[:_LOOKED_AT]) or [*filter(None, [table])]
        fields = _fields(sources, names, is_sql)
        options = _in_sql(fields) if is_sql else _in_search(_STRINGS.sub("''", lead), fields)
    typed = re.sub('[`"]', "", word).lower()
    fitting = (o for o in options if re.sub('[`"]', "", o.text).lower().startswith(typed))
    return cursor - len(word), list(dict.fromkeys(fitting))[:_MOST_SUGGESTIONS]


def _written(name: str, is_sql: bool, plain: re.Pattern[str] = re.compile(r"[^\W\d]\w*")) -> str:
    if plain.fullmatch(name) and not (is_sql and name.upper() in SQL_WORDS):
        return name
    return quote_name(name) if is_sql else f"`{name}`"


def _tables(word: str, names: Names, is_sql: bool) -> Iterator[Suggestion]:
    """A catalog is asked only once it has been named."""
    with suppress(Error):
        catalogs, first = names.catalogs(), word.partition(".")[0]
        for name in names.tables(first if "." in word and first in catalogs else STORE_CATALOG):
            yield Suggestion(".".join(_written(part, is_sql) for part in name), "table")
        yield from (Suggestion(f"{c}.", "catalog") for c in catalogs if c != STORE_CATALOG)


def _fields(tables: list[str], names: Names, is_sql: bool) -> Iterator[Suggestion]:
    for table in list(dict.fromkeys(tables))[:10]:
        with suppress(Error):
            for name, of in {**names.fields(table), "_time": "time"}.items():
                yield Suggestion(_written(name, is_sql, _PLAIN), "field", of)


def _in_sql(fields: Iterator[Suggestion]) -> Iterator[Suggestion]:
    yield from fields
    yield from (Suggestion(word, "keyword") for word in SQL_WORDS)
    for name, (first, *_) in sorted((SCALARS | AGGREGATES | WINDOW_FUNCTIONS).items()):
        if first.doc:
            yield Suggestion(f"{name}(", "function", first.doc)


def _in_search(lead: str, fields: Iterator[Suggestion]) -> Iterator[Suggestion]:
    _, bar, stage = lead.rpartition("|")
    if bar and not stage.strip():
        yield from (Suggestion(name, "command") for name in command_names())
        return
    command = stage.split()[0].lower() if bar else "search"
    if (
        command in _SUMMARIES
        and stage.count("(") == stage.count(")")
        and " by " not in stage.lower()
    ):
        yield from (Suggestion(f"{name}(", "function") for name in SEARCH_AGGREGATES)
    yield from fields
    if command == "search":
        words = ["source=", "earliest=", "latest=", "AND", "OR", "NOT"]
        words += [] if lead.strip() else _STATEMENT_WORDS
        yield from (Suggestion(word, "keyword") for word in words)
        return
    yield from (Suggestion(word, "keyword") for word in ("by", "as", "span("))
    if command in ("eval", "where", *_SUMMARIES):
        for name, (first, *_) in sorted(SEARCH_FUNCTIONS.items()):
            yield Suggestion(f"{name}(", "function", first.doc)
