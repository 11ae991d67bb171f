"""Lists of fields in which `*` stands for any run of characters."""

from opsql.translators.search import regexes
from opsql.translators.search.nodes import MistakeError, Name
from opsql.translators.search.relation import Relation


def fitting(relation: Relation, pattern: Name) -> list[str]:
    """The fields that fit, each object followed by its members. It is a mistake if none does."""
    if "*" not in pattern.text or pattern.text in relation.values:
        return [pattern.text]
    names = [name + rest for name in relation.shown for rest in ("", *relation.members(name))]
    found = [name for name in names if regexes.match_name(pattern.text, name) is not None]
    if not (found or relation.open_ended):
        raise MistakeError(f"no field is named like '{pattern.text}'", pattern.at)
    return found
