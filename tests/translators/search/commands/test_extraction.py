"""The commands of docs/search-extraction.md."""

import json
import re

import pytest

import opsql
from opsql.errors import TextError
from tests.support.search_examples import (
    DOCS,
    sample_rows,
    searcher,
    searches_with_answers,
    written,
)

PAGE = (DOCS / "search-extraction.md").read_text(encoding="utf-8")


def column(search, pipes, name="m"):
    return [row[name] for row in search(f"source=t | {pipes} | fields `{name}`")]


def messages(*texts):
    return [{"message": text} for text in texts]


def test_each_example_of_the_reference(searching):
    search, examples = searching(sample_rows(PAGE), "app"), dict(searches_with_answers(PAGE))
    assert len(examples) == PAGE.count("```search")
    found = {
        text: [{k: written(v) for k, v in row.items()} for row in search(text)] for text in examples
    }
    assert found == examples


def test_rex_tells_an_empty_match_from_none(searching):
    search = searching(messages("a= a=2 a=3", "b", None))
    assert column(search, r'rex "a=(?<m>\d*)"') == ["", None, None]
    assert column(search, r'rex "a=(?<m>\d+)" max_match=0') == [["2", "3"], None, None]
    assert column(search, r'rex "a=(?<m>\d*)" max_match=2') == [["", "2"], None, None]


@pytest.mark.parametrize(
    "pattern",
    [r"a+ (?P<x>a)", r"(?i)(?:Z|A(a (?P<x>\w)))(?P<y>.)", r"z|[(|]+(?P<x>é(?P<y>b))"],
)
def test_offsets_are_those_of_pythons_re(searching, pattern):
    text = "日 aa a(|éb"
    match = re.search(pattern, text)
    wanted = "&".join(
        f"{name}={match.start(name)}-{match.end(name) - 1}" for name in match.groupdict()
    )
    assert column(searching(messages(text)), f'rex "{pattern}" offset_field=m') == [wanted]


def test_sed(searching):
    search = searching(messages("a/b\nA/b a/b"))
    scripts = {
        r"s/a\/(b)/\10/": "b0\nA/b a/b",
        r"s#a/b#-#gi": "-\n- -",
        r"s/^A|b$/_/": "a/b\nA/b a/_",
        r"y/ab/xy/": "x/y\nA/y x/y",
    }
    found = {script: column(search, f'rex mode=sed "{script}"', "message")[0] for script in scripts}
    assert found == scripts


def test_parse_needs_the_whole_value_and_grok_does_not(searching):
    search = searching(messages("id 7", "id 7!", None))
    assert column(search, r'parse message "id (?<m>\d)|x"') == ["7", "", ""]
    assert column(search, 'grok message "id %{INT:m}|x%{WORD:m}"') == ["7", "7", ""]


def test_spath_finds_every_scalar_whatever_the_text_holds(searching):
    first = {"a": {'k ,~"[': 'x": {'}, "list": [1, {"b": [True, 2.5]}], "a.n": 1, "empty": []}
    second = {"a": {"n": "two"}, "a.n": None}
    search = searching(messages(json.dumps(first, indent=1), json.dumps(second), "{broken", "5"))
    rows = search("source=t | spath | fields - message")
    assert [{k: v for k, v in row.items() if v is not None} for row in rows] == [
        {'a.k ,~"[': 'x": {', "a.n": "1", "list{}": "1", "list{}.b{}": "[true, 2.5]"},
        {"a.n": "two"},
        {},
        {},
    ]


def test_logfmt_reads_quotes_and_keeps_what_a_row_lacks(searching):
    rows = messages(r'err="said \"a=1\"" a=2 url=/x?b=3 größe=', "no pairs", 'host=b cut="oh')
    search = searching([row | {"host": "a"} for row in rows])
    found = search("source=t | logfmt | fields - message")
    assert [{k: v for k, v in row.items() if v is not None} for row in found] == [
        {"host": "a", "err": 'said "a=1"', "a": "2", "url": "/x?b=3", "größe": ""},
        {"host": "a"},
        {"host": "b", "cut": "oh"},
    ]
    assert column(search, "logfmt fields a, absent", "absent") == [None] * 3


def test_convert(searching):
    search = searching(messages("1,234.5", "3g", "12 sec", "2+01:00:05", "10:30.5", "n/a"))
    wanted = {
        "auto": [1234.5, 3 * 2**20, 12, 2, 10, None],
        "num": [1234.5, 3, 12, 2, 10, None],
        "rmcomma": [1234.5, None, None, None, None, None],
        "memk": [None, 3 * 2**20, None, None, None, None],
        "dur2sec": [None, None, None, 176405, None, None],
        "mstime": [None, None, None, None, 630.5, None],
    }
    rows = search(
        f"source=t | convert {', '.join(f'{name}(message) as {name}' for name in wanted)}"
    )
    assert {name: [row[name] for row in rows] for name in wanted} == wanted
    by_day = 'convert timeformat="%d %b %Y"'
    there_and_back = f"eval m = 86400 | {by_day} ctime(m) | {by_day} mktime(m)"
    assert column(search, f"head 1 | {there_and_back}") == [86400]
    assert search("source=t | head 1 | eval n = '5' | convert none(n), rmunit(*)") == [
        {"message": 1, "n": "5"}
    ]


def test_replace_takes_other_characters_as_they_are(searching):
    search = searching(messages("a.c (x)\n$1", "abc (x)", "2*3"))
    assert column(
        search, r'replace "a.c (*)*" with "$*1*", "\*" with "x" in message', "message"
    ) == [
        "$x1\n$1",
        "abc (x)",
        "2x3",
    ]


def test_fillnull_without_fields_turns_no_number_into_text(searching):
    search = searching([{"n": 1, "s": None}, {"n": None, "s": "a"}])
    assert search("source=t | fillnull") == [{"n": 1, "s": "0"}, {"n": 0, "s": "a"}]
    assert search("source=t | fillnull value=n/a") == [{"n": 1, "s": "n/a"}, {"n": None, "s": "a"}]
    assert column(search, "fillnull with 'none' in n, s", "n") == ["1", "none"]


def test_mvexpand_keeps_the_order_of_rows_and_elements(searching):
    search = searching(messages("c,a,b", "", "z,y", None))
    assert column(search, "eval m = split(message, ',') | mvexpand m limit=2") == [
        "c",
        "a",
        "z",
        "y",
    ]
    assert column(search, "head 1 | eval l = split(message, ',') | expand l as m | head 2") == [
        "c",
        "a",
    ]


def test_foreach_folds_several_fields_at_once(searching):
    search = searching(messages("[1, 2.5]", "no"))
    fold = "eval m = m + x * <<ITER>>, seen = seen . x . ';'"
    found = search(
        f"source=t | eval m = 0, seen = '' | foreach mode=json_array itemstr=x message "
        f"[ {fold} ] | fields m, seen"
    )
    assert found == [{"m": 2.5, "seen": "1;2.5;"}, {"m": 0, "seen": ""}]


def test_foreach_names_what_the_wildcards_matched(searching):
    search = searching([{"cpu_max": 2, "disk_min": 3}])
    block = "eval <<MATCHSEG2>> = <<MATCHSEG1>> . ' of <<FIELD>>=' . <<FIELD>>"
    assert search(f"source=t | foreach *_* [ {block} ] | fields max, min") == [
        {"max": "cpu of cpu_max=2", "min": "disk of disk_min=3"}
    ]


@pytest.fixture(scope="module")
def search(tmp_path_factory):
    with opsql.connect(tmp_path_factory.mktemp("home")) as connection:
        wide = {f"k{n}": n for n in range(1001)}
        items = [{"sku": "a", "count": 1}, {"sku": "b", "count": 2}]
        connection.append("t", [{"message": json.dumps(wide), "host": "a", "items": items}])
        yield searcher(connection)


def test_an_array_of_objects_expands_to_objects(search):
    found = search("source=t | expand items as item | flatten item | fields item.sku, count")
    assert found == [{"item.sku": "a", "count": 1}, {"item.sku": "b", "count": 2}]


@pytest.mark.parametrize(
    ("pipe", "reason", "blamed"),
    [
        ('rex field=hots "(?<a>.)"', "did you mean 'host'", "hots"),
        ('rex "(.)"', "needs a named group", '"(.)"'),
        ('rex "(?<a>.)(?=b)"', "not an RE2", '"(?<a>'),
        ('rex "(?<a>.)+" offset_field=at', "group that repeats", "rex"),
        ('rex mode=sed "s/a/b"', "expected s/regex/text/", '"s/'),
        ('grok "%{NUMBRE:n}"', "did you mean 'NUMBER'", '"%'),
        ('regex host="["', "not an RE2", '"["'),
        ("spath", "more than 1000 keys", "spath"),
        ("fields host | logfmt", "no message field", "logfmt"),
        ("convert nmu(host)", "did you mean 'num'", "nmu"),
        ('replace "*-*" with "*" in host', "needs 2 of *", '"*" in'),
        ("flatten host", "needs an object", "host"),
        ("foreach host [ head 1 ]", "only eval", "head"),
        ("patterns method=brain pattern='a'", "goes with method=simple_pattern", "'a'"),
    ],
)
def test_a_mistake_is_pointed_at(search, pipe, reason, blamed):
    text = f"source=t | {pipe}"
    with pytest.raises(TextError, match=re.escape(reason)) as raised:
        search(text)
    assert text[raised.value.column - 1 :].startswith(blamed)
