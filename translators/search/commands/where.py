"""`where` keeps the rows for which an expression is true."""

from dataclasses import replace

from opsql.schema import TIME
from opsql.translators.search import slots
from opsql.translators.search.arguments import Arguments
from opsql.translators.search.conversions import convert
from opsql.translators.search.expressions import Fields, find_field, prepared
from opsql.translators.search.nodes import (
    Constant,
    Name,
    Node,
    Operation,
    Parameter,
    Text,
    conjuncts,
)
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
    for part in conjuncts(node):
        match part:
            case Operation(operands=[Name() as name, Text() | Constant() | Parameter() as given]):
                if part.operator in ("=", "==", "!=", *_BOUNDS):
                    relation = _note_comparison(relation, part.operator, name, given)
    return relation


def _note_comparison(
    relation: Relation, operator: str, name: Name, given: Text | Constant | Parameter
) -> Relation:
    """Offer the value as a slot, or remember it as an end of the time range."""
    field, job = find_field(relation, name.text) or literal(None), relation.job
    if isinstance(given, Parameter):
        slots.offer_value(job, given.at, field.type)
    elif read := _SLOT_READERS.get((field.type, type(given))):
        slots.offer(job, given.at, given.written, read)
    if name.text in (TIME, relation.time_name) and field.type == TIMESTAMP and operator in _BOUNDS:
        moment = convert(Fields(relation).value(given), TIMESTAMP, relation.context).constant
        limit = Period(**{_BOUNDS[operator]: moment})
        return replace(relation, period=relation.period.within(limit))
    return relation
