"""`spath` reads one path of a JSON text, or every path that some row has."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from opsql.schema import Kind
from opsql.translators.search.arguments import Arguments, name_of, text_of
from opsql.translators.search.extraction import check_discovered, extracted, input_field, input_text
from opsql.translators.search.functions.json_paths import (
    MAX_STEPS,
    Step,
    all_at,
    read_path,
    text_at,
)
from opsql.translators.search.functions.json_text import PARSED
from opsql.translators.search.functions.table import fill, listed
from opsql.translators.search.nodes import MistakeError, Node
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation
from opsql.translators.search.values import BOOLEAN, STRING, Value, literal, object_of

_MAX_SHAPES = 20_000
_STRING = r'"(?:[^"\\]|\\.)*"'
_KEY_OR_SCALAR = rf'({_STRING}\s*:)|{_STRING}|[^\s"{{}}\[\],]+'
_KEY_OR_RUN = rf"({_STRING}\s*:~)|(~)[\s,~]*|[\s,]"
_SHAPE_PIECE = re.compile(rf"({_STRING})\s*:~|[{{}}\[\]~]")
_REMEDY = "name the path to read"


@command("spath")
def spath(relation: Relation, arguments: Arguments) -> Relation:
    relation = relation.plain()
    given, output = arguments.option("input"), arguments.option("output")
    text = input_text(relation, input_field(relation, given))
    if path := arguments.option("path") or (arguments.take(Node, "a path") if arguments else None):
        try:
            steps = read_path(text_of(path))
        except MistakeError as mistake:
            raise mistake.located(path.at) from None
        return extracted(relation, {name_of(output or path).text: text_at(text, steps)})
    leaves = {name: _value(text, paths) for name, paths in _discover(relation, text).items()}
    relation = replace(relation, open_ended=True)
    if not (parent := output or given):
        return extracted(relation, leaves)
    return _with_object(relation, name_of(parent).text, leaves)


def _with_object(relation: Relation, name: str, leaves: dict[str, Value]) -> Relation:
    if not leaves:
        return relation.assign({name: literal(None)})
    of = object_of((key, STRING) for key in leaves)
    relation = relation.assign(
        {name: Value(f"CAST(ROW({listed(leaves.values())}) AS {of.sql})", of)}
    )
    members = {f"{name}.{key}": replace(leaf, kind=Kind.DRIFTED) for key, leaf in leaves.items()}
    return replace(relation, values={**relation.values, **members})


def _discover(relation: Relation, text: Value) -> dict[str, list[list[Step]]]:
    """The paths to scalars, by their dotted names. Only the distinct shapes leave SQL."""
    marked = fill("regexp_replace({0}, {1}, '$1~')", STRING, text, literal(_KEY_OR_SCALAR))
    # Arrays of scalars have one shape, whatever their length.
    shape = fill("regexp_replace({0}, {1}, '$1$2')", STRING, marked, literal(_KEY_OR_RUN))
    shapes = relation.filtered(fill(f"{PARSED} IS NOT NULL", BOOLEAN, text))
    found = shapes.grouped({"shape": shape}, {}).limited(_MAX_SHAPES + 1).fetch()["shape"]
    if len(found) > _MAX_SHAPES:
        raise MistakeError(f"this JSON comes in more than {_MAX_SHAPES:,} shapes; {_REMEDY}")
    paths: dict[str, list[list[Step]]] = {}
    for path in dict.fromkeys(path for shape in found.to_pylist() for path in _paths(shape)):
        name = "".join("{}" if step is None else f".{step}" for step in path).removeprefix(".")
        if name:
            paths.setdefault(name, []).append(list(path))
    check_discovered(len(paths), _REMEDY)
    return dict(sorted(paths.items()))


def _paths(shape: str) -> Iterator[tuple[Step, ...]]:
    """A shape is JSON with `~` after each key and in the place of each scalar."""
    path: list[Step] = []
    for piece in _SHAPE_PIECE.finditer(shape):
        if piece[1]:
            path[-1] = json.loads(piece[1], strict=False)
        elif piece[0] in "{[":
            path.append(None)
        elif piece[0] in "}]":
            path.pop()
        elif len(path) > MAX_STEPS:
            raise MistakeError(f"this JSON nests more than {MAX_STEPS} deep; {_REMEDY}")
        else:
            yield tuple(path)


def _value(text: Value, paths: list[list[Step]]) -> Value:
    """One scalar as it is, and several as `[a, b]`."""
    if len(paths) == 1 and None not in paths[0]:
        return text_at(text, paths[0])
    found = listed(all_at(text, path) for path in sorted(paths, key=len, reverse=True))
    scalars = f"transform(flatten(ARRAY[{found}]), _json -> json_extract_scalar(_json, '$'))"
    known = Value(f"filter({scalars}, _each -> _each IS NOT NULL)", STRING)
    template = "IF(cardinality({0}) > 1, '[' || array_join({0}, ', ') || ']', element_at({0}, 1))"
    return fill(template, STRING, known)
