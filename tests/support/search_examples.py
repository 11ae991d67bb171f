"""The examples of the search language's reference pages, and two ways to run them."""

import json
import math
import re
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pytest

import opsql
from opsql.schema import POSITION, Field, TableSchema
from opsql.translators.search import SearchContext, translate_search
from opsql.translators.search.values import from_arrow, identifier, literal

DOCS = Path(__file__).parents[2] / "docs"


def written(value):
    """A value as the reference pages show it."""
    match value:
        case None | bool():
            return json.dumps(value)
        case str():
            return "'" + value.replace("\n", r"\n") + "'"
        case float() if math.isfinite(value):
            return repr(float(f"{value:.7g}"))
        case datetime():
            return str(value.astimezone(UTC).replace(tzinfo=None))
        case list():
            return f"[{', '.join(map(written, value))}]"
    return str(value)


def searcher(connection):
    def search(text):
        cursor = connection.cursor()
        cursor.execute(text)
        names = [column[0] for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

    return search


def trino_searcher(server, name, rows):
    """Runs the SQL of a search on Trino as it stands, over one table that holds the rows."""
    table = pa.Table.from_struct_array(
        pa.array([row | {POSITION: n} for n, row in enumerate(rows)])
    )
    table = table.flatten()
    fields = [
        Field(f.name, f.type, path=tuple(f.name.split(".")), hidden=f.name == POSITION)
        for f in table.schema
    ]
    cursor = server.connect().cursor()

    def cell(value, field):
        items = value if isinstance(value, list) else None
        sql = f"ARRAY[{', '.join(literal(i).sql for i in items)}]" if items else literal(value).sql
        return f"CAST({sql} AS {from_arrow(field.type).sql})"

    values = ", ".join(
        f"({', '.join(map(cell, row.values(), fields, strict=True))})" for row in table.to_pylist()
    )
    columns = ", ".join(identifier(field.name) for field in fields)

    def run(query):
        sql = query.sql(dialect="trino")
        rest = f", {sql.removeprefix('WITH ')}" if sql.startswith("WITH ") else f" {sql}"
        cursor.execute(f"WITH {name} ({columns}) AS (VALUES {values}){rest}")
        found = cursor.fetchall()
        names = [column[0] for column in cursor.description]
        return {name: [row[place] for row in found] for place, name in enumerate(names)}

    now = datetime.now(UTC)
    context = SearchContext(
        describe=lambda _: TableSchema(tuple(fields)),
        list_tables=lambda _: [name],
        fetch=lambda query: pa.table(run(query)),
        now=lambda: now,
    )

    def search(text):
        found = run(translate_search(text, context).query)
        return [dict(zip(found, row, strict=True)) for row in zip(*found.values(), strict=True)]

    return search


def sample_rows(page):
    [block] = re.findall(r"```jsonl\n(.*?)```", page, re.DOTALL)
    return [json.loads(line) for line in block.splitlines()]


def searches_with_answers(page):
    """Each search of a page, with the rows of the table under it."""
    for search, table in re.findall(r"```search\n(.*?)\n```\n((?:\|[^\n]*\n)+)", page, re.DOTALL):
        names, _, *rows = (line[2:-2].split(" | ") for line in table.splitlines())
        yield search, [dict(zip(names, row, strict=True)) for row in rows]


@pytest.fixture(scope="module", params=["opsql", pytest.param("trino", marks=pytest.mark.services)])
def searching(request, tmp_path_factory):
    """Given a table's rows, gives a function that searches them, on opsql or on Trino."""
    if request.param == "trino":
        server = request.getfixturevalue("trino")
        yield lambda rows, name="t": trino_searcher(server, name, rows)
        return
    with opsql.connect(tmp_path_factory.mktemp("home")) as connection:

        def over(rows, name="t"):
            connection.cursor().execute(f"DROP TABLE IF EXISTS {name}")
            connection.append(name, rows)
            return searcher(connection)

        yield over
