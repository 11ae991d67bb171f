import pytest

from opsql.errors import TextError

# The ^ marks where the caret must point.
MISTAKES = {
    "source=^lgos": "unknown table 'lgos'; did you mean 'logs'?",
    "source=^nothing-*": "no table is named like",
    "^timeout": "name a table",
    "source=logs ^stauts>=500": "unknown field 'stauts'; did you mean 'status'?",
    "source=logs status=^high": "the field is an integer",
    'source=logs ^"never closed': "never closed",
    "source=logs (a OR b^": "expected ')'",
    "source=logs ^/a(/": "RE2",
    "source=logs ^fuzzy~2": "never ranked",
    "source=logs host=a,^b": "f IN (a, b)",
    "source=logs earliest=^yesterday": "not a time",
    "source=logs earliest=^-1fortnight": "unknown time unit",
    "source=logs earliest=^-99999y": "out of range",
    "source=logs | ^stast count()": "did you mean 'stats'?",
    "source=logs | stats ^cuont()": "did you mean 'count'?",
    "source=logs | stats count() by ^hots": "did you mean 'host'?",
    "source=logs | stats ^round(avg(id))": "apply it with eval",
    "source=logs | streamstats reset_before='(^di > 1)' count()": "unknown field 'di'",
    "source=logs | stats ^rate()": "needs a length of time",
    "source=logs | ^stats count() as host by host": "two columns are named 'host'",
    "source=logs | stats count() | where ^host = 'a'": "unknown field 'host'",
    "source=logs | where status >^": "expected an expression",
    "source=logs | where ^status": "expected true or false",
    "source=logs | where @timestamp ^> 5": "expected a timestamp",
    "source=logs | where id in [source=hosts | fields ^bytes]": "unknown field 'bytes'",
    "source=logs | where id in [^source=hosts]": "must give one field",
    "source=logs | top ^showcuont=false host": "did you mean 'showcount'?",
    "source=logs | head ^-1": "whole number",
    "source=logs | head 1 ^2": "does not take this",
    "source=logs | fields ^x*": "no field is named like",
    "source=logs | timechart span=^0m count()": "not a length of time",
    "source=logs | rename h* as ^x": "as many *",
    "source=logs | join on ^id = 1 and team = 'a' hosts": "both sides have 'id'",
    "source=logs | join on ^logs.team = hosts.team hosts": "unknown field 'logs.team'",
    "source=logs | join on ^logs.id = logs.id logs": "unknown field 'logs.id'",
    "source=logs | ^timewrap 1d": "straight after timechart",
    "source=logs | stats count() | ^compare 1d": "needs a time range",
    "source=logs | timechart count() | head | ^compare 1d": "straight after",
    "source=logs | top host | ^context": "events of one table",
    "^| union logs": "at least two",
    "source=logs\n| eval a = 1\n| sort ^b": "unknown field 'b'",
}


@pytest.mark.parametrize("marked", MISTAKES)
def test_the_caret_points_at_the_mistake(ask, marked):
    before, _, after = marked.partition("^")
    with pytest.raises(TextError) as caught:
        ask(before + after)
    assert MISTAKES[marked] in caught.value.reason
    lines = before.replace("^", "").split("\n")
    offset = 2 * marked.startswith("^|")
    assert (caught.value.line, caught.value.column) == (len(lines), len(lines[-1]) + 1 + offset)


@pytest.mark.parametrize(
    ("rest", "reason"),
    [
        ("x" * 200_001, "at most 200,000 characters"),
        ("(" * 60 + "a" + ")" * 60, "nest at most"),
        ("NOT " * 5000 + "a", "too deeply"),
        ("| eval a = " + " + ".join(["id"] * 5000), "too deeply"),
        ("| fields id " * 1001, "at most 1000 commands"),
        ("| head 5 " * 300, "steps"),
        ("| appendpipe [where id > 0] " * 40, "too large"),
        ("/* " * 10_000, "never closed"),
        ("| transpose 20000", "10,000 columns"),
    ],
    ids=lambda value: value[:20],
)
def test_a_search_past_a_limit_is_refused(ask, rest, reason):
    with pytest.raises(TextError, match=reason):
        ask(f"source=logs {rest}")


def test_long_searches_within_the_limits_run(table):
    ids = " OR ".join(f"id={n}" for n in range(8, 2000))
    assert table(f"source=logs {ids} | fields id") == "8"
    doubling = "| eval id = id + id " * 40
    assert table(f"source=logs id=1 {doubling} | fields id") == str(2**40)
