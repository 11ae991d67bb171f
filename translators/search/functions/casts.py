"""The conversions that a search asks for by name."""

from opsql.translators.search.conversions import as_number, convert
from opsql.translators.search.functions.table import Accepts, Call, Function, fill
from opsql.translators.search.values import (
    BOOLEAN,
    DATE,
    DOUBLE,
    INTEGER,
    IP,
    NULL,
    NUMBERS,
    STRING,
    TIME,
    TIMESTAMP,
    Value,
    literal,
)

_TYPES = {
    **dict.fromkeys(("string", "varchar"), STRING),
    **dict.fromkeys(("int", "integer", "long", "bigint"), INTEGER),
    **dict.fromkeys(("double", "float"), DOUBLE),
    **{of.name: of for of in (BOOLEAN, TIMESTAMP, DATE, TIME, IP)},
}
_ASKED_FOR_ONLY = {
    (BOOLEAN, STRING): "upper(CAST({0} AS VARCHAR))",
    (BOOLEAN, INTEGER): "CAST({0} AS BIGINT)",
    (BOOLEAN, DOUBLE): "CAST({0} AS DOUBLE)",
    (INTEGER, BOOLEAN): "{0} <> 0",
    (DOUBLE, BOOLEAN): "{0} <> 0",
    (STRING, IP): "CAST(TRY_CAST({0} AS IPADDRESS) AS VARCHAR)",
    (IP, STRING): "CAST(TRY_CAST({0} AS IPADDRESS) AS VARCHAR)",
}
_DURATION = (
    "IF({0} < 0, '-', '') || IF(abs({0}) < 36000, '0', '') || CAST(abs({0}) / 3600 AS VARCHAR)"
    " || format(':%02d:%02d', abs({0}) / 60 % 60, abs({0}) % 60)"
)
_WHOLE_FORMATS = {
    "binary": "to_base({0}, 2)",
    "hex": "to_base({0}, 16)",
    "commas": "IF({0} IS NOT NULL, format('%,d', {0}))",
    "duration": _DURATION,
    "duration_millis": _DURATION,
}
_TYPE_NAMES = {INTEGER: "BIGINT", NULL: "UNDEFINED"}


def as_json(value: Value, call: Call) -> Value:
    """Trino's JSON, with a JSON null for null. Times become their text."""
    if value.type in (TIMESTAMP, DATE, TIME, NULL):
        value = convert(value, STRING, call.context)
    if value.constant is not None:
        return fill("CAST({0} AS JSON)", STRING, value)
    return fill("coalesce(CAST({0} AS JSON), json_parse('null'))", STRING, value)


def _cast(call: Call) -> Value:
    value, wanted = call.values[0], _TYPES[call.word(1, _TYPES)] if call.nodes[1:] else STRING
    if template := _ASKED_FOR_ONLY.get((value.type, wanted)):
        return fill(template, wanted, value)
    if wanted == STRING and (value.type.element or value.type.members):
        return fill("json_format(CAST({0} AS JSON))", STRING, value)
    # Without its kind, text that was cast sorts as text.
    result = convert(value, wanted, call.context)
    return Value(result.sql, wanted, result.binding, result.constant)


def _formatted(call: Call) -> Value:
    style = call.word(1, _WHOLE_FORMATS)
    if call.values[0].type == BOOLEAN:
        return fill(_ASKED_FOR_ONLY[BOOLEAN, STRING], STRING, call.values[0])
    number = as_number(call.values[0], call.context)
    if style == "commas" and number.type == DOUBLE:
        rounded = r"IF({0} IS NOT NULL, regexp_replace(format('%,.2f', {0}), '\.00$', ''))"
        return fill(rounded, STRING, number)
    whole = convert(number, INTEGER, call.context)
    if style == "duration_millis":
        whole = fill("{0} / 1000", INTEGER, whole)
    return fill(_WHOLE_FORMATS[style], STRING, whole)


def _tonumber(call: Call) -> Value:
    value, base = call.values
    if base.constant == 10:
        return convert(as_number(value, call.context), DOUBLE, call.context)
    if base.constant is not None and not 2 <= base.constant <= 36:
        raise call.mistake(1, "a base is from 2 to 36")
    digits = convert(value, STRING, call.context)
    if base.constant == 16:
        digits = fill("regexp_replace({0}, '^(-?)0[xX]', '$1')", STRING, digits)
    return fill("CAST(TRY(from_base({0}, {1})) AS DOUBLE)", DOUBLE, digits, base)


def _typeof(call: Call) -> Value:
    [value] = call.values
    if value.type in NUMBERS and isinstance(value.constant, int) and abs(value.constant) < 2**31:
        return literal("INT")
    name = "struct" if value.type.members else value.type.name
    return literal(_TYPE_NAMES.get(value.type, name.upper()))


ROWS = (
    Function(
        "cast",
        (Accepts.ANY, Accepts.SYNTAX),
        None,
        _cast,
        f"`cast(x as type)`, where the type is {', '.join(_TYPES)}. Fractions are cut off.",
        "cast('12.9' as int) → 12",
    ),
    Function(
        "tostring",
        (Accepts.ANY,),
        STRING,
        _cast,
        "As text. Arrays and objects become JSON.",
        "tostring(1 > 2) → 'FALSE'",
    ),
    Function(
        "tostring",
        (Accepts.ANY, Accepts.SYNTAX),
        STRING,
        _formatted,
        f"A number in one of the styles {', '.join(_WHOLE_FORMATS)}.",
        "tostring(90061, 'duration') → '25:01:01'",
    ),
    Function(
        "tonumber",
        (Accepts.ANY, INTEGER),
        DOUBLE,
        _tonumber,
        "The number that text spells in a base, or null.",
        "tonumber('0x1F', 16) → 31.0",
        defaults=(10,),
    ),
    Function(
        "typeof", (Accepts.ANY,), STRING, _typeof, "The name of its type.", "typeof(1.5) → 'DOUBLE'"
    ),
)
