"""`where` keeps the rows for which an expression is true."""

from dataclasses import replace

from opsql.schema import TIME
from opsql.translators.search import slots
from opsql.translators.search.arguments import Arguments
from opsql.translators.search.conversions import convert
from opsql.translators.search.expressions import Fields, find_field, prepared
from opsql.translators.search.nodes import Constant, Name, Node, Operation, Text
from opsql.translators.search.parser import Form
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation
from opsql.translators.search.times import Period
from opsql.translators.search.values import INTEGER, STRING, TIMESTAMP, literal

_BOUNDS = {">": "earliest", ">=": "earliest", "<": "latest", "<=": "latest"}
_SLOT_READERS = {(STRING, Text): slots.read_string, (INTEGER, Constant): slots.read_integer}


@command("where", form=Form.CONDITION)
def where(relation: Relation, arguments: Arguments) -> Relation:
    node = arguments.take(Node, "a condition")
    relation = prepared(relation.plain(), node)
    relation = relation.filtered(Fields(relation).condition(node))
    both = isinstance(node, Operation) and node.operator == "and"
    for part in node.operands if isinstance(node, Operation) and both else [node]:
        match part:
            case Operation(operands=[Name() as name, Text() | Constant() as constant]):
                relation = _note_comparison(relation, part.operator, name, constant)
    return relation


def _note_comparison(
    relation: Relation, operator: str, name: Name, constant: Text | Constant
) -> Relation:
    """Offer the constant as a slot, or remember it as an end of the time range."""
    field = find_field(relation, name.text) or literal(None)
    read = _SLOT_READERS.get((field.type, type(constant)))
    if read and operator in ("=", "==", "!=", *_BOUNDS) and not relation.steps:
        slots.offer(relation.job, constant.at, constant.written, read)
    timed = name.text in (TIME, relation.time_name) and field.type == TIMESTAMP
    if timed and operator in _BOUNDS and isinstance(constant, Text):
        moment = convert(literal(constant.text), TIMESTAMP, relation.context).constant
        limit = Period(**{_BOUNDS[operator]: moment})
        return replace(relation, period=relation.period.within(limit))
    return relation
