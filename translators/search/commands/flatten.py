"""`flatten` copies the members of an object into fields of their own."""

from opsql.translators.search.arguments import Arguments, name_of
from opsql.translators.search.conversions import described
from opsql.translators.search.expressions import field_value, member
from opsql.translators.search.nodes import Call, MistakeError, Name
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation
from opsql.translators.search.values import Value


@command("flatten")
def flatten(relation: Relation, arguments: Arguments) -> Relation:
    relation, name = relation.reusable(), arguments.field()
    value = field_value(relation, name)
    if value.type.element:
        value = Value(f"element_at({value.sql}, 1)", value.type.element)
    if not value.type.members:
        raise MistakeError(f"flatten needs an object, not {described(value.type)}", name.at)
    keys = sorted(key for key, _ in value.type.members)
    names = [alias.text for alias in _aliases(arguments)] or keys
    if len(names) != len(keys):
        raise MistakeError(f"flatten needs a name for each of {', '.join(keys)}")
    stored = relation.members(name.text)
    members = (stored.get(f".{key}") or member(value, key) for key in keys)
    return relation.assign({new: each for new, each in zip(names, members, strict=True) if each})


def _aliases(arguments: Arguments) -> list[Name]:
    # The grammar reads `as (a, b)` as a call.
    if isinstance(listed := arguments.peek(), Call) and listed.name == "as":
        return [name_of(node) for node in arguments.take(Call, "names").arguments]
    return arguments.some_fields() if arguments.keyword("as") else []
