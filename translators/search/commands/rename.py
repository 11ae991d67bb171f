"""`rename` gives fields other names. Each `*` of the new name stands for one of the old."""

from dataclasses import replace

from opsql.translators.search.arguments import Arguments
from opsql.translators.search.expressions import field_value
from opsql.translators.search.nodes import MistakeError, Name
from opsql.translators.search.regexes import match_name
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation
from opsql.translators.search.wildcards import fitting


@command("rename")
def rename(relation: Relation, arguments: Arguments) -> Relation:
    while True:
        old = arguments.field()
        arguments.expect("as")
        relation = _renamed(relation, old, _new_names(relation, old, arguments.field()))
        if not arguments:
            return relation


def _new_names(relation: Relation, old: Name, new: Name) -> dict[str, str]:
    if "*" not in old.text or old.text in relation.values:
        return {old.text: new.text}
    first, *pieces = new.text.split("*")
    if len(pieces) != old.text.count("*"):
        raise MistakeError("the new name needs as many * as the old one", new.at)
    names: dict[str, str] = {}
    for name in fitting(relation, old):
        # The members of an object go with it.
        if name in relation.shown or not any(name.startswith(f"{other}.") for other in names):
            stars = match_name(old.text, name) or ()
            names[name] = first + "".join(s + p for s, p in zip(stars, pieces, strict=True))
    return names


def _renamed(relation: Relation, written: Name, names: dict[str, str]) -> Relation:
    moved = {}
    for old, new in names.items():
        moved[new] = field_value(relation, Name(written.at, old, old))
        moved |= {new + rest: value for rest, value in relation.members(old).items()}
    # Other commands may still need a hidden field, such as `_time`, under its own name.
    holders = {n for n in relation.values if any(n + r in names for r in relation.members(n))}
    relation = relation.dissolved(holders)
    leaving = {name for name in names if name in relation.shown}
    kept = relation.without((leaving | set(names.values())) & set(relation.shown))
    shown = [names.get(n, n) for n in relation.shown if n in names or n in kept.shown]
    assigned = kept.assign(moved)
    return replace(
        assigned,
        shown=tuple(dict.fromkeys([*shown, *names.values()])),
        time_name=names.get(relation.time_name, relation.time_name),
    )
