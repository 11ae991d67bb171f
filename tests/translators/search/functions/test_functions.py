import hashlib
import json
import re
from datetime import date, timedelta

import pytest

import opsql
from opsql.errors import TextError
from opsql.translators.search.functions import TOPICS, relevance
from tests.support.search_examples import searcher, written
from tests.translators.search.functions import reference


def evaluate(search, expressions):
    """For each row, what the expressions give."""
    assignments = ", ".join(f"_x{n} = {text}" for n, text in enumerate(expressions))
    rows = search(f"source=t | eval {assignments} | fields _x*")
    return [list(row.values()) for row in rows]


def check(search, examples):
    wanted = dict(example.split(" → ") for example in examples)
    [row] = evaluate(search, wanted)
    assert dict(zip(wanted, map(written, row), strict=True)) == wanted


@pytest.fixture(scope="module")
def connection(tmp_path_factory):
    with opsql.connect(tmp_path_factory.mktemp("home")) as connection:
        connection.append("t", [reference.EVENT])
        yield connection


def test_the_reference_page_is_current():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.page()


@pytest.mark.parametrize("topic", [t for t, rows in TOPICS.items() if rows is not relevance.ROWS])
def test_each_example_of_the_reference(searching, topic):
    check(searching([reference.EVENT]), [row.example for row in TOPICS[topic]])


def test_each_example_of_a_full_text_condition(connection):
    check(searcher(connection), [row.example for row in relevance.ROWS])


@pytest.mark.parametrize("bits", [224, 384])
def test_the_digests_that_trino_lacks(connection, bits):
    digest = hashlib.new(f"sha{bits}", "é".encode()).hexdigest()
    assert evaluate(searcher(connection), [f"sha2('é', {bits})"]) == [[digest]]


EDGES = {
    "nulls": r"""
        length(none) → null
        concat('a', none) → null
        tostring(none, 'commas') → null
        tostring(none, 'duration') → null
        strftime(none, '%F') → null
        json_valid(none) → null
        json_set(none, 'a', 1) → null
        mvappend(none) → null
        mvindex(split(none, ','), 0, 1) → null
        max(none, none) → null
        isempty(split('', ',')) → true
        nullif(3, '3') → null
    """,
    "text that does not fit": r"""
        cast(word as int) → null
        cast(word as ip) → null
        cast(word as timestamp) → null
        hour(word) → null
        tonumber(word, 8) → null
        conv(word, 10, 2) → null
        cidrmatch(word, '10.0.0.0/8') → null
        json_extract(word, 'a') → null
        json_delete(word, 'a') → null
        json_keys('[1]') → null
        str_to_date(word, '%Y') → null
        convert_tz('2023-02-29 00:00', '+00:00', '+01:00') → null
    """,
    "numbers": r"""
        pow(-8, 0.5) → null
        acos(2) → null
        divide(1, zero) → null
        cot(zero) → null
        rint(-3.5) → -4.0
        truncate(0.29, 2) → 0.29
        truncate(-1299, -2) → -1200
        round(2.567, zero + 2) → 2.57
        tostring(-1234567.891, 'commas') → '-1,234,567.89'
        tostring(-61999, 'duration_millis') → '-00:01:01'
        tostring(360000, 'duration') → '100:00:00'
        cast(zero as boolean) → false
        max(10, 'a', 9) → 'a'
    """,
    "strings": r"""
        right('ab', 5) → 'ab'
        right('ab', 0) → ''
        locate('z', 'abc', 2) → 0
        replace('ab', '(?<first>a)', '${first}1\$') → 'a1$b'
        replace('it''s', "'", '{0}') → 'it{0}s'
        like('C:\temp', 'c:\t%') → true
        like('5%', '5\%') → true
        like('Ab', 'a%', true) → false
        split('日志', '') → ['日', '志']
        cast('2001:DB8:0:0:0:0:0:1' as ip) → '2001:db8::1'
        cidrmatch('2001:db8::/32', '2001:db8::1') → true
    """,
    "times": r"""
        hour(stamp) → 23
        day(stamp) → 9
        microsecond(stamp) → 123456
        date_format(stamp, '%s.%f') → '00.123456'
        tostring(timestamp(stamp)) → '2024-03-09 23:30:00.123456'
        extract(minute_microsecond from stamp) → 3000123456
        date_format(stamp, '%D %w %% %q {0}') → '9th 6 % q {0}'
        strftime(timestamp(stamp), '%e|%s|%9N|%Z') → ' 9|1710027000|123456000|UTC'
        timestampdiff(microsecond, '2024-03-09 23:30', stamp) → 123456
        unix_timestamp(19700101000001.5) → 1.5
        from_unixtime(1710027000000) → null
        makedate(2024, 0) → null
        maketime(24, 0, 0) → null
        time(date(stamp)) → 00:00:00
        year(date('1500-06-01')) → 1500
        period_add(6912, 1) → 207001
    """,
    "arrays": r"""
        mvindex(array(1, 2), 2) → null
        mvindex(array(1, 2), -3) → null
        mvindex(array(1, 2, 3), -9, 9) → [1, 2, 3]
        mvindex(array(1, 2, 3), 2, 0) → []
        transform(array(), (x, i) -> i) → []
        transform(array(1, 2), x -> mvjoin(transform(array(5), y -> x * y), '')) → ['5', '10']
        reduce(array('a', 'b'), '', (all, x) -> x . all) → 'ba'
        mvappend(1, array(2.5), word) → ['1', '2.5', 'nine']
        mvcount(word) → 1
        mvzip(array('a'), array()) → []
    """,
    "JSON": r"""
        json_extract('{"a.b":{"c d":1.5}}', "['a.b']['c d']") → '1.5'
        json_extract('{"a":null}', 'a') → null
        json_extract('{"a":[{"b":[1]},{},{"b":[2,3]}]}', 'a{}.b{}') → '[1,2,3]'
        json_extract('{"a":"x"}', 'a', 'b') → '["x",null]'
        json_set('{"a":[{"b":1},5]}', 'a{}.b', none) → '{"a":[{"b":null},5]}'
        json_set('{"a":[1]}', 'a{3}', 2, 'b.c', 2) → '{"a":[1]}'
        json_delete('{"a":[1,2],"n":null}', 'a{}') → '{"a":[],"n":null}'
        json_append('{"a":1}', 'a', 2) → '{"a":1}'
        json_extend('[1]', '', array(2, 3)) → '[1,2,3]'
        json_object('say "hi"', date(stamp)) → '{"say \"hi\"":"2024-03-09"}'
    """,
}


@pytest.mark.parametrize("topic", EDGES)
def test_edge_values(searching, topic):
    event = {"zero": 0, "word": "nine", "stamp": "2024-03-10T01:30:00.123456+02:00", "none": None}
    search = searching([event, event | {"none": "x"}])
    examples = [line.strip() for line in EDGES[topic].strip().splitlines()]
    check(lambda text: search(text.replace("|", "| head 1 |", 1)), examples)


def test_weeks_agree_with_the_calendar_around_every_kind_of_new_year(searching):
    kinds = {(date(year, 1, 1).weekday(), year % 4 == 1): year for year in range(2001, 2029)}
    days = [date(year, 1, 1) + timedelta(n) for year in kinds.values() for n in range(-3, 7)]
    search = searching([{"day": f"{day} 12:00"} for day in days])
    found = evaluate(search, ["week(day)", "week(day, 5)", "week(day, 3)", "yearweek(day, 1)"])
    assert found == [
        [int(f"{day:%U}"), int(f"{day:%W}"), int(f"{day:%V}"), int(f"{day:%G%V}")] for day in days
    ]


def test_times_are_read_and_shown_in_the_zone_of_the_query(tmp_path):
    with opsql.connect(tmp_path, zone="America/New_York") as connection:
        connection.append("t", [{"ts": "2024-03-10T03:30:00Z", "text": "2024-07-01 09:00:00"}])
        examples = """
            hour(ts) → 22
            date(ts) → 2024-03-09
            hour('2024-07-01 09:00') → 9
            day('2024-07-01T01:00:00Z') → 30
            hour(text) → 9
            timestamp(text) → 2024-07-01 13:00:00
            hour(date_add(ts, interval 1 day)) → 22
            strftime(ts, '%H%z') → '22-0500'
            str_to_date('2024-01-01', '%Y-%m-%d') → 2024-01-01 05:00:00
            hour(now()) = hour(from_unixtime(unix_timestamp())) → true
        """
        check(searcher(connection), [line.strip() for line in examples.strip().splitlines()])


def test_nested_calls_do_not_multiply_the_sql(connection):
    nested = "sqrt(" * 16 + "status" + ")" * 16
    assert evaluate(searcher(connection), [nested]) == [[pytest.approx(504**0.5**16)]]


def test_text_in_json_stays_text(searching):
    awkward = "'\"\\{0}$1\n日"
    [[built]] = evaluate(searching([{"v": awkward}]), ["json_set(json_object(v, v), 'b', v)"])
    assert json.loads(built) == {awkward: awkward, "b": awkward}


@pytest.mark.parametrize(
    ("expression", "reason", "blamed"),
    [
        ("lenght(host)", "did you mean 'length'", "lenght"),
        ("round()", "round takes 1 or 2 arguments, not 0", "round"),
        ("abs(true)", "expected a number", "true"),
        ("cast(host as blob)", "expected one of string", "blob"),
        ("date_format(now(), host)", "needs a constant", "host"),
        ("strftime(1, '%!')", "cannot have %!", "strftime"),
        ("week(now(), 8)", "from 0 to 7", "8"),
        ("datetime(now(), 'Oslo')", "unknown time zone", "'Oslo'"),
        ("replace(host, '(a', '')", "not an RE2 regular expression", "replace"),
        ("replace(host, 'a', '$1')", "no group 1", "replace"),
        ("json_extract(host, 'a{x')", "is not a path", "'a{x'"),
        ("json_set(host, 'a', 1, 'b')", "needs a value after each path", "'b'"),
        ("filter(array(1), 2)", "expected a function", "2"),
        ("reduce(1, null, (a, x) -> array(a))", "keeps changing", "reduce"),
        ("reduce(1, 0, (a, x) -> " * 6 + "x" + ")" * 6, "at most 4 times", "(a"),
        ("match_phrase(message, 'a b c d', slop=9)", "slop is too large", "match_phrase"),
        ("cidrmatch(host, '10.0.0/8')", "block of addresses", "'10"),
        ("geoip(host)", "processing script", "geoip"),
        ("match(message, 'a', fuzziness=2)", "no fuzzy search", "2"),
        ("match(message, 'a', operater='and')", "did you mean 'operator'", "operater"),
        ("query_string('(a OR')", "ends too soon", "query_string"),
    ],
)
def test_a_mistake_is_pointed_at(connection, expression, reason, blamed):
    text = f"source=t | eval x = {expression}"
    with pytest.raises(TextError, match=re.escape(reason)) as raised:
        searcher(connection)(text)
    assert text[raised.value.column - 1 :].startswith(blamed)
