"""Functions that test values or choose between them."""

import ipaddress
import re

from opsql.translators.search.conversions import convert, unify
from opsql.translators.search.functions.table import (
    Accepts,
    Builder,
    Call,
    Function,
    fill,
    listed,
    operator,
)
from opsql.translators.search.operators import compare, like
from opsql.translators.search.times import read_time_modifier
from opsql.translators.search.values import BOOLEAN, STRING, TIMESTAMP, Value, literal

ANY, MAYBE_MISSING = Accepts.ANY, Accepts.MAYBE_MISSING


def _case(call: Call) -> Value:
    otherwise = call.values[-1:] if len(call.values) % 2 else []
    results = unify([*call.values[1::2], *otherwise], call.context)
    tests = [convert(test, BOOLEAN, call.context) for test in call.values[:-1:2]]
    arms = [f"WHEN {test.sql} THEN {then.sql}" for test, then in zip(tests, results, strict=False)]
    ending = f" ELSE {results[-1].sql}" if otherwise else ""
    return Value(f"CASE {' '.join(arms)}{ending} END", results[0].type)


def first_known(values: list[Value]) -> Value:
    if len(values) == 1:
        return values[0]
    return Value(f"coalesce({listed(values)})", values[0].type, kind=values[0].kind)


def _coalesce(call: Call) -> Value:
    return first_known(unify(call.values, call.context))


def _nullif(call: Call) -> Value:
    value, other = call.values
    if value.type == other.type:
        return fill("nullif({0}, {1})", value.type, value, other)
    return fill("IF({1}, NULL, {0})", value.type, value, compare("=", call.values, call.context))


def _empty(template: str) -> Builder:
    def build(call: Call) -> Value:
        [value] = call.values
        if value.type.element:
            return fill("coalesce(cardinality({0}), 0) = 0", BOOLEAN, value)
        return fill(template, BOOLEAN, convert(value, STRING, call.context))

    return build


def _bound(comparison: str) -> Builder:
    def build(call: Call) -> Value:
        # Here, unlike in the search head, PPL has M for months.
        text = re.sub(r"(?<=[\d@+-])M\b", "mon", call.constant(0))
        moment = read_time_modifier(text, call.context.now, call.context.zone)
        return compare(comparison, [call.values[1], literal(moment)], call.context)

    return build


def _like(call: Call) -> Value:
    return like(call.values[:2], call.context, with_case=call.constant(2))


def _cidrmatch(call: Call) -> Value:
    # Splunk takes the block first, and PPL the address.
    place = 0 if "/" in (call.values[0].constant or "") else 1
    address, block = call.values[1 - place], call.values[place]
    if block.constant is None:
        return fill("TRY(contains({1}, CAST({0} AS IPADDRESS)))", BOOLEAN, address, block)
    try:
        block = literal(str(ipaddress.ip_network(block.constant, strict=False)))
    except ValueError:
        raise call.mistake(place, "expected a block of addresses such as 10.0.0.0/8") from None
    return fill("contains({1}, TRY_CAST({0} AS IPADDRESS))", BOOLEAN, address, block)


ROWS = (
    Function(
        "if",
        (BOOLEAN, ANY, ANY),
        None,
        _case,
        "The second value if the first is true, else the third.",
        "if(2 > 1, 'up', 'down') → 'up'",
    ),
    Function(
        "case",
        (ANY, ANY),
        None,
        _case,
        "The value after the first true test, else the one after `else`, else null.",
        "case(404 >= 500, 'server', 404 >= 400, 'client' else 'fine') → 'client'",
        variadic=True,
    ),
    Function(
        "coalesce ifnull",
        (MAYBE_MISSING,),
        None,
        _coalesce,
        "The first value that is not null.",
        "coalesce(null, 7, 'none') → '7'",
        variadic=True,
    ),
    Function(
        "nullif",
        (ANY, ANY),
        None,
        _nullif,
        "The first value, or null if the two are equal.",
        "nullif('-', '-') → null",
    ),
    Function(
        "isnull",
        (MAYBE_MISSING,),
        BOOLEAN,
        "{0} IS NULL",
        "Whether it is null.",
        "isnull(no_such_field) → true",
    ),
    Function(
        "isnotnull ispresent",
        (MAYBE_MISSING,),
        BOOLEAN,
        "{0} IS NOT NULL",
        "Whether it is not null.",
        "isnotnull('') → true",
    ),
    Function(
        "isempty",
        (MAYBE_MISSING,),
        BOOLEAN,
        _empty("coalesce({0}, '') = ''"),
        "Whether it is null, an empty string or an empty array.",
        "isempty(' ') → false",
    ),
    Function(
        "isblank",
        (MAYBE_MISSING,),
        BOOLEAN,
        _empty("coalesce(trim({0}), '') = ''"),
        "Whether it is empty or only white space.",
        "isblank(' ') → true",
    ),
    Function(
        "like",
        (STRING, STRING, BOOLEAN),
        BOOLEAN,
        _like,
        "Whether the text fits a pattern of `%` and `_`. Case counts if the third value is true.",
        "like('Timeout', 'time%') → true",
        defaults=(False,),
    ),
    Function(
        "ilike",
        (STRING, STRING),
        BOOLEAN,
        operator("ilike"),
        "`like`, without case.",
        "ilike('WARN', 'w_rn') → true",
    ),
    Function(
        "regexp_match regex_match",
        (STRING, STRING),
        BOOLEAN,
        operator("regexp"),
        "Whether the regex is found in the text.",
        r"regexp_match('took 35ms', '\d+ms') → true",
    ),
    Function(
        "cidrmatch",
        (STRING, STRING),
        BOOLEAN,
        _cidrmatch,
        "Whether an IPv4 or IPv6 address is in a block. A constant block may come first.",
        "cidrmatch('10.1.2.3', '10.0.0.0/8') → true",
    ),
    Function(
        "earliest",
        (STRING, TIMESTAMP),
        BOOLEAN,
        _bound(">="),
        "Whether the time is at or after a bound, written as for `earliest=`. `M` is months.",
        "earliest('-2M', subdate(now(), 30)) → true",
    ),
    Function(
        "latest",
        (STRING, TIMESTAMP),
        BOOLEAN,
        _bound("<="),
        "Whether the time is at or before the bound.",
        "latest('-1d@d', now()) → false",
    ),
)
