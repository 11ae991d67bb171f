"""`regex` keeps the rows in which a pattern is found, or with `!=` is not."""

from opsql.translators.search.arguments import Arguments, text_of
from opsql.translators.search.conversions import convert
from opsql.translators.search.expressions import field_value
from opsql.translators.search.extraction import input_field
from opsql.translators.search.functions.arrays import STRINGS
from opsql.translators.search.functions.table import fill
from opsql.translators.search.nodes import MistakeError, Node, Setting
from opsql.translators.search.operators import regex_test
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation
from opsql.translators.search.values import BOOLEAN, STRING, Value, literal, negation


@command("regex")
def regex(relation: Relation, arguments: Arguments) -> Relation:
    relation = relation.plain()
    settings = arguments.take_settings()
    if not settings:
        pattern = arguments.take(Node, 'a field and a pattern, as in message="time.*out"')
        settings = [Setting(pattern.at, input_field(relation, None), pattern)]
    for setting in settings:
        field = field_value(relation, setting.name)
        try:
            found = _found(field, literal(text_of(setting.value)), relation)
        except MistakeError as mistake:
            raise mistake.located(setting.value.at) from None
        relation = relation.filtered(negation(found) if setting.negated else found)
    return relation


def _found(field: Value, pattern: Value, relation: Relation) -> Value:
    if not field.type.element:
        return regex_test(convert(field, STRING, relation.context), pattern)
    texts, test = (
        convert(field, STRINGS, relation.context),
        regex_test(Value("_text", STRING), pattern),
    )
    return fill("any_match({0}, _text -> {1})", BOOLEAN, texts, test)
