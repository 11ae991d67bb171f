"""Runs every example of docs/search.md."""

import csv
import io
import re
from pathlib import Path

import pyarrow.csv
import pytest

import opsql
from opsql.translators.search.aggregates import AGGREGATES
from opsql.translators.search.registry import COMMANDS

DOCS = Path(__file__).parents[3] / "docs"
MANUAL = (DOCS / "search.md").read_text(encoding="utf-8")
EXAMPLES = re.findall(r"```search\n(.*?)\n```\n(?:```result\n(.*?)```)?", MANUAL, re.DOTALL)
CLAUSES = [
    re.fullmatch(r"\| `(.*)` \|([\d, ]*)\| .*", line).groups()
    for rows in re.findall(r"\| Clause .*\n.*\n((?:\|.*\n)+)", MANUAL)
    for line in rows.splitlines()
]


@pytest.fixture(scope="module")
def manual(tmp_path_factory):
    with opsql.connect(tmp_path_factory.mktemp("manual")) as connection:
        for name, text in re.findall(r"```csv (\w+)\n(.*?)```", MANUAL, re.DOTALL):
            connection.append(name, pyarrow.csv.read_csv(io.BytesIO(text.encode())))
        yield connection


@pytest.mark.parametrize(("clause", "ids"), CLAUSES)
def test_clause(manual, clause, ids):
    search = f"source=logs {clause} | fields id".replace("\\|", "|")
    assert ", ".join(str(row[0]) for row in manual.execute(search).fetchall()) == ids.strip()


@pytest.mark.parametrize(("search", "result"), EXAMPLES, ids=[search for search, _ in EXAMPLES])
def test_example(manual, search, result):
    cursor, written = manual.execute(search), io.StringIO()
    rows = [[column[0] for column in cursor.description], *cursor.fetchall()]
    csv.writer(written, lineterminator="\n").writerows(rows)
    assert written.getvalue() == result


def test_every_command_and_aggregate_is_described(manual):
    manual.execute("source=logs")
    pages = "".join(page.read_text(encoding="utf-8") for page in DOCS.glob("search*.md"))
    assert {*COMMANDS, *AGGREGATES} - set(re.findall(r"`(?:\[KIND\] )?(\w+)", pages)) == set()
