"""Functions on JSON, which they take and give as text. Text that is not JSON gives null."""

from collections.abc import Callable, Iterable

from opsql.translators.search.conversions import convert
from opsql.translators.search.functions.casts import as_json
from opsql.translators.search.functions.json_paths import (
    AS_ARRAY,
    AS_MAP,
    JSON,
    Step,
    around,
    changed,
    found_at,
    read_path,
    rebuilt,
    text_at,
)
from opsql.translators.search.functions.table import Accepts, Builder, Call, Function, fill, listed
from opsql.translators.search.nodes import MistakeError
from opsql.translators.search.values import BOOLEAN, INTEGER, STRING, Value, literal

ANY = Accepts.ANY
PARSED = "TRY(json_parse({0}))"
_DOCUMENT = Value("_document", JSON)


def _path(call: Call, index: int) -> list[Step]:
    try:
        return read_path(str(call.constant(index)))
    except MistakeError as mistake:
        raise mistake.located(call.nodes[index].at) from None


def _pairs(call: Call, start: int, what: str) -> range:
    if (len(call.values) - start) % 2:
        raise call.mistake(-1, f"{call.name} needs a value after each {what}")
    return range(start, len(call.values), 2)


def _json_array(call: Call) -> Value:
    elements = listed(as_json(value, call) for value in call.values)
    return (
        Value(f"json_format(CAST(ARRAY[{elements}] AS JSON))", STRING)
        if elements
        else literal("[]")
    )


def _json_object(call: Call) -> Value:
    # A map would lose the order of the keys.
    members = [
        fill(
            "json_format(CAST({0} AS JSON)) || ':' || json_format({1})",
            STRING,
            convert(call.values[index], STRING, call.context),
            as_json(call.values[index + 1], call),
        )
        for index in _pairs(call, 0, "key")
    ]
    return Value(f"concat('{{', concat_ws(',', {listed(members)}), '}}')", STRING)


def _json_extract(call: Call) -> Value:
    paths = [_path(call, index) for index in range(1, len(call.values))]
    if len(paths) == 1:
        return text_at(call.values[0], paths[0])
    found = listed(found_at(call.values[0], path) for path in paths)
    return Value(f"json_format(CAST(ARRAY[{found}] AS JSON))", STRING)


def _edited(text: Value, edits: Iterable[Value]) -> Value:
    """Each edit is in terms of _DOCUMENT, and sees the result of the one before."""
    sql = f"ARRAY[{fill(PARSED, JSON, text)}]"
    for edit in edits:
        sql = f"transform({sql}, {_DOCUMENT} -> {edit.sql})"
    return Value(f"json_format({sql}[1])", STRING)


def _deleted(path: list[Step]) -> Value:
    *parents, last = path

    def delete(parent: Value) -> Value:
        if isinstance(last, str):
            return rebuilt(
                parent, AS_MAP, "map_filter({0}, (_key, _) -> _key <> {1})", literal(last)
            )
        return rebuilt(parent, AS_ARRAY, "slice({0}, 1, 0)" if last is None else around(last))

    return changed(_DOCUMENT, parents, delete)


def _json_delete(call: Call) -> Value:
    paths = (_path(call, index) for index in range(1, len(call.values)))
    return _edited(call.values[0], map(_deleted, filter(None, paths)))


def _set(path: list[Step], value: Value, call: Call) -> Value:
    new = as_json(value, call)
    if not (path and isinstance(path[-1], str)):
        return changed(_DOCUMENT, path, lambda _: new)
    template, key = "map_concat({0}, map(ARRAY[{1}], ARRAY[{2}]))", literal(path[-1])
    return changed(_DOCUMENT, path[:-1], lambda parent: rebuilt(parent, AS_MAP, template, key, new))


def _appended(path: list[Step], value: Value, call: Call) -> Value:
    more = fill("ARRAY[{0}]", JSON, as_json(value, call))
    if call.name == "json_extend" and (value.type == STRING or value.type.element):
        parsed = fill(PARSED, JSON, value) if value.type == STRING else as_json(value, call)
        more = fill(f"coalesce({AS_ARRAY}, {{1}})", JSON, parsed, more)
    return changed(
        _DOCUMENT, path, lambda array: rebuilt(array, AS_ARRAY, "concat({0}, {1})", more)
    )


def _with_values(edit: Callable[[list[Step], Value, Call], Value]) -> Builder:
    def build(call: Call) -> Value:
        places = _pairs(call, 1, "path")
        return _edited(
            call.values[0], (edit(_path(call, i), call.values[i + 1], call) for i in places)
        )

    return build


ROWS = (
    Function(
        "json_valid",
        (STRING,),
        BOOLEAN,
        f"IF({{0}} IS NOT NULL, {PARSED} IS NOT NULL)",
        "Whether the text is JSON.",
        "json_valid('{a:1}') → false",
    ),
    Function(
        "json",
        (STRING,),
        STRING,
        f"IF({PARSED} IS NOT NULL, {{0}})",
        "The text if it is JSON, else null.",
        "json('[1, 2') → null",
    ),
    Function("json_object", (), STRING, "'{}'", "An empty object.", "json_object() → '{}'"),
    Function(
        "json_object",
        (ANY, ANY),
        STRING,
        _json_object,
        "An object of keys and values.",
        """json_object('b', 1, 'a', null) → '{"b":1,"a":null}'""",
        variadic=True,
    ),
    Function("json_array", (), STRING, _json_array, "An empty array.", "json_array() → '[]'"),
    Function(
        "json_array",
        (ANY,),
        STRING,
        _json_array,
        "An array of the values.",
        """json_array(1.5, 'a', true) → '[1.5,"a",true]'""",
        variadic=True,
    ),
    Function(
        "json_array_length",
        (STRING,),
        INTEGER,
        f"json_array_length({PARSED})",
        "The length of an array, or null for anything else.",
        "json_array_length('[[1, 2], 3]') → 2",
    ),
    Function(
        "json_keys",
        (STRING,),
        STRING,
        f"json_format(CAST(array_sort(map_keys({AS_MAP.format(PARSED)})) AS JSON))",
        "An object's keys, sorted, or null for anything else.",
        """json_keys('{"b":1,"a":2}') → '["a","b"]'""",
    ),
    Function(
        "json_extract",
        (STRING, STRING),
        STRING,
        _json_extract,
        "What is at a path. Several paths, or `{}` in one, give an array.",
        """json_extract('{"u":[{"id":7},{"id":9}]}', 'u{}.id') → '[7,9]'""",
        variadic=True,
    ),
    Function(
        "json_delete",
        (STRING, STRING),
        STRING,
        _json_delete,
        "Without what is at the paths.",
        """json_delete('{"a":[1,2],"b":3}', 'a{0}', 'b') → '{"a":[2]}'""",
        variadic=True,
    ),
    Function(
        "json_set",
        (STRING, ANY, ANY),
        STRING,
        _with_values(_set),
        "With each path set to the value after it, where the path's parent exists.",
        """json_set('{"a":{}}', 'a.b', 'x') → '{"a":{"b":"x"}}'""",
        variadic=True,
    ),
    Function(
        "json_append",
        (STRING, ANY, ANY),
        STRING,
        _with_values(_appended),
        "With each value added to the array at the path before it.",
        """json_append('{"a":[1]}', 'a', '[2]') → '{"a":[1,"[2]"]}'""",
        variadic=True,
    ),
    Function(
        "json_extend",
        (STRING, ANY, ANY),
        STRING,
        _with_values(_appended),
        "The same, but a value that is an array adds its elements.",
        """json_extend('{"a":[1]}', 'a', '[2]') → '{"a":[1,2]}'""",
        variadic=True,
    ),
)
