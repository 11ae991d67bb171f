"""An event's result must not depend on its batch, nor on whether a kernel computed it."""

import random
from itertools import product

import pytest

import opsql
from opsql.engine.pipeline import calls

NUMBERS = [
    "0",
    "-0.0",
    "7",
    "-7",
    "+3",
    " 4",
    "1_0",
    "2.5",
    "-2.5",
    "1e3",
    "1e-7",
    "1e300",
    ".5",
    "5.",
]
NUMBERS += [
    "nan",
    "inf",
    "0x1f",
    "٣",
    "9007199254740993",
    "9223372036854775807",
    "1" * 25,
    "",
    None,
]
INTEGERS = [
    "0",
    "1",
    "-1",
    "7",
    "-7",
    "3037000500",
    "9007199254740993",
    "-9223372036854775808",
    None,
]
TEXTS = [
    "",
    " ",
    "a",
    "Ab c",
    " a,b ,c\t",
    "a\n",
    "ÀΣ ß İ",
    "x\x1f",
    "12",
    "a1 B2",
    "$1\\",
    "日本",
    None,
]
ADDRESSES = [
    "192.0.2.1",
    "192.0.2.01",
    "10.1.2.3",
    "256.1.1.1",
    "::1",
    "::ffff:10.0.0.1",
    "x",
    None,
]
TIMES = ["2024-03-31 01:30:00", "2024-10-27T02:30:00+02:00", "1709294400", "1709294400.25", None]
TIMES += ["29/Feb/2024:23:59:07 -0530", "1969-12-31 23:59:59.5", "2500-01-01 00:00:00", "soon"]

BINARY = ["sum", "add", "sub", "mul", "div_true", "div_floor", "mod", "eq", "lt", "ge", "nullif"]
PLAIN = [
    "lower",
    "upper",
    "title",
    "capitalize",
    "swapcase",
    "strip",
    "lstrip",
    "rstrip",
    "isalnum",
]
PLAIN += ["isalpha", "isdigit", "islower", "isupper", "istitle", "isspace", "isprintable"]
NUMBER_CALLS = [
    *(f"op_{name}(A, B)" for name in BINARY),
    *(f"op_{name}(ct_float(A), 3)" for name in BINARY),
    *(f"op_{name}(-2.5, ct_int(B))" for name in BINARY),
    *(f"{name}(A)" for name in ("ct_int", "ct_float", "op_neg", "op_abs", "mat_sqrt")),
    "ct_int(ct_float(A))",
]
INTEGER_CALLS = [f"op_{name}(ct_int(A), ct_int(B))" for name in BINARY] + ["op_mul(A, B)"]
TEXT_CALLS = [
    *(f"str_{name}(A)" for name in PLAIN),
    *(f'str_{name}(A, "a")' for name in ("startswith", "endswith", "count", "find", "strip")),
    *(f"op_{name}(A, B)" for name in ("add", "eq", "ne", "lt", "in", "not_in", "nullif")),
    'op_in(["a", 1], A)', 'op_in(A, "a")', 'op_in("a b", A)', "op_len(A)", "op_slice(A, 1, 3)",
    'str_replace(A, "a", "$1")', 'str_split(A, ",")', 'lst_get(str_split(A, ","), -2)',
    'op_len(str_split(A, " "))', 'str_format("{1}-{0}", A, op_len(B))', 'str_join("/", A, 1, B)',
    'str_join("/", str_split(A, ","))', r'regex_match(A, r"a$")', r'regex_match(A, r"\w+", True)',
    r'regex_select(A, r"(\w)(\d)?", gi=1)', r'regex_findall(A, r"\w+")',
    r'regex_replace(A, r"(\w)\b", r"<\1$>")', r'regex_replace(A, r"a*", "-")',
    r'regex_replace(A, r"\s", count=1)',
]  # fmt: skip
ADDRESS_CALLS = ['ip_cidrmatch(["10.0.0.0/8", "::/64"], A)', "ip2long(A)", "ip_truncate(A, 20)"]
PARIS = 'dt_parse(A, tz="Europe/Paris")'
TIME_CALLS = [
    call.replace("T", time, 1)
    for time in ("A", PARIS)
    for call in (
        'dt_str(T, "%y%m%d %H:%M:%S.%f %a %B %j %I%p %U %W %w %%")', 'dt_prop(T, "hour")',
        'dt_truncate(T, "5_hour")', "dt_add(T, days=1, hours=-2)", "dt_diff(T, B)",
        'dt_astimezone(T, "Asia/Kolkata")', 'dt_astimezone(T, "-03:00", reset=True)',
    )
]  # fmt: skip
CALLS = [
    *((call, NUMBERS) for call in NUMBER_CALLS),
    *((call, INTEGERS) for call in INTEGER_CALLS),
    *((call, TEXTS) for call in TEXT_CALLS),
    *((call, ADDRESSES) for call in ADDRESS_CALLS),
    *((call, TIMES) for call in TIME_CALLS),
]


def outcomes(pipeline, events):
    targets = pipeline.run(events)
    failures = targets.pop("_errors", [])
    return {name: got for name, got in targets.items() if got}, [f["reason"] for f in failures]


@pytest.mark.parametrize(("call", "texts"), CALLS, ids=[call for call, _ in CALLS])
def test_a_kernel_answers_as_its_function(call, texts, monkeypatch):
    expression = call.replace("(A", '(v("a")').replace(" A", ' v("a")').replace("B)", 'v("b"))')
    pipeline = opsql.Pipeline(f'e_set("x", {expression})')
    events = [{"a": a, "b": b} for a, b in product(texts, texts if "B)" in call else [None])]
    by_kernel = outcomes(pipeline, events)
    monkeypatch.setattr(calls, "_suits_kernel", lambda *_: False)
    assert by_kernel == outcomes(pipeline, events)
    assert any("x" in event for event in by_kernel[0]["default"])


VALUES = ["1", "0", "", "x", "a=1 b=2 a=3", 'a="" c=4', "1,2", '"p,q", r', "[1, 2.0]", "[]", None]
VALUES += [
    '{"a": 1, "b": {"a": true}}',
    '{"b": {"a": 2.0}, "a": ""}',
    '{"c": [1, {"a": "z"}]}',
    "{",
]
SCRIPTS = [
    'e_json("a"); e_json("b", mode="overwrite"); e_json("c", fmt="full", mode="add")',
    'e_kv(["a", "b"]); e_kv_delimit("c", mode="overwrite"); e_logfmt("b", mode="fill")',
    'e_csv("a", "b,c"); e_split("b"); e_if(v("c"), e_split("c", output="a")); e_rename("a", "b")',
    'e_if_else(v("a"), e_set("b", ct_int(v("c"))), e_set("b", 1.5, "c", True)); e_set(v("a"), 1)',
    'e_coutput("copy"); e_switch(e_has("a"), e_split("a"), v("b"), DROP, default=e_output("o"))\n'
    'e_if(e_search("a > 0"), e_if(v("b"), e_set("n", op_div_true(1, v("b")))))',
    r'e_regex("a", r"(\w)=(\w)", {r"k\1": r"\2"}); e_regex("b", r"\d", ["p", "q"], pack_json="j")',
    'e_set("x", op_try(ct_int(v("a")), v("b", "c", default=[1]))); e_output(v("c"), topic=v("a"))',
    'e_dict_map({"1": 1, "X": "y", "0": [0]}, ["a", "b"], "c", missing=0.5);'
    ' e_types({"b": "long"})',
]


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_batch_equals_its_events_taken_alone(script):
    draw, pipeline = random.Random(script), opsql.Pipeline(script)
    events = [{name: draw.choice(VALUES) for name in "abc"} for _ in range(40)]
    targets, reasons = {}, []
    for event in events:
        routed, failures = outcomes(pipeline, [event])
        reasons += failures
        for name, got in routed.items():
            targets.setdefault(name, []).extend(got)
    assert targets
    assert outcomes(pipeline, events) == (targets, reasons)
