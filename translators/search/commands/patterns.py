"""`patterns` labels each message with its template, or counts the messages of each."""

from dataclasses import replace

from opsql.translators.search import regexes
from opsql.translators.search.arguments import Arguments, number_of, text_of
from opsql.translators.search.extraction import input_field, input_text
from opsql.translators.search.functions.arrays import STRINGS
from opsql.translators.search.functions.table import fill
from opsql.translators.search.grouping import read_splits
from opsql.translators.search.nodes import MistakeError, Node
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation
from opsql.translators.search.select import Key
from opsql.translators.search.templates import single_spaced, with_templates
from opsql.translators.search.values import INTEGER, OPAQUE, STRING, Value, literal

_PARTS = r"regexp_split({0}, '<\*(?:\w+\*)?>')"
_NUMBERS = "slice(sequence(1, cardinality({0})), 1, cardinality({0}) - 1)"
_NAME = "'<token' || CAST(_number AS VARCHAR) || '>'"
_NUMBERED = (
    f"{{0}}[1] || array_join(transform({_NUMBERS}, _number -> {_NAME} || {{0}}[_number + 1]), '')"
)
# The state holds the values so far, then the rest of the message. Each value runs up to the next
# fixed part of the template.
_LENGTH = (
    "IF(_number = cardinality({0}) - 1, length(_found[_number]) - length({0}[_number + 1]), "
    "strpos(substr(_found[_number], 2), {0}[_number + 1]))"
)
_VALUES = (
    f"reduce({_NUMBERS}, ARRAY[substr({{1}}, length({{0}}[1]) + 1)], (_found, _number) -> "
    f"concat(slice(_found, 1, _number - 1), ARRAY[substr(_found[_number], 1, {_LENGTH}), "
    f"substr(_found[_number], {_LENGTH} + length({{0}}[_number + 1]) + 1)]), _found -> _found)"
)


@command("patterns")
def patterns(relation: Relation, arguments: Arguments) -> Relation:
    named = arguments.field() if arguments and not arguments.at_keyword("by") else None
    field, splits = input_field(relation, named), read_splits(relation, arguments)
    variable = arguments.option("pattern")
    method = arguments.choice(
        "method", ("brain", "simple_pattern"), "simple_pattern" if variable else "brain"
    )
    counts = arguments.choice("mode", ("label", "aggregation"), "label") == "aggregation"
    label, samples = (
        arguments.text("new_field", "patterns_field"),
        arguments.integer("max_sample_count", 10, 1),
    )
    numbers = arguments.flag("show_numbered_token", False)
    # Every row is read, so there is no buffer to limit.
    arguments.option("buffer_limit")
    relation = relation.sequenced() if counts else relation.plain()
    text = fill("coalesce({0}, '')", STRING, input_text(relation, field))
    regex = _variable_regex(variable) if method == "simple_pattern" else None
    if regex:
        template = fill("regexp_replace({0}, {1}, '<*>')", STRING, text, regex)
    elif variable:
        raise MistakeError("pattern= goes with method=simple_pattern", variable.at)
    else:
        by = [split.value(relation) for split in splits]
        relation, name = with_templates(relation, text, by, *_thresholds(arguments))
        template = relation.values[name]
    text = input_text(relation, field)
    if not counts:
        return (
            _numbered(relation, label, template, text, regex)
            if numbers
            else relation.assign({label: template})
        )
    first = (
        f"min_by({text.sql}, {relation.order[0].sql}, {samples}) FILTER (WHERE {text} IS NOT NULL)"
    )
    keys = {split.name: split.value(relation) for split in splits}
    measures = {"pattern_count": Value("count(*)", INTEGER), "sample_logs": Value(first, STRINGS)}
    groups = relation.grouped({**keys, label: template}, measures)
    if not regex:
        groups = groups.ordered([*groups.order[: len(keys)], Key("count(*)", descending=True)])
    if not numbers:
        return groups
    groups = groups.nested()
    groups = _numbered(groups, label, groups.values[label], groups.values["sample_logs"], regex)
    return replace(groups, shown=(*keys, label, "pattern_count", "tokens", "sample_logs"))


def _variable_regex(node: Node | None) -> Value:
    try:
        return literal(regexes.checked(text_of(node)) if node else "[a-zA-Z0-9]+")
    except MistakeError as mistake:
        raise mistake.located(node.at if node else 0) from None


def _thresholds(arguments: Arguments) -> tuple[int, float]:
    node = arguments.option("frequency_threshold_percentage")
    if node and not 0 <= number_of(node) <= 1:
        raise MistakeError("expected a number from 0 to 1", node.at)
    return arguments.integer("variable_count_threshold", 5, 2), number_of(node) if node else 0.3


def _numbered(
    relation: Relation, label: str, template: Value, messages: Value, regex: Value | None
) -> Relation:
    """Number the template's variables, and map each to its value in one message or several."""
    relation, names = relation.working(fill(_PARTS, STRINGS, template), messages)
    parts, messages = (relation.values[name] for name in names)
    message = Value("_message", STRING) if messages.type.element else messages
    if regex:
        values = fill("regexp_extract_all({0}, {1})", STRINGS, message, regex)
    else:
        values = fill(_VALUES, STRINGS, parts, single_spaced(message))
    if messages.type.element:
        found = f"transform({messages}, _message -> {values.sql})"
        each = "transform({1}, _values -> element_at(_values, _number))"
    else:
        found, each = values.sql, "element_at({1}, _number)"
    relation, names = relation.working(parts, Value(found, STRINGS))
    parts, values = (relation.values[name] for name in names)
    tokens = (
        f"map(transform({_NUMBERS}, _number -> {_NAME}), transform({_NUMBERS}, _number -> {each}))"
    )
    return relation.assign(
        {label: fill(_NUMBERED, STRING, parts), "tokens": fill(tokens, OPAQUE, parts, values)}
    )
