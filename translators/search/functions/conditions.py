"""Functions that choose between values."""

from opsql.translators.search.conversions import convert, unify
from opsql.translators.search.functions.table import Accepts, Call, Function
from opsql.translators.search.values import BOOLEAN, Value

ANY, MAYBE_MISSING = Accepts.ANY, Accepts.MAYBE_MISSING


def _case(call: Call) -> Value:
    *pairs, last = call.values
    otherwise = [last] if len(call.values) % 2 else []
    results = unify([*call.values[1::2], *otherwise], call.context)
    tests = [convert(test, BOOLEAN, call.context) for test in pairs[::2]]
    arms = [f"WHEN {test.sql} THEN {then.sql}" for test, then in zip(tests, results, strict=False)]
    ending = f" ELSE {results[-1].sql}" if otherwise else ""
    return Value(f"CASE {' '.join(arms)}{ending} END", results[0].type)


def _coalesce(call: Call) -> Value:
    values = unify(call.values, call.context)
    return Value(f"coalesce({', '.join(value.sql for value in values)})", values[0].type)


ROWS = (
    Function("if", (BOOLEAN, ANY, ANY), None, _case, "The second value if true, else the third."),
    Function("case", (ANY, ANY), None, _case, "The value after the first true test.", True),
    Function(
        "coalesce", (MAYBE_MISSING,) * 2, None, _coalesce, "The first that is not null.", True
    ),
    Function("isnull", (MAYBE_MISSING,), BOOLEAN, "{0} IS NULL", "Whether the value is null."),
    Function("isnotnull", (MAYBE_MISSING,), BOOLEAN, "{0} IS NOT NULL", "Whether it is not null."),
)
