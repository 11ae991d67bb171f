"""`fillnull` puts a value in the place of nulls."""

from opsql.translators.search.arguments import Arguments, name_of
from opsql.translators.search.conversions import convert, read_number, unify
from opsql.translators.search.expressions import Fields, field_value, prepared
from opsql.translators.search.functions.conditions import first_known
from opsql.translators.search.functions.table import as_array
from opsql.translators.search.nodes import (
    Comma,
    Constant,
    MistakeError,
    Name,
    Node,
    Operation,
    Setting,
)
from opsql.translators.search.parser import Form
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation
from opsql.translators.search.values import NULL, NUMBERS, STRING, TIMES, Value, literal
from opsql.translators.search.wildcards import fitting


@command("fillnull", form=Form.FILL)
def fillnull(relation: Relation, arguments: Arguments) -> Relation:
    zero = Operation(0, "with", [Constant(0, 0, "0")])
    form = arguments.take(Operation, "a value") if arguments else zero
    relation = prepared(relation, form)
    settings = [node for node in form.operands if isinstance(node, Setting)]
    if form.operator == "using":
        fillers = [(setting.name, Fields(relation).value(setting.value)) for setting in settings]
    elif settings:
        raise MistakeError("expected a field", settings[0].at)
    else:
        filler = _filler(relation, form.operator, form.operands[0])
        names = _names(relation, form.operands[1:]) or _suited(relation, filler)
        fillers = [(name, filler) for name in names]
    return relation.assign({name.text: _filled(relation, name, filler) for name, filler in fillers})


def _filler(relation: Relation, form: str, node: Node) -> Value:
    if form != "value" or not isinstance(node, Name):
        return Fields(relation).value(node)
    number = read_number(node.written)
    word = {"true": True, "false": False}.get(node.written.lower(), node.text)
    return literal(word if number is None else number)


def _names(relation: Relation, written: list[Node]) -> list[Name]:
    patterns = (name_of(node) for node in written if not isinstance(node, Comma))
    return [Name(p.at, name, name) for p in patterns for name in fitting(relation, p)]


def _suited(relation: Relation, filler: Value) -> list[Name]:
    """The fields that can take the value without becoming text."""
    types = (NULL, STRING, *(NUMBERS if filler.type in NUMBERS else (filler.type,)))
    return [Name(0, name, name) for name in relation.shown if relation.values[name].type in types]


def _filled(relation: Relation, name: Name, filler: Value) -> Value:
    field = field_value(relation, name)
    if field.type in TIMES:
        filler = convert(filler, field.type, relation.context)
    filler = as_array(filler) if field.type.element else filler
    return first_known(unify([field, filler], relation.context))
