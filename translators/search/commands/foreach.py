"""`foreach` repeats an `eval` for each of some fields, or for each element of an array."""

import dataclasses
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from opsql.translators.search import nodes, regexes
from opsql.translators.search.arguments import Arguments, name_of
from opsql.translators.search.conversions import convert
from opsql.translators.search.expressions import Fields, field_value, find_field
from opsql.translators.search.functions.arrays import INDEXES, element_type, settled
from opsql.translators.search.functions.json_paths import AS_ARRAY
from opsql.translators.search.functions.json_text import PARSED
from opsql.translators.search.functions.table import as_array, fill, listed
from opsql.translators.search.nodes import MistakeError, Name, Node, Pipeline, Setting, Text
from opsql.translators.search.parser import Form
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation
from opsql.translators.search.values import (
    DOUBLE,
    INTEGER,
    NUMBERS,
    STRING,
    Type,
    Value,
    array_of,
    literal,
    object_of,
)
from opsql.translators.search.wildcards import fitting

_MODES = ("multifield", "multivalue", "json_array", "auto_collections")


@command("foreach", form=Form.BLOCK)
def foreach(relation: Relation, arguments: Arguments) -> Relation:
    targets = []
    while not isinstance(arguments.peek(), Pipeline):
        targets.append(arguments.take(Node, "a field"))
    block = arguments.take(Pipeline, "an eval in brackets")
    if other := next((each for each in block.commands if each.name != "eval"), None):
        raise MistakeError("foreach can repeat only eval", other.at)
    called = any(isinstance(target, nodes.Call) for target in targets)
    mode = arguments.choice("mode", _MODES, "json_array" if called else "multifield")
    if mode == "multifield":
        return _over_fields(relation, arguments, targets, block)
    relation = relation.reusable()
    return _over_elements(relation, arguments, _collection(relation, targets, mode), block)


def _spellings(arguments: Arguments, option: str, default: str) -> tuple[str, ...]:
    """A placeholder that was renamed may also go without its angle brackets."""
    word = arguments.text(option, "").removeprefix("<<").removesuffix(">>")
    return (f"<<{word}>>", word) if word else (f"<<{default}>>",)


def _over_fields(
    relation: Relation, arguments: Arguments, targets: list[Node], block: Pipeline
) -> Relation:
    if not targets:
        raise MistakeError("foreach needs the fields to go through")
    of_field = _spellings(arguments, "fieldstr", "FIELD")
    of_match = _spellings(arguments, "matchstr", "MATCHSTR")
    of_stars = [_spellings(arguments, f"matchseg{n}", f"MATCHSEG{n}") for n in (1, 2, 3)]
    matched: dict[str, list[str]] = {}
    for pattern in map(name_of, targets):
        for name in fitting(relation, pattern):
            stars = regexes.match_name(pattern.text, name) if "*" in pattern.text else None
            matched.setdefault(name, stars or [])
    for name, stars in matched.items():
        texts = dict.fromkeys(of_match, "".join(stars))
        for spellings, star in zip(of_stars, stars, strict=False):
            texts |= dict.fromkeys(spellings, star)
        filled = _filled_in(block, dict.fromkeys(of_field, name), texts)
        relation = relation.job.resume(relation, filled)
    return relation


def _filled_in(node: Any, names: Mapping[str, str], texts: Mapping[str, str]) -> Any:
    """A copy of a node or a list of them. A placeholder on its own is a field or else a string."""
    match node:
        case list():
            return [_filled_in(each, names, texts) for each in node]
        case Name(text=word) if word in texts:
            return Text(node.at, texts[word], node.written)
        case Name(text=word) if word in names:
            return replace(node, text=names[word])
        case Name(text=word) | Text(text=word):
            known = {**names, **texts}
            return replace(node, text=re.sub(r"<<\w+>>", lambda m: known.get(m[0], m[0]), word))
        case Node():
            parts = {part.name: getattr(node, part.name) for part in dataclasses.fields(node)}
            return replace(node, **{k: _filled_in(v, names, texts) for k, v in parts.items()})
    return node


def _collection(relation: Relation, targets: list[Node], mode: str) -> Value:
    if not targets and mode == "auto_collections":
        arrays = (name for name in relation.shown if relation.values[name].type.element)
        targets = [Name(0, name, name) for name in islice(arrays, 1)]
    if len(targets) != 1:
        raise MistakeError("foreach needs one array to go through")
    [target], fields = targets, Fields(relation)
    value = field_value(relation, target) if isinstance(target, Name) else fields.value(target)
    if mode == "multivalue" or value.type != STRING:
        return as_array(value)
    text = "coalesce(json_extract_scalar(_json, '$'), nullif(json_format(_json), 'null'))"
    texts = fill(f"transform({AS_ARRAY.format(PARSED)}, _json -> {text})", array_of(STRING), value)
    numeric = _holds_numbers(target, fields)
    return convert(texts, array_of(DOUBLE), relation.context) if numeric else texts


def _holds_numbers(target: Node, fields: Fields) -> bool:
    """Whether the search itself shows that. Other text becomes a number where one is needed."""
    if isinstance(target, nodes.Call) and target.name == "json_array":
        return all(fields.value(node).type in NUMBERS for node in target.arguments)
    with suppress(ValueError, TypeError):
        return all(type(item) in (int, float) for item in json.loads(fields.value(target).constant))
    return False


def _over_elements(
    relation: Relation, arguments: Arguments, array: Value, block: Pipeline
) -> Relation:
    """The fields that the block assigns are the state of a fold."""
    job = relation.job
    settings = [n for each in block.commands for n in each.arguments if isinstance(n, Setting)]
    names = list(dict.fromkeys(setting.name.text for setting in settings))
    pair, state = job.fresh("pair"), job.fresh("state")
    of_pair = object_of([("item", element_type(array)), ("place", INTEGER)])
    item, place = (Value(f"{pair}.{name}", of) for name, of in of_pair.members)
    placeholders = dict.fromkeys(_spellings(arguments, "itemstr", "ITEM"), item)
    placeholders |= dict.fromkeys(_spellings(arguments, "iterstr", "ITER"), place)

    def step(types: list[Type]) -> list[Value]:
        current = {name: Value(f"{state}[{n + 1}]", types[n]) for n, name in enumerate(names)}
        for setting in settings:
            current[setting.name.text] = Fields(relation, placeholders | current).value(
                setting.value
            )
        return list(current.values())

    initial = [find_field(relation, name) or literal(None) for name in names]
    first, following = settled(initial, step, relation.context)
    paired = f"(_item, _index) -> CAST(ROW(_item, _index) AS {of_pair.sql})"
    pairs = fill(
        f"zip_with({{0}}, {INDEXES}, {{1}})", array_of(of_pair), array, Value(paired, of_pair)
    )
    steps = f"({state}, {pair}) -> ROW({listed(following)}), {state} -> {state}"
    fold = f"reduce(coalesce({pairs.sql}, ARRAY[]), ROW({listed(first)}), {steps})"
    relation, [folded] = relation.working(Value(fold, of_pair))
    result = relation.values[folded]
    return relation.assign(
        {name: Value(f"{result}[{n + 1}]", first[n].type) for n, name in enumerate(names)}
    )
