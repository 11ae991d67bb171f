import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

import opsql
from opsql.translators.sql.functions import SECTIONS
from opsql.translators.sql.reference import reference_page
from tests.support.sql_cases import CASES

DOCS = Path(__file__).parents[3] / "docs"
EXAMPLES = re.findall(r"```sql\n(.*?)```", (DOCS / "sql.md").read_text(encoding="utf-8"), re.S)


@pytest.fixture(scope="module")
def connection(tmp_path_factory):
    event = {
        "ts": datetime.now(UTC).isoformat(),
        "host": "web-1",
        "status": 503,
        "took": 1.5,
        "tags": ["Edge"],
        "http": {"method": "GET"},
        "message": "Connection refused",
    }
    with opsql.connect(tmp_path_factory.mktemp("home")) as connection:
        connection.append("logs", [event])
        yield connection


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example[:40])
def test_each_example_finds_the_event(example, connection):
    assert len(connection.execute(example).fetchall()) == 1


def test_the_reference_page_is_up_to_date():
    assert (DOCS / "sql-functions.md").read_text(encoding="utf-8") == reference_page()


def test_each_of_trinos_functions_is_in_a_case():
    words = set(re.findall(r"\w+", " ".join(case.line for case in CASES).lower()))
    documented = (row for rows in SECTIONS.values() for row in rows if row.doc)
    untried = {row.names[0] for row in documented if words.isdisjoint(row.names)}
    assert untried == {"current_user", "match_text", "sha224", "sha384", "time_bucket", "version"}
