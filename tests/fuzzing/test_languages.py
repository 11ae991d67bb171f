"""Mutations of the manual's examples run, or are refused with an error of opsql's."""

import io
import re

import pyarrow.csv
import pytest

import opsql
from opsql.translators.search.functions import TOPICS
from tests.support.fuzzing import EFFORTS, Findings, mutated_texts
from tests.support.search_examples import DOCS, sample_rows
from tests.support.sql_cases import CASES
from tests.translators.search.functions.reference import EVENT

pytestmark = [pytest.mark.parametrize("effort", EFFORTS), pytest.mark.filterwarnings("ignore")]


def page(name):
    return (DOCS / name).read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def connection(tmp_path_factory):
    with opsql.connect(tmp_path_factory.mktemp("fuzzed"), timeout=10) as connection:
        for name, text in re.findall(r"```csv (\w+)\n(.*?)```", page("search.md"), re.DOTALL):
            connection.append(name, pyarrow.csv.read_csv(io.BytesIO(text.encode())))
        connection.append("app", sample_rows(page("search-extraction.md")))
        connection.append("t", [EVENT])
        yield connection


def run_all(connection, texts, language):
    findings = Findings()
    for text in texts:
        with findings.trying(text):
            connection.execute(text, language=language).fetchmany(100)
    findings.check()


def test_searches(connection, effort):
    manual = page("search.md") + page("search-extraction.md")
    samples = 8 * re.findall(r"```search\n(.*?)\n```", manual, re.DOTALL)
    examples = (row.example.partition(" → ")[0] for rows in TOPICS.values() for row in rows)
    samples += [f"source=t | eval x = {example}" for example in examples]
    run_all(connection, mutated_texts(samples, 600 * effort), "search")


def test_sql(connection, effort):
    samples = [case.statement for case in CASES if not case.statement.startswith("WITH e(")]
    samples += [
        re.sub(r"(FROM|JOIN) [eh]\b", r"\1 logs", case.line)
        for case in CASES
        if case.line.startswith("SELECT")
    ]
    run_all(connection, mutated_texts(samples, 600 * effort), "sql")


def test_scripts(effort):
    manual = page("processing.md") + page("processing-functions.md")
    samples = re.findall(r"```python\n(e_.*?)```", manual, re.DOTALL)
    calls = re.findall(r"`([a-z]+_\w+\(.*?\))`", manual)
    samples += [call if call.startswith("e_") else f'e_set("x", {call})' for call in calls]
    events = [
        {"message": 'a=1 b="x y" 10.0.0.1 [2024-03-01 10:00:00]', "a": "1", "n": "-2.5"},
        {"message": '{"a": [1, {"b": null}]}', "content": "x,y,z", "a": ""},
        {},
    ]
    findings = Findings()
    for script in mutated_texts(samples, 600 * effort):
        with findings.trying(script):
            opsql.Pipeline(script).run(events)
    findings.check()
