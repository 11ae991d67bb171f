"""Functions on arrays, which Splunk calls multivalue fields. Indexes count from 0."""

from collections.abc import Callable, Sequence

from opsql.translators.search import nodes
from opsql.translators.search.context import SearchContext
from opsql.translators.search.conversions import common_type, convert, unify
from opsql.translators.search.functions.table import (
    Accepts,
    Builder,
    Call,
    Function,
    as_array,
    fill,
    listed,
)
from opsql.translators.search.operators import regex_test, truth
from opsql.translators.search.values import (
    BOOLEAN,
    INTEGER,
    NULL,
    STRING,
    Type,
    Value,
    array_of,
)

ANY, ARRAY, SYNTAX = Accepts.ANY, Accepts.ARRAY, Accepts.SYNTAX
STRINGS = array_of(STRING)
KNOWN = "filter({0}, _each -> _each IS NOT NULL)"
# sequence(0, -1) would count down, not be empty.
INDEXES = "slice(sequence(0, cardinality({0})), 1, cardinality({0}))"
_MAX_WIDENINGS = 8
_MAX_FOLDS_WITHIN = 4


def element_type(array: Value) -> Type:
    return array.type.element or NULL


def _array(call: Call) -> Value:
    values = unify(call.values, call.context)
    if not values:
        return Value("CAST(ARRAY[] AS ARRAY(VARCHAR))", array_of(NULL))
    return Value(f"ARRAY[{listed(values)}]", array_of(values[0].type))


def _mvappend(call: Call) -> Value:
    arrays = unify(call.values, call.context)
    known = fill(KNOWN, arrays[0].type, Value(f"flatten(ARRAY[{listed(arrays)}])", arrays[0].type))
    return fill("IF(cardinality({0}) > 0, {0})", known.type, known)


def _tested(function: str, returns: Type | None) -> Builder:
    def build(call: Call) -> Value:
        array = call.values[0]
        each = call.variable("each", element_type(array))
        test = convert(truth(call.apply(1, each)), BOOLEAN, call.context)
        return Value(f"{function}({array.sql}, {each} -> {test.sql})", returns or array.type)

    return build


def _transform(call: Call) -> Value:
    array = call.values[0]
    each, index = call.variable("each", element_type(array)), call.variable("index", INTEGER)
    body = call.apply(1, each, index)
    if call.arity(1) == 1:
        return Value(f"transform({array.sql}, {each} -> {body.sql})", array_of(body.type))
    template = f"zip_with({{0}}, {INDEXES}, ({each}, {index}) -> {{1}})"
    return fill(template, array_of(body.type), array, body)


def _mvmap(call: Call) -> Value:
    array = call.values[0]
    name = next((node for node in nodes.walk(call.nodes[0]) if isinstance(node, nodes.Name)), None)
    if name is None:
        raise call.mistake(0, "mvmap needs a field here; use transform for any other array")
    each = call.variable("each", element_type(array))
    body = call.scope.binding({name.text: each}).value(call.nodes[1])
    return Value(f"transform({array.sql}, {each} -> {body.sql})", array_of(body.type))


def settled(
    initial: Sequence[Value], step: Callable[[list[Type]], list[Value]], context: SearchContext
) -> tuple[list[Value], list[Value]]:
    """A fold's first and next states, in types wide enough for both, as Trino requires."""
    types = [value.type for value in initial]
    for _ in range(_MAX_WIDENINGS):
        following = step(types)
        wider = [common_type([of, value.type]) for of, value in zip(types, following, strict=True)]
        if wider == types:
            break
        types = wider
    else:
        raise nodes.MistakeError("the type of the accumulated value keeps changing")

    def exact(values: Sequence[Value]) -> list[Value]:
        pairs = zip(values, types, strict=True)
        return [Value(f"CAST({convert(v, of, context).sql} AS {of.sql})", of) for v, of in pairs]

    return exact(initial), exact(following)


def _reduce(call: Call) -> Value:
    # A fold's function is translated again for each widening, and so is any fold within it.
    within = (node for node in nodes.walk(call.nodes[2]) if isinstance(node, nodes.Call))
    if sum(node.name == "reduce" for node in within) > _MAX_FOLDS_WITHIN:
        raise call.mistake(2, f"this function may call reduce at most {_MAX_FOLDS_WITHIN} times")
    array = call.values[0]
    each = call.variable("each", element_type(array))
    [first], [following] = settled(
        call.values[1:2],
        lambda types: [call.apply(2, call.variable("state", types[0]), each)],
        call.context,
    )
    state = call.variable("state", first.type)
    result = call.apply(3, state) if call.nodes[3:] else state
    steps = f"({state}, {each}) -> {following.sql}, {state} -> {result.sql}"
    return Value(f"reduce({array.sql}, {first.sql}, {steps})", result.type)


def joined(array: Value, separator: Value, context: SearchContext) -> Value:
    return fill(
        "array_join({0}, {1})", STRING, convert(as_array(array), STRINGS, context), separator
    )


def _mvfind(call: Call) -> Value:
    texts = convert(call.values[0], STRINGS, call.context)
    test = regex_test(Value("_text", STRING), call.values[1])
    template = "nullif(array_position(transform({0}, _text -> {1}), TRUE), 0) - 1"
    return fill(template, INTEGER, texts, test)


def _mvindex(call: Call) -> Value:
    array, *ends = call.values
    if len(ends) == 1:
        return fill("element_at({0}, IF({1} < 0, {1}, {1} + 1))", element_type(array), array, *ends)
    first, last = (fill("{1} + IF({1} < 0, cardinality({0}), 0)", INTEGER, array, e) for e in ends)
    template = "slice({0}, greatest({1}, 0) + 1, greatest({2} - greatest({1}, 0) + 1, 0))"
    return fill(template, array.type, array, first, last)


def _mvzip(call: Call) -> Value:
    left, right = (convert(value, STRINGS, call.context) for value in call.values[:2])
    pairs = "zip_with({0}, {1}, (_left, _right) -> _left || {2} || _right)"
    template = f"slice({pairs}, 1, least(cardinality({{0}}), cardinality({{1}})))"
    return fill(template, STRINGS, left, right, call.values[2])


def _split(call: Call) -> Value:
    characters = "regexp_extract_all({0}, '(?s).')"
    parts = "IF({0} = '', ARRAY[], split({0}, {1}))"
    by_separator = {"": characters, None: f"IF({{1}} = '', {characters}, {parts})"}
    return fill(by_separator.get(call.values[1].constant, parts), STRINGS, *call.values)


ROWS = (
    Function("array", (), None, _array, "An empty array.", "array() → []"),
    Function(
        "array",
        (ANY,),
        None,
        _array,
        "An array of the values, in their common type.",
        "array(1, 'b') → ['1', 'b']",
        variadic=True,
    ),
    Function(
        "split",
        (STRING, STRING),
        STRINGS,
        _split,
        "The parts between separators, or the characters if the separator is empty.",
        "split('a,,b', ',') → ['a', '', 'b']",
    ),
    Function(
        "array_length mvcount",
        (ARRAY,),
        INTEGER,
        "cardinality({0})",
        "The number of elements.",
        "array_length(array(5, 6)) → 2",
    ),
    Function(
        "mvappend",
        (ARRAY,),
        None,
        _mvappend,
        "All the values and elements that are not null, or null if there are none.",
        "mvappend(array(5, 6), null, 7) → [5, 6, 7]",
        variadic=True,
    ),
    Function(
        "mvjoin",
        (ARRAY, STRING),
        STRING,
        lambda call: joined(call.values[0], call.values[1], call.context),
        "The elements that are not null, joined.",
        "mvjoin(array(5, null, 6), '+') → '5+6'",
    ),
    Function(
        "mvdedup",
        (ARRAY,),
        None,
        f"array_distinct({KNOWN})",
        "The first of each element, without nulls.",
        "mvdedup(array(6, 5, 6, null)) → [6, 5]",
    ),
    Function(
        "mvsort", (ARRAY,), None, "array_sort({0})", "In order.", "mvsort(array(10, 9)) → [9, 10]"
    ),
    Function(
        "mvfind",
        (ARRAY, STRING),
        INTEGER,
        _mvfind,
        "The index of the first element in which a regex is found, or null.",
        "mvfind(array('GET', 'POST', 'PUT'), '^P') → 1",
    ),
    Function(
        "mvindex",
        (ARRAY, INTEGER),
        None,
        _mvindex,
        "The element at an index, or null. -1 is the last.",
        "mvindex(array(5, 6, 7), -1) → 7",
    ),
    Function(
        "mvindex",
        (ARRAY, INTEGER, INTEGER),
        None,
        _mvindex,
        "The elements from one index through another.",
        "mvindex(array(5, 6, 7), 1, -1) → [6, 7]",
    ),
    Function(
        "mvzip",
        (ARRAY, ARRAY, STRING),
        STRINGS,
        _mvzip,
        "The elements joined in pairs, as far as the shorter array goes.",
        "mvzip(array('a', 'b'), array(1), '=') → ['a=1']",
        defaults=(",",),
    ),
    Function(
        "mvmap",
        (ARRAY, SYNTAX),
        None,
        _mvmap,
        "An expression for each element, in which the field's name stands for the element.",
        "mvmap(split(message, ' '), length(message)) → [8, 5, 3, 7, 4]",
    ),
    Function(
        "transform",
        (ARRAY, SYNTAX),
        None,
        _transform,
        "A function of each element, or of each element and its index.",
        "transform(array(5, 6), (x, i) -> x * i) → [0, 6]",
    ),
    Function(
        "filter",
        (ARRAY, SYNTAX),
        None,
        _tested("filter", None),
        "The elements that pass a test.",
        "filter(array(200, 503), x -> x >= 500) → [503]",
    ),
    Function(
        "exists",
        (ARRAY, SYNTAX),
        BOOLEAN,
        _tested("any_match", BOOLEAN),
        "Whether some element passes.",
        "exists(array(200, 503), x -> x >= 500) → true",
    ),
    Function(
        "forall",
        (ARRAY, SYNTAX),
        BOOLEAN,
        _tested("all_match", BOOLEAN),
        "Whether every element passes.",
        "forall(array(200, 503), x -> x >= 500) → false",
    ),
    Function(
        "reduce",
        (ARRAY, ANY, SYNTAX),
        None,
        _reduce,
        "A first value, folded with each element in turn.",
        "reduce(array(0.5, 2), 1, (total, x) -> total + x) → 3.5",
    ),
    Function(
        "reduce",
        (ARRAY, ANY, SYNTAX, SYNTAX),
        None,
        _reduce,
        "The same, with a last function applied to the result.",
        "reduce(array(5, 7), 0, (total, x) -> total + x, total -> total / 2) → 6",
    ),
)
