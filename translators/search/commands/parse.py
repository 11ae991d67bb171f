"""`parse` and `grok` make fields from a pattern. Where it does not fit, they are empty."""

import re

from opsql.errors import ProgrammingError
from opsql.translators.grok import expand
from opsql.translators.search.arguments import Arguments
from opsql.translators.search.conversions import convert, unify
from opsql.translators.search.extraction import extracted, field_and_pattern, group, named_groups
from opsql.translators.search.functions.conditions import first_known
from opsql.translators.search.nodes import MistakeError
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation
from opsql.translators.search.values import DOUBLE, INTEGER, STRING, Value, literal

_GROK_TYPES = {"text": STRING, "int": INTEGER, "float": DOUBLE}


def _or_empty(values: list[Value]) -> Value:
    return first_known([*values, literal("")] if values[0].type == STRING else values)


@command("parse")
def parse(relation: Relation, arguments: Arguments) -> Relation:
    relation = relation.reusable()
    text, pattern = field_and_pattern(relation, arguments)
    plain, numbers = named_groups(pattern.text, pattern.at)
    whole = rf"\A(?:{plain})\z"
    return extracted(
        relation, {name: _or_empty([group(text, whole, n)]) for name, n in numbers.items()}
    )


@command("grok")
def grok(relation: Relation, arguments: Arguments) -> Relation:
    relation = relation.reusable()
    text, pattern = field_and_pattern(relation, arguments)
    try:
        expanded = expand(re.sub(r"%\{(\w+)\}", r"%{\1:\1}", pattern.text))
    except ProgrammingError as error:
        raise MistakeError(str(error), pattern.at) from None
    plain, numbers = named_groups(expanded.regex, pattern.at)
    found: dict[str, list[Value]] = {}
    for capture in expanded.captures:
        value = group(text, plain, numbers[capture.group])
        typed = convert(value, _GROK_TYPES[capture.type], relation.context)
        found.setdefault(capture.field, []).append(typed)
    fields = {name: _or_empty(unify(values, relation.context)) for name, values in found.items()}
    return extracted(relation, fields)
