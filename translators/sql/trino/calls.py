"""Calls whose Trino spelling is not just their name and their arguments."""

from collections.abc import Callable, Sequence
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from opsql.tokens import Phrase
from opsql.translators.sql import plan as p
from opsql.translators.sql import types as t
from opsql.translators.sql.casts import conversion
from opsql.translators.sql.patterns import read_pattern
from opsql.translators.sql.trino.patterns import for_joni, phrase_for_joni
from opsql.translators.sql.trino.values import literal, quote, refusal, spelled, typed

Texts = Sequence[str]

_INFIX = {"and", "or", "=", "<>", "<", "<=", ">", ">=", "+", "-", "*", "/", "%"}
_INFIX |= {"is distinct from", "is not distinct from"}
_REFUSED = {
    "approx_most_frequent": "approx_most_frequent",
    "sha224": "sha224",
    "sha384": "sha384",
}
_FINDS_EVERY_MATCH = ("regexp_replace", "regexp_split", "regexp_position")
_RESPELLS_JSON = ("json_extract", "json_parse")
_EXTREME = "JSON with a very large or small number"
_EXTREME_NUMBER = r"(?:^|[\[:,])-?(?:[\d.]+[eE][+-]?\d+|\d{16,}\.\d+|0\.0{5}\d+)(?:\z|[\]},])"
_READS_JSON = ("json_extract", "json_extract_scalar", "json_size")


def spell(call: p.Call, texts: Texts) -> str:
    name = call.name
    if name in _REFUSED:
        raise refusal(_REFUSED[name])
    if name.startswith("try_") and name != "try_cast":
        return f"TRY({spell(p.Call(name[4:], call.arguments, call.type, call.sql), texts)})"
    # Here the splitting gives only the entries. Trino's gives the map.
    if name.endswith("map_from_entries") and texts[0].startswith("split_to_"):
        return texts[0]
    if name in _SPECIAL:
        return _SPECIAL[name](call, texts)
    if name.startswith("regexp_"):
        texts = [texts[0], _pattern(call), *texts[2:]]
    if name in _INFIX:
        sql = f"({f' {name.upper()} '.join(texts)})" if texts[1:] else f"({name} {texts[0]})"
    else:
        sql = f"{name}({', '.join(texts)})"
    if name in _RESPELLS_JSON:
        is_odd = f"regexp_like(json_format(j), {quote(_EXTREME_NUMBER)})"
        sql = _let(f"j -> IF({is_odd}, fail({quote(str(refusal(_EXTREME)))}), j)", sql)
    if name in _READS_JSON and call.arguments[0].type == t.VARCHAR:
        # Trino would stop reading at the path, and not see that the rest is broken.
        sql = f"IF(TRY(json_parse({texts[0]})) IS NOT NULL, {sql})"
    return typed(sql, call.type) if call.type.zone or call.type.name == "decimal" else sql


def spell_aggregate(of: p.Aggregation, texts: Texts, order: str, after: str) -> str:
    """`after` is the filter and the window."""
    name, distinct = of.call.name, "DISTINCT " * of.distinct
    if name in _REFUSED:
        raise refusal(_REFUSED[name])
    if name == "approx_distinct":
        return f"count(DISTINCT {texts[0]}){after}"
    if name == "approx_percentile":
        return _percentile(of.call, f"array_agg({distinct}{texts[0]}){after}")
    if name == "listagg":
        values = f"filter(array_agg({distinct}{texts[0]}{order}){after}, v -> v IS NOT NULL)"
        separator = texts[1] if texts[1:] else "''"
        return f"IF(cardinality({values}) > 0, array_join({values}, {separator}))"
    return f"{name}({distinct}{', '.join(texts) or '*' * (name == 'count')}{order}){after}"


def _percentile(call: p.Call, values: str) -> str:
    """Exact, as it is here, so each group's values are sorted."""

    def one(fraction: p.Expression) -> str:
        while isinstance(fraction, p.Call):
            fraction = fraction.arguments[0]
        assert isinstance(fraction, p.Constant)
        from_top = f"DECIMAL '{1 - Decimal(str(fraction.value)):.15f}'"
        return f"element_at(s, -greatest(1, CAST(ceil(cardinality(s) * {from_top}) AS bigint)))"

    fractions = call.arguments[1]
    while isinstance(fractions, p.Call) and fractions.name == "cast":
        fractions = fractions.arguments[0]
    picked = one(fractions)
    if isinstance(fractions, p.Call) and fractions.name == "array":
        picked = f"IF(cardinality(s) > 0, ARRAY[{', '.join(map(one, fractions.arguments))}])"
    return _let(f"s -> {picked}", f"array_sort(filter({values}, v -> v IS NOT NULL))")


def _let(function: str, value: str) -> str:
    return f"transform(ARRAY[{value}], {function})[1]"


def _pattern(call: p.Call) -> str:
    pattern = call.arguments[1]
    if not isinstance(pattern, p.Constant):
        raise refusal(f"{call.name} with a pattern that is not a constant")
    if pattern.value is None:
        return literal(pattern)
    plain = read_pattern(pattern.value)[0]
    may_repeat = call.name in _FINDS_EVERY_MATCH and ("|" in plain or not plain.startswith("^"))
    if may_repeat and pc.match_substring_regex(pa.array([""]), plain)[0].as_py():
        raise refusal(f"{call.name} with a pattern that can match nothing")
    return quote(for_joni(pattern.value))


def _cast(call: p.Call, texts: Texts) -> str:
    source, to, (sql,) = call.arguments[0].type, call.type, texts
    if source.name == "timestamp" and to.zone and call.sql == conversion(source, to, to.zone):
        sql = f"with_timezone({sql}, {quote(to.zone)})"
    return typed(f"TRY_CAST({sql} AS {spelled(to)})" if call.name == "try_cast" else sql, to)


def _case(_: p.Call, texts: Texts) -> str:
    pairs = zip(texts[:-1:2], texts[1::2], strict=True)
    return (
        f"CASE {' '.join(f'WHEN {test} THEN {then}' for test, then in pairs)} ELSE {texts[-1]} END"
    )


def _in(call: p.Call, texts: Texts) -> str:
    is_query = len(texts) == 2 and isinstance(call.arguments[1], p.Subquery)
    return f"({texts[0]} IN {texts[1] if is_query else '(' + ', '.join(texts[1:]) + ')'})"


def _like_column(call: p.Call, texts: Texts) -> str:
    if "ESCAPE" in call.sql:
        raise refusal("LIKE with an escape and a pattern that is not a constant")
    return f"({texts[0]} LIKE {texts[1]})"


def _limited_text(_: p.Call, texts: Texts) -> str:
    """The failure is a cast that cannot succeed, since TRY does not catch `fail`."""
    failure = "CAST(CAST('too long: ' || v AS boolean) AS varchar)"
    return _let(f"v -> IF(length(v) > {texts[1]}, {failure}, v)", texts[0])


def _codepoint(call: p.Call, texts: Texts) -> str:
    return f"codepoint(CAST({_limited_text(call, [texts[0], '1'])} AS varchar(1)))"


def _match_text(call: p.Call, texts: Texts) -> str:
    words, *fields = call.arguments
    assert isinstance(words, p.Constant)
    regex = quote(phrase_for_joni(Phrase(words.value)))
    tests = (
        f"any_match({text}, v -> regexp_like(v, {regex}))"
        if field.type.members
        else f"regexp_like({text}, {regex})"
        for field, text in zip(fields, texts[1:], strict=True)
        if field.type != t.UNKNOWN
    )
    return f"coalesce({' OR '.join(tests) or 'false'}, false)"


def _time_bucket(call: p.Call, texts: Texts) -> str:
    width_ms, *origin_ns = (c.value for c in call.arguments[::2] if isinstance(c, p.Constant))
    if sum(origin_ns) % 10**6:
        raise refusal("time_bucket with an origin that is not a whole millisecond")
    of = call.type._replace(precision=max(call.type.precision, 3))
    origin = literal(p.Constant(sum(origin_ns), of._replace(zone=of.zone and "UTC")))
    moment = f"at_timezone({texts[1]}, 'UTC')" if of.zone else texts[1]
    elapsed = f"date_diff('millisecond', {origin}, date_trunc('millisecond', {moment}))"
    floored = _let(f"ms -> ms - (ms % {width_ms} + {width_ms}) % {width_ms}", elapsed)
    # In two steps, since date_add takes no more than an integer holds.
    days = f"date_add('day', ms / 86400000, {origin})"
    return typed(_let(f"ms -> date_add('millisecond', ms % 86400000, {days})", floored), call.type)


def _object(call: p.Call, texts: Texts) -> str:
    present = " OR ".join(f"{text} IS NOT NULL" for text in texts)
    return f"IF({present}, {typed(_row(call, texts), call.type)})"


def _row(_: p.Call, texts: Texts) -> str:
    return f"ROW({', '.join(texts)})"


def _ordinals(_: p.Call, texts: Texts) -> str:
    """Not `sequence`, which stops at 10,000 elements."""
    longest = f"transform({texts[0]}, v -> 0)"
    for text in texts[1:]:
        longest = f"zip_with({longest}, coalesce({text}, ARRAY[]), (v, w) -> 0)"
    if texts[1:]:
        longest = longest.replace(
            f"transform({texts[0]},", f"transform(coalesce({texts[0]}, ARRAY[]),", 1
        )
    counted = "(s, v) -> s || CAST(cardinality(s) + 1 AS bigint)"
    return f"reduce({longest}, CAST(ARRAY[] AS array(bigint)), {counted}, s -> s)"


_SPECIAL: dict[str, Callable[[p.Call, Texts], str]] = {
    "[]": lambda _, texts: f"({texts[0]})[{texts[1]}]",
    "array": lambda call, texts: (
        f"ARRAY[{', '.join(texts)}]" if texts else typed("ARRAY[]", call.type)
    ),
    "case": _case,
    "cast": _cast,
    "coalesce": lambda _, texts: f"coalesce({', '.join(texts)})" if texts[1:] else texts[0],
    "codepoint": _codepoint,
    "cut_text": lambda _, texts: f"substr({texts[0]}, 1, {texts[1]})",
    "in": _in,
    "is_null": lambda _, texts: f"({texts[0]} IS NULL)",
    "let": lambda _, texts: _let(*texts),
    "like": lambda _, texts: f"({texts[0]} LIKE {texts[1]} ESCAPE '\\')",
    "like_column": _like_column,
    "limited_text": _limited_text,
    "match_text": _match_text,
    "member": lambda _, texts: f"({texts[0]})[{texts[1]}]",
    "normalize": lambda call, texts: (
        f'"normalize"({texts[0]}, {texts[1] if texts[1:] else quote("NFC")})'
    ),
    "not": lambda _, texts: f"(NOT {texts[0]})",
    "object": _object,
    "ordinals": _ordinals,
    "row": _row,
    "time_bucket": _time_bucket,
    "try_cast": _cast,
}
