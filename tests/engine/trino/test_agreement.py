"""Trino, as the executor, gives the embedded engine's answers or refuses by name."""

import io
import re
import runpy
from concurrent.futures import ThreadPoolExecutor

import pyarrow.csv
import pytest

import opsql
from opsql.errors import DatabaseError, NotSupportedError
from opsql.translators.search.functions import TOPICS
from tests.support import sql_cases
from tests.support.random_queries import check_random_queries
from tests.support.search_examples import DOCS, sample_rows, searches_with_answers
from tests.support.sql_cases import CASES, agree
from tests.translators.search.functions import reference as function_reference

pytestmark = pytest.mark.cluster


def in_parallel(work, items):
    """Trino spends most of a small query waiting."""
    with ThreadPoolExecutor(4) as pool:
        return list(filter(None, pool.map(work, items)))


def differences(here, there, texts):
    """And the refusals."""

    def compare(text):
        expected = here.execute(text).fetch_arrow_table()
        try:
            found = there.execute(text).fetch_arrow_table()
        except NotSupportedError as refusal:
            return str(refusal).partition(" cannot run")[0]
        rows = [[list(row.values()) for row in table.to_pylist()] for table in (found, expected)]
        return not (found.schema == expected.schema and agree(*rows)) and (text, *rows)

    return in_parallel(compare, texts)


def test_the_cases_of_the_ppl_reference(shared, here, there):
    runner = runpy.run_path(str(shared / "conformance/run_ppl.py"))
    runner["load_tables"](here, shared / "conformance/ppl/tables")
    for name in here.engine.store.store.tables():
        here.engine.store.store.seal(name)
    cases = runner["read_lines"](shared / "conformance/ppl/cases.jsonl")
    passing = [case for case in cases if not runner["failure"](here, case)]
    assert len(passing) > 350
    assert in_parallel(lambda case: runner["failure"](there, case), passing) == []


def test_the_examples_of_the_search_manual(here, there):
    manual = (DOCS / "search.md").read_text(encoding="utf-8")
    for name, text in re.findall(r"```csv (\w+)\n(.*?)```", manual, re.DOTALL):
        here.append(name, pyarrow.csv.read_csv(io.BytesIO(text.encode())))
    extraction = (DOCS / "search-extraction.md").read_text(encoding="utf-8")
    here.append("app", sample_rows(extraction))
    here.append("t", [function_reference.EVENT])
    searches = re.findall(r"```search\n(.*?)\n```", manual, re.DOTALL)
    searches += [search for search, _ in searches_with_answers(extraction)]
    for rows in TOPICS.values():
        examples = (f"_x{n} = {row.example.partition(' → ')[0]}" for n, row in enumerate(rows))
        searches.append(f"source=t | eval {', '.join(examples)} | fields _x*")
    assert len(searches) > 30
    assert differences(here, there, searches) == []


def test_the_sql_cases(home):
    def run(case):
        with opsql.connect(home, engine="trino", zone=case.zone) as connection:
            try:
                bound = sql_cases.bind(case.statement, zone=case.zone)
                types = [column.type for column in bound.columns]
                table = connection.execute(case.statement).fetch_arrow_table()
                answer = case.answer(map(str, types), sql_cases.rows_of(table, types))
            except NotSupportedError:
                return "refused"
            except DatabaseError:
                answer = sql_cases.ERROR
        return not agree(answer, case.recorded) and (case.line, answer)

    outcomes = in_parallel(run, CASES)
    assert [outcome for outcome in outcomes if outcome != "refused"] == []
    assert len(outcomes) < len(CASES) / 40


def test_random_queries(there, source, reference):
    for name, rows in source.tables.items():
        there.append(name, rows[: len(rows) // 2])
        there.engine.store.store.seal(name)
        there.append(name, rows[len(rows) // 2 :])
    check_random_queries(there, reference, "logs", "hosts", range(7000, 7006))


TEXTS = [
    "STRASSE",
    "Straße",
    "ſ 5K",
    "naïve café",
    "a\n",
    "é1 ٣",
    "x{y",
    "日志系统",
    "a b\x0b",
    "[&]",
    None,
]
PATTERNS = [
    r"a$", r"(?m)a$", r"\bve\b", r"\w+", r"\d", r"[^\d\s]+", r"\S+", r"[\W]", r"[[:alpha:]]+",
    r"\pL+", r"\PL", r"\p{Han}", r"x{y", r"[[&&]", r"\Q[&\E", r"(?P<first>.)\B", r"\v", r"\x{65e5}",
    r"(?s)a.", r"(?i)CAFÉ", r"(?i)strasse", r"(?i)(?P<st>ss)+",
]  # fmt: skip


def test_words_and_patterns_mean_the_same(here, there):
    here.append("texts", [{"n": n, "message": text} for n, text in enumerate(TEXTS)])
    words = ["strasse", "straße", "s", "5k", "NAÏVE caf*", "志系", "é?", "&", "ve"]
    tests = [f"match_text('{word}')" for word in words]
    tests += [f"regexp_extract_all(message, '{pattern}')" for pattern in PATTERNS]
    tests += ["json_extract_scalar('{\"a\": 1, ' || coalesce(message, ''), '$.a')"]
    queries = [f"SELECT {test} FROM texts ORDER BY n" for test in tests]
    assert differences(here, there, queries) == []


def test_what_would_differ_is_refused_by_name(here, there):
    queries = [
        "SELECT sha224(X'00')",
        "SELECT regexp_replace('ab', 'a*', '-')",
        "SELECT json_extract('[1e30]', '$')",
    ]
    assert differences(here, there, queries) == [
        "sha224",
        "regexp_replace with a pattern that can match nothing",
        "catalog far: JSON with a very large or small number",
    ]
