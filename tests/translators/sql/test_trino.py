"""The same statements on opsql, through its driver, and on a real Trino."""

import re
from zipfile import ZipFile

import pytest
from trino.exceptions import TrinoQueryError

import opsql
from opsql.errors import DataError, ProgrammingError
from opsql.translators.sql.functions import AGGREGATES, REFUSED, SCALARS, WINDOW_FUNCTIONS
from tests.support.services import SERVICES
from tests.support.sql_cases import CASES, ERROR, agree, bind, rows_of

pytestmark = pytest.mark.services

TPCH_PREFIXES = {
    "customer": "c",
    "lineitem": "l",
    "nation": "n",
    "orders": "o",
    "part": "p",
    "partsupp": "ps",
    "region": "r",
    "supplier": "s",
}


@pytest.fixture(scope="module")
def home(trino, tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    settings = "".join(f'{key} = "{value}"\n' for key, value in trino.settings.items())
    (folder / "opsql.toml").write_text(f"[catalogs.remote]\n{settings}")
    return folder


@pytest.fixture(scope="module")
def connection(home):
    with opsql.connect(home) as connection:
        yield connection


def test_there_are_at_least_500_different_statements():
    assert len({case.statement for case in CASES}) >= 500


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.line[:60])
def test_both_give_the_same_answer(case, trino, connection):
    with trino.connect(timezone=case.zone) as remote:
        cursor = remote.cursor(legacy_primitive_types=True)
        try:
            rows = cursor.execute(case.statement).fetchall()
            theirs = case.answer((column[1] for column in cursor.description), rows)
        except TrinoQueryError:
            theirs = ERROR
    connection.execute(f"SET TIME ZONE '{case.zone}'")
    try:
        table = connection.execute(case.statement).fetch_arrow_table()
        types = [column.type for column in bind(case.statement, zone=case.zone).columns]
        ours = case.answer(map(str, types), rows_of(table, types))
    except DataError, ProgrammingError:
        ours = ERROR
    assert agree(ours, theirs), (ours, theirs)
    assert agree(case.recorded, theirs), f"the case file should say {theirs}"


def test_each_of_trinos_functions_is_supported_or_refused_by_name(trino):
    theirs = {row[0] for row in trino.execute("SHOW FUNCTIONS")}
    assert len(theirs) > 250
    assert theirs <= {*SCALARS, *AGGREGATES, *WINDOW_FUNCTIONS, *REFUSED}


@pytest.fixture(scope="module")
def tpch(trino, connection):
    """Copies the tables into the store, under the standard's column names. Gives the queries."""
    trino.execute("CREATE SCHEMA IF NOT EXISTS memory.standard")
    for table, prefix in TPCH_PREFIXES.items():
        names = [row[0] for row in trino.execute(f"DESCRIBE tpch.tiny.{table}")]
        columns = ", ".join(f"{name} AS {prefix}_{name}" for name in names)
        view = f"memory.standard.{table}"
        trino.execute(f"CREATE OR REPLACE VIEW {view} AS SELECT {columns} FROM tpch.tiny.{table}")
        connection.execute(
            f'CREATE TABLE {table} AS SELECT * FROM remote."memory.standard".{table}'
        )
    (library,) = SERVICES.glob("trino-434/opt/trino-server/plugin/tpch/tpch-*.jar")
    with ZipFile(library) as jar:
        found = (re.search(r"/q(\d+)\.sql$", name) for name in jar.namelist())
        return {int(name[1]): jar.read(name.string).decode() for name in found if name}


@pytest.mark.parametrize("number", range(1, 23))
def test_tpch(number, tpch, trino, connection):
    query = re.sub(
        r"CREATE OR REPLACE VIEW (\w+) AS(.*?);",
        r"WITH \1 AS (\2)",
        tpch[number].rstrip("; \n"),
        flags=re.S,
    )
    # Query 15 tests two sums of doubles for equality, which holds only if both add in one order.
    query = re.sub(r"(sum\(.*\)) AS total_revenue", r"round(\1, 4) AS total_revenue", query)
    with trino.connect(schema="standard") as remote:
        theirs = remote.cursor().execute(query).fetchall()
    ours = connection.execute(query).fetchall()
    assert theirs
    assert agree([list(row) for row in ours], theirs), (ours[:3], theirs[:3])
