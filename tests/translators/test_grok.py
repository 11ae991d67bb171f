import ipaddress
import re

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opsql.errors import ProgrammingError
from opsql.translators.grok import expand, library


def test_every_pattern_suits_re2_and_captures_only_by_name():
    for name in library():
        grok = expand(f"%{{{name}}}")
        pc.match_substring_regex(pa.array([""]), grok.regex)
        assert re.compile(grok.regex).groups == len(grok.captures), name


@given(st.ip_addresses())
def test_an_address_is_found_whole(address):
    for text in {str(address), address.exploded}:
        found = re.search(expand("%{IP:ip}").regex, f"from {text} port 22")
        assert ipaddress.ip_address(found["ip"]) == address


def test_captures_keep_their_field_and_type():
    grok = expand("%{INT:[http][status]:int} %{WORD:a} (?<a>x)")
    assert [(c.field, c.type) for c in grok.captures] == [
        ("http.status", "int"),
        ("a", "text"),
        ("a", "text"),
    ]
    assert re.match(grok.regex, "404 gone x").groups() == ("404", "gone", "x")


def test_escape_makes_the_text_between_patterns_literal():
    assert re.match(expand("[%{INT:n}]", escape=True).regex, "[7]")["n"] == "7"


@pytest.mark.parametrize(
    ("pattern", "extend", "reason"),
    [
        ("%{IPORHOS}", {}, "did you mean 'IPORHOST'"),
        ("%{INT:n:number}", {}, "unknown grok type"),
        ("%{A}", {"A": "x%{A}"}, "contains itself"),
        ("%{A30}", {"A0": "x"} | {f"A{n + 1}": f"%{{A{n}}}" * 2 for n in range(30)}, "grows past"),
    ],
)
def test_mistakes_are_named(pattern, extend, reason):
    with pytest.raises(ProgrammingError, match=reason):
        expand(pattern, extend)
