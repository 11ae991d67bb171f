"""`logfmt` makes a field of each key that some row has in a `key=value` pair."""

from dataclasses import replace

from opsql.translators.search.arguments import Arguments
from opsql.translators.search.conversions import convert
from opsql.translators.search.extraction import (
    MAX_DISCOVERED_FIELDS,
    check_discovered,
    extracted,
    input_field,
    input_text,
)
from opsql.translators.search.functions.arrays import STRINGS
from opsql.translators.search.functions.conditions import first_known
from opsql.translators.search.functions.table import fill
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation
from opsql.translators.search.unnesting import unnested
from opsql.translators.search.values import STRING, TIMES, Value, literal

_KEY = r"[A-Za-z_@\x{a1}-\x{10ffff}][\w.@/\x{a1}-\x{10ffff}-]*"
_PAIR = literal(rf'(?:^|\s)({_KEY})=("(?:[^"\\]|\\.)*"|\S*)')
# Writers of logfmt quote a value as JSON would.
_UNQUOTED = (
    "IF(starts_with({0}, '\"'), "
    "coalesce(json_extract_scalar({0}, '$'), regexp_replace({0}, '^\"|\"$', '')), {0})"
)
_VALUE_OF_KEY = "element_at({1}, nullif(array_position({0}, {2}), 0))"


@command("logfmt")
def logfmt(relation: Relation, arguments: Arguments) -> Relation:
    relation = relation.plain()
    named = arguments.field() if arguments and not arguments.at_keyword("fields") else None
    text = input_text(relation, input_field(relation, named))
    halves = (fill(f"regexp_extract_all({{0}}, {{1}}, {n})", STRINGS, text, _PAIR) for n in (1, 2))
    relation, names = relation.working(*halves)
    keys, values = (relation.values[name] for name in names)
    wanted = (
        [name.text for name in arguments.some_fields()] if arguments.keyword("fields") else None
    )
    fields = {}
    for key in wanted or _discover(relation, keys):
        value = fill(_UNQUOTED, STRING, fill(_VALUE_OF_KEY, STRING, keys, values, literal(key)))
        fields[key] = _or_existing(relation, key, value)
    return extracted(replace(relation, open_ended=relation.open_ended or not wanted), fields)


def _discover(relation: Relation, keys: Value) -> list[str]:
    pairs, [key, _] = unnested(relation, keys)
    found = pairs.grouped({"key": key}, {}).limited(MAX_DISCOVERED_FIELDS + 1).fetch()["key"]
    check_discovered(len(found), "name those to read, as in logfmt message fields level, took")
    return list(found.to_pylist())


def _or_existing(relation: Relation, key: str, value: Value) -> Value:
    """A row without the key keeps the field that it had, and a time field stays one."""
    existing = relation.values.get(key)
    if existing is None or existing.type.element or existing.type.members:
        return value
    of = existing.type if existing.type in TIMES else STRING
    return first_known([convert(each, of, relation.context) for each in (value, existing)])
