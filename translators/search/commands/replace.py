"""`replace` substitutes text within fields, or whole values that fit a pattern with `*`."""

import dataclasses
import re

from opsql.translators.search import regexes
from opsql.translators.search.arguments import Arguments, text_of
from opsql.translators.search.extraction import input_text
from opsql.translators.search.functions.strings import replacement
from opsql.translators.search.functions.table import fill
from opsql.translators.search.nodes import MistakeError, Name, Node
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation
from opsql.translators.search.values import STRING, Value, literal
from opsql.translators.search.wildcards import fitting

_PIECE = re.compile(r"\\([*\\])|(\*)|(.)", re.DOTALL)


@command("replace")
def replace(relation: Relation, arguments: Arguments) -> Relation:
    relation = relation.reusable()
    pairs: list[tuple[Node, Node]] = []
    while not pairs or (arguments and not arguments.at_keyword("in")):
        old = arguments.take(Node, "the text to replace")
        arguments.expect("with")
        pairs.append((old, arguments.take(Node, "the text to put in its place")))
    arguments.expect("in")
    fields = {}
    for pattern in arguments.some_fields():
        for name in fitting(relation, pattern):
            value = original = input_text(relation, Name(pattern.at, name, name))
            for old, new in pairs:
                value = _replaced(value, old, new)
            fields[name] = dataclasses.replace(value, kind=original.kind)
    return relation.assign(fields)


def _between_stars(node: Node) -> list[str]:
    parts = [""]
    for escaped, star, plain in _PIECE.findall(text_of(node)):
        parts[-1] += escaped or plain
        parts += [""] * len(star)
    return parts


def _replaced(text: Value, old: Node, new: Node) -> Value:
    found, put = _between_stars(old), _between_stars(new)
    if len(found) == 1:
        if not found[0]:
            return fill("IF({0} = '', {1}, {0})", STRING, text, literal("*".join(put)))
        return fill(
            "replace({0}, {1}, {2})", STRING, text, literal(found[0]), literal("*".join(put))
        )
    if len(put) not in (1, len(found)):
        raise MistakeError(f"the replacement needs {len(found) - 1} of *, or none", new.at)
    pattern = literal(rf"(?s)\A{'(.*?)'.join(map(regexes.escape, found))}\z")
    pieces: list[int | str] = [put[0]]
    for number, part in enumerate(put[1:], 1):
        pieces += [number, part]
    return fill("regexp_replace({0}, {1}, {2})", STRING, text, pattern, replacement(pieces))
