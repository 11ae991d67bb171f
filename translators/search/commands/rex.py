"""`rex` turns a regex's named groups into fields, or rewrites a field as sed would."""

import re
from dataclasses import replace

from opsql.translators.search.arguments import Arguments, name_of
from opsql.translators.search.extraction import (
    extracted,
    group,
    input_field,
    input_text,
    named_groups,
)
from opsql.translators.search.functions.arrays import STRINGS
from opsql.translators.search.functions.strings import substitute
from opsql.translators.search.functions.table import fill, listed
from opsql.translators.search.nodes import MistakeError, Text
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation
from opsql.translators.search.values import INTEGER, STRING, Value, literal
from opsql.translators.sql.patterns import group_starts

_PART = r"((?:\\.|(?!\2)[^\\])*)\2"
_SED = re.compile(rf"([sy])([^\w\s\\]){_PART}{_PART}([gi]*)", re.DOTALL)
_STRUCTURE = re.compile(
    r"\\Q.*?(?:\\E|$)|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*\]|(?P<flags>\(\?[a-zA-Z-]+\))"
    r"|(?P<open>\((?:\?[a-zA-Z-]*:)?)|(?P<close>\)[*+{]?)|(?P<bar>\|)",
    re.DOTALL,
)


@command("rex")
def rex(relation: Relation, arguments: Arguments) -> Relation:
    relation = relation.reusable()
    field = input_field(relation, arguments.option("field"))
    text, pattern = input_text(relation, field), arguments.take(Text, "a quoted pattern")
    if arguments.choice("mode", ("extract", "sed"), "extract") == "sed":
        try:
            return relation.assign({field.text: replace(_sed(text, pattern.text), kind=text.kind)})
        except MistakeError as mistake:
            raise mistake.located(pattern.at) from None
    plain, numbers = named_groups(pattern.text, pattern.at)
    most = arguments.integer("max_match", 1)
    fields = {name: _matches(text, plain, number, most) for name, number in numbers.items()}
    if offsets := arguments.option("offset_field"):
        spans = listed(_span(text, plain, name, numbers[name]) for name in sorted(numbers))
        fields[name_of(offsets).text] = Value(f"nullif(concat_ws('&', {spans}), '')", STRING)
    return extracted(relation, fields)


def _matches(text: Value, pattern: str, number: int, most: int) -> Value:
    if most == 1:
        return group(text, pattern, number)
    found = f"filter(regexp_extract_all({{0}}, {{1}}, {number}), _each -> _each IS NOT NULL)"
    kept = f"slice({found}, 1, {most})" if most else found
    return fill(f"IF(regexp_like({{0}}, {{1}}), {kept})", STRINGS, text, literal(pattern))


def _sed(text: Value, script: str) -> Value:
    if not (found := _SED.fullmatch(script)) or (found[1] == "y" and found[5]):
        raise MistakeError("expected s/regex/text/, with any of the flags g and i, or y/abc/xyz/")
    action, _, old, new, flags = found.groups()
    if action == "s":
        return substitute(text, "(?i)" * ("i" in flags) + old, new, only_first="g" not in flags)
    old, new = (re.sub(r"\\(.)", r"\1", part) for part in (old, new))
    return fill("translate({0}, {1}, {2})", STRING, text, literal(old), literal(new))


def _span(text: Value, pattern: str, name: str, number: int) -> Value:
    """`name=first-last`, counted from 0."""
    start = fill("regexp_position({0}, {1}) - 1", INTEGER, text, literal(pattern))
    for first, last in _stretches_before(pattern, group_starts(pattern)[number - 1]):
        marked = f"{pattern[:first]}({pattern[first:last]}){pattern[last:]}"
        before = group(text, marked, group_starts(marked).index(first) + 1)
        start = fill("{0} + length({1})", INTEGER, start, before)
    template = "{0} || CAST({1} AS VARCHAR) || '-' || CAST({1} + length({2}) - 1 AS VARCHAR)"
    return fill(template, STRING, literal(f"{name}="), start, group(text, pattern, number))


def _stretches_before(pattern: str, group_start: int) -> list[tuple[int, int]]:
    """The parts of the pattern that match between the start of a match and that of the group.

    SQL tells where a match is, but not where its groups are. So these are measured instead.
    """
    branch_starts, openings = [0], []
    stretches: list[tuple[int, int]] = []
    for piece in _STRUCTURE.finditer(pattern):
        if piece["open"]:
            openings.append(piece.start())
            if piece.start() == group_start:
                stretches = list(zip(branch_starts, openings, strict=True))
            branch_starts.append(piece.end())
        elif piece["close"]:
            branch_starts.pop()
            if openings.pop() <= group_start < piece.start() and piece[0] != ")":
                raise MistakeError("offset_field cannot place a group that repeats")
        elif piece["bar"] or (piece["flags"] and piece.start() == branch_starts[-1]):
            branch_starts[-1] = piece.end()
        elif piece["flags"]:
            raise MistakeError("offset_field needs flags such as (?i) to come first")
    return [(first, last) for first, last in stretches if first < last]
