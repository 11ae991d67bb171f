import json

import orjson
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opsql.connectors.files.json_columns import scan_json_lines
from opsql.connectors.files.json_lines import parse_json_lines
from opsql.connectors.files.json_values import parse_each_line
from opsql.records import MAX_CELLS
from opsql.types import without_absent_members

both_readers = pytest.mark.parametrize("read", [parse_each_line, scan_json_lines])


def events(batches):
    rows = []
    for batch in batches:
        batch.validate(full=True)
        rows += map(without_absent_members, batch.to_pylist())
    return rows


def described(batches):
    """Values, types and drift marks, in a form where NaN equals itself and order is ignored."""
    batches = list(batches)
    fields = [
        (field.name, field.metadata, None if pa.types.is_nested(field.type) else str(field.type))
        for batch in batches
        for field in batch.schema
    ]
    return json.dumps(events(batches), sort_keys=True), sorted(fields, key=str)


CASES = {
    '{"a":9007199254740993}\n{"a":0.5}': [{"a": "9007199254740993"}, {"a": "0.5"}],
    '{"a":9223372036854775807,"b":-9223372036854775808}': [{"a": 2**63 - 1, "b": -(2**63)}],
    '{"a":9223372036854775808}\n{"a":1}': [{"a": "9223372036854775808"}, {"a": "1"}],
    '{"a":1709294400.123456789,"b":1e999}': [{"a": "1709294400.123456789", "b": "1e999"}],
    '{"a":1.500000000000000000000,"b":1e-300}': [{"a": 1.5, "b": 1e-300}],
    '{"a":1,"a":2,"b":"x","b":"x"}': [{"a": [1, 2], "b": "x"}],
    '{"a":1,"\\u0061":2}': [{"a": [1, 2]}],
    '{"e":"no"}\n{"e":{"code":5}}': [{"e": "no"}, {"e.code": 5}],
    '{"a":"\\ud83d\\ude00 \\uD83D \\u00e9\\n\\u0000"}': [{"a": "😀 \\ud83d é\n\0"}],
    '{"a":1}\r\n\r\n  \nplain "text" \r\n{"a":\n[1]\n{"a":2} x': [
        {"a": 1},
        *({"message": line} for line in ('plain "text" ', '{"a":', "[1]", '{"a":2} x')),
    ],
    "{}\n{}": [{}, {}],
}


@both_readers
@pytest.mark.parametrize("text", CASES)
def test_no_value_is_lost_or_rounded(read, text):
    assert events(read(text.encode())) == CASES[text]


def test_bytes_that_are_not_utf8_are_kept_as_escapes():
    found = events(parse_json_lines(b'{"a":"caf\xe9"}\ncaf\xe9\n{"a":"caf\xc3\xa9"}\n'))
    assert found == [{"a": "caf\\xe9"}, {"message": "caf\\xe9"}, {"a": "café"}]


@both_readers
def test_hostile_nesting_does_not_harm_its_neighbours(read):
    deep = '{"a":' * 100_000 + "1" + "}" * 100_000
    wide = json.dumps({"a": [{f"k{n}": n} for n in range(3000)]}, separators=(",", ":"))
    found = events(read(f'{{"n":1}}\n{deep}\n{wide}\n{{"n":2}}\n'.encode()))
    assert found == [{"n": 1}, {"message": deep}, {"a": wide[5:-1]}, {"n": 2}]


def test_ten_thousand_names_take_bounded_room():
    lines = "".join(f'{{"f{n}":{n}}}\n' for n in range(10_000))
    batches = list(scan_json_lines(lines.encode()))
    assert max(batch.num_rows * batch.num_columns for batch in batches) <= MAX_CELLS
    found = [column.drop_null() for batch in batches for column in batch.columns]
    assert pa.concat_arrays(found).to_pylist() == list(range(10_000))


regular_events = st.fixed_dictionaries(
    {},
    optional={
        "text": st.text(),
        "n": st.integers(-(2**63), 2**63 - 1),
        "x": st.floats(allow_nan=False, allow_infinity=False),
        "list": st.lists(st.fixed_dictionaries({"ok": st.booleans(), "tags": st.lists(st.text())})),
    },
)


@given(st.lists(regular_events), st.booleans())
def test_the_scanner_agrees_with_orjson(rows, escape):
    lines = [json.dumps(row, ensure_ascii=escape).encode() for row in rows]
    assert events(scan_json_lines(b"\n".join(lines))) == list(map(orjson.loads, lines))


keys = st.sampled_from(['"a"', '"b"', '"a.b"', '"message"', '"\\u0062"', '""'])
scalars = st.one_of(
    st.sampled_from(["null", "true", "false", "NaN", "-Infinity", "-0", "0.0", '"\\ud800"']),
    st.from_regex(r"-?[1-9][0-9]{0,20}(\.[0-9]{1,20})?([eE][+-]?[0-9]{1,3})?", fullmatch=True),
    st.text(max_size=20).map(json.dumps),
)


def objects(values):
    members = st.lists(st.tuples(keys, values).map(": ".join), max_size=3)
    return members.map(lambda texts: "{" + ",".join(texts) + "}")


values = st.recursive(
    scalars,
    lambda inner: objects(inner) | st.lists(inner, max_size=3).map(lambda v: f"[{' ,'.join(v)}]"),
    max_leaves=5,
)
damaged = st.builds(
    lambda line, at, patch, cut: line[:at] + patch + line[at + cut :],
    objects(values),
    st.integers(0, 30),
    st.text('{}[]",:\\u0e.- \t\r', max_size=2),
    st.integers(0, 2),
)
any_lines = st.lists(objects(values) | damaged, max_size=6).map(lambda v: "\n".join(v).encode())


@pytest.mark.parametrize("examples", [100, pytest.param(5000, marks=pytest.mark.long)])
def test_the_scanner_agrees_with_python(examples):
    @settings(max_examples=examples)
    @given(any_lines)
    def check(lines):
        assert described(scan_json_lines(lines)) == described(parse_each_line(lines))

    check()
