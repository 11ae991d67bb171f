"""Paths such as `items{0}.name`, and the SQL that reads or changes JSON along one."""

import re
from collections.abc import Callable, Sequence

from opsql.translators.search.functions.table import fill
from opsql.translators.search.nodes import MistakeError
from opsql.translators.search.values import OPAQUE, STRING, Value, literal

Step = str | int | None
"""A key, an index, or None for every element."""

JSON = OPAQUE
"""Trino's JSON type, which never leaves a function."""
AS_ARRAY = "TRY_CAST({0} AS ARRAY(JSON))"
AS_MAP = "TRY_CAST({0} AS MAP(VARCHAR, JSON))"
MAX_STEPS = 32

_STEP = re.compile(
    r"""\.?(?:\[(?P<quote>['"])(?P<quoted>.*?)(?P=quote)\]|[{\[](?P<index>\d{1,9})[}\]]"""
    r"|\{\*?\}|\[\*?\]|(?P<key>[^.{}\[\]]+))",
    re.DOTALL,
)


def read_path(text: str) -> list[Step]:
    text = re.sub(r"^\$(?=[.\[{]|$)", "", text)
    if _STEP.sub("", text):
        raise MistakeError(f"'{text}' is not a path such as a.b, a{{0}}, a{{}}.b or ['a b']")
    steps: list[Step] = [
        int(step["index"]) if step["index"] else step["key"] or step["quoted"]
        for step in _STEP.finditer(text)
    ]
    if len(steps) > MAX_STEPS:
        raise MistakeError(f"a path may have at most {MAX_STEPS} steps")
    return steps


def _trino_path(steps: Sequence[Step]) -> Value:
    def written(step: Step) -> str:
        if not isinstance(step, str):
            return f"[{step}]"
        escaped = re.sub(r'["\\]', r"\\\g<0>", step)
        return f".{step}" if re.fullmatch(r"[A-Za-z_]\w*", step, re.ASCII) else f'["{escaped}"]'

    return literal("$" + "".join(map(written, steps)))


def found_at(document: Value, steps: Sequence[Step]) -> Value:
    """The JSON at a path. With a wildcard that is an array of all that fit."""
    if None in steps:
        return fill("CAST({0} AS JSON)", JSON, all_at(document, steps))
    return fill("json_extract({0}, {1})", JSON, document, _trino_path(steps))


def all_at(document: Value, steps: Sequence[Step]) -> Value:
    """An ARRAY(JSON) of what fits the path, or null if the way to its first wildcard is missing."""
    if None not in steps:
        return fill(
            "filter(ARRAY[{0}], _json -> _json IS NOT NULL)", JSON, found_at(document, steps)
        )
    split = steps.index(None)
    elements = fill(AS_ARRAY, JSON, found_at(document, steps[:split]))
    if not steps[split + 1 :]:
        return elements
    below = all_at(Value("_json", JSON), steps[split + 1 :])
    return fill("flatten(transform({0}, _json -> {1}))", JSON, elements, below)


def text_at(document: Value, steps: Sequence[Step]) -> Value:
    """A string without its quotes, any other value as JSON, and null for JSON's null."""
    if None in steps:
        return fill("json_format({0})", STRING, found_at(document, steps))
    template = (
        "coalesce(json_extract_scalar({0}, {1}), "
        "nullif(json_format(json_extract({0}, {1})), 'null'))"
    )
    return fill(template, STRING, document, _trino_path(steps))


def rebuilt(node: Value, container: str, template: str, *values: Value) -> Value:
    """The node after a change, or as it was if it is not that kind of container.

    In the template, {0} is the node as a map or an array, and the values follow.
    """
    change = fill(template, JSON, fill(container, JSON, node), *values)
    return fill("coalesce(CAST({1} AS JSON), {0})", JSON, node, change)


def changed(node: Value, steps: Sequence[Step], change: Callable[[Value], Value]) -> Value:
    """The node with whatever fits the path changed. It must be short SQL, since it is repeated."""
    if not steps:
        return change(node)
    step, child = steps[0], Value(f"_child{len(steps)}", JSON)
    inner = changed(child, steps[1:], change)
    if isinstance(step, str):
        template = f"transform_values({{0}}, (_key, {child}) -> IF(_key = {{2}}, {{1}}, {child}))"
        return rebuilt(node, AS_MAP, template, inner, literal(step))
    if step is None:
        return rebuilt(node, AS_ARRAY, f"transform({{0}}, {child} -> {{1}})", inner)
    middle = f"transform(slice({{0}}, {step + 1}, 1), {child} -> {{1}}), "
    return rebuilt(node, AS_ARRAY, around(step, middle), inner)


def around(index: int, middle: str = "") -> str:
    """A template for an array with something else, or nothing, in the place of one element."""
    return (
        f"concat(slice({{0}}, 1, {index}), {middle}slice({{0}}, {index + 2}, cardinality({{0}})))"
    )
