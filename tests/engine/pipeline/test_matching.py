"""Both linear engines must find what a backtracking engine finds."""

import re
from itertools import product

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opsql
from opsql.engine.pipeline import regexes
from opsql.engine.pipeline.automaton import machine
from opsql.engine.pipeline.regexes import compile_regex, expand_grok

ATOMS = [*"abB .", r"\d", r"\w", r"\S", "[^a]", "[a-c1]", r"\.", "(?i:b)", "(?s:.)"]
REPEATS = ["", "", "", "*", "+", "?", "*?", "+?", "??", "{2}", "{1,2}", "{,2}?", "{2,}"]
TEXTS = ["".join(w) for n in range(4) for w in product("ab1 ", repeat=n)]
TEXTS += ["aab.B1\nb", "abab abab", "a1é", "éa", "ab" * 40, None]


def repeated(parts):
    return st.tuples(parts, st.sampled_from(REPEATS)).map("".join)


def grouped(parts):
    ways = st.lists(st.lists(parts, max_size=3).map("".join), min_size=1, max_size=3).map("|".join)
    return repeated(st.tuples(st.sampled_from(["(", "(", "(?:"]), ways, st.just(")")).map("".join))


PARTS = repeated(st.sampled_from(ATOMS)) | st.sampled_from([r"\b", "^", r"\Z"])
PATTERNS = st.lists(st.recursive(PARTS, grouped, max_leaves=6), min_size=1, max_size=4).map("".join)


def assert_as_python(pattern, texts):
    found = machine.match_starts(compile_regex(pattern).linear, pl.Series(texts))
    if found is None:
        return None
    groups, undecided = found
    python = compile_regex(pattern)._backtracking if "(?#" in pattern else re.compile(pattern)
    for row, got in enumerate(zip(*groups, strict=True)):
        if row not in undecided:
            match = texts[row] is not None and python.match(texts[row])
            assert got == ((match[0], *match.groups()) if match else (None,) * len(got)), texts[row]
    return [texts[row] for row in undecided]


@settings(max_examples=150)
@given(PATTERNS)
def test_the_automaton_agrees_with_python(pattern):
    assert not any(map(str.isascii, assert_as_python(pattern, TEXTS) or []))


@pytest.mark.parametrize(
    ("sample", "pattern"),
    [
        ("Linux", "%{SYSLOGLINE}"),
        ("Apache", "%{HTTPD20_ERRORLOG}"),
        (
            "Hadoop",
            r"%{TIMESTAMP_ISO8601:t} %{LOGLEVEL:l} \[%{DATA:x}\] %{JAVACLASS:c}: %{DATA:m}$",
        ),
    ],
)
def test_the_automaton_reads_real_logs(shared, sample, pattern):
    lines = (shared / f"samples/loghub/{sample}_2k.log").read_text().splitlines()
    assert assert_as_python(expand_grok(pattern, None, False), lines) == []


def test_a_pattern_with_too_many_states_is_left_to_polars(monkeypatch):
    monkeypatch.setattr(machine, "_MAX_STATES", 50)
    texts = [f"{number:016b}" for number in range(300)]
    assert assert_as_python("([01]*)1([01]{7})", texts)


def test_a_large_batch_equals_its_lines_taken_alone():
    pipeline = opsql.Pipeline('e_grok("m", "%{IP:ip} %{WORD:verb}(?: %{INT:n:int})?")')
    lines = ["192.0.2.1 GET 7", "é 192.0.2.2 PUT", "192.0.2.3 été", "x192.0.2.4 GET", "none", ""]
    events = [{"m": line} for line in lines] + [{"other": "1"}]
    alone = [pipeline.run([event])["default"][0] for event in events]
    assert [event.get("ip") for event in alone[:4]] == ["192.0.2.1", "192.0.2.2", None, "192.0.2.4"]
    assert pipeline.run(events * 1000)["default"] == alone * 1000


def test_a_line_that_would_stall_a_backtracking_engine_is_just_unmatched():
    pipeline = opsql.Pipeline('e_grok("m", "%{DATA:a} %{DATA:b} %{DATA:c} %{DATA:d} %{INT:n}!")')
    event = {"m": "a " * 50_000}
    assert pipeline.run([event]) == {"default": [event]}


def test_lookaround_runs_under_a_time_limit(monkeypatch):
    monkeypatch.setattr(regexes, "TIME_LIMIT_SECONDS", 0.05)
    pipeline = opsql.Pipeline(r'e_regex("m", r"(?<=:)(?P<x>(a|aa)+)\1$")')
    targets = pipeline.run([{"m": ":aaaa"}, {"m": ":" + "a" * 200 + "!"}])
    assert targets["default"] == [{"m": ":aaaa", "x": "aa"}]
    assert "timed out" in targets["_errors"][0]["reason"]
