"""What the commands that pull fields out of text have in common."""

from collections.abc import Mapping
from dataclasses import replace

from opsql.schema import MESSAGE_FIELD_NAMES, Kind
from opsql.translators.search import regexes
from opsql.translators.search.arguments import Arguments, name_of
from opsql.translators.search.conversions import convert
from opsql.translators.search.expressions import field_value
from opsql.translators.search.nodes import MistakeError, Name, Node, Text
from opsql.translators.search.relation import Relation
from opsql.translators.search.values import STRING, Value, literal

MAX_DISCOVERED_FIELDS = 1000


def input_field(relation: Relation, node: Node | None) -> Name:
    """The field that was named, or else the message."""
    if node:
        return name_of(node)
    names = [name for name in ("message", *sorted(MESSAGE_FIELD_NAMES)) if name in relation.values]
    if not names:
        raise MistakeError("these rows have no message field, so name the field to read")
    return Name(0, names[0], names[0])


def input_text(relation: Relation, name: Name) -> Value:
    try:
        return convert(field_value(relation, name), STRING, relation.context)
    except MistakeError as mistake:
        raise mistake.located(name.at) from None


def field_and_pattern(relation: Relation, arguments: Arguments) -> tuple[Value, Text]:
    named = arguments.field() if isinstance(arguments.peek(), Name) else None
    return input_text(relation, input_field(relation, named)), arguments.take(
        Text, "a quoted pattern"
    )


def named_groups(pattern: str, at: int) -> tuple[str, dict[str, int]]:
    try:
        plain, numbers = regexes.numbered_groups(pattern)
    except MistakeError as mistake:
        raise mistake.located(at) from None
    if not numbers:
        raise MistakeError("the pattern needs a named group, such as (?<status>\\d+)", at)
    return plain, numbers


def group(text: Value, pattern: str, number: int) -> Value:
    return Value(f"regexp_extract({text.sql}, {literal(pattern)}, {number})", STRING)


def extracted(relation: Relation, fields: Mapping[str, Value]) -> Relation:
    """With these fields, of which any text sorts by the numbers that it holds."""
    return relation.assign(
        {
            name: replace(value, kind=Kind.DRIFTED) if value.type == STRING else value
            for name, value in fields.items()
        }
    )


def check_discovered(count: int, remedy: str) -> None:
    if count > MAX_DISCOVERED_FIELDS:
        raise MistakeError(f"these rows hold more than {MAX_DISCOVERED_FIELDS} keys; {remedy}")
