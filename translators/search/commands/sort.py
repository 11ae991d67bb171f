"""`sort` orders the rows. Ties keep the order that they had."""

from dataclasses import replace

from opsql.schema import Kind
from opsql.translators.search.arguments import Arguments, unsigned
from opsql.translators.search.conversions import convert
from opsql.translators.search.expressions import Fields, field_value
from opsql.translators.search.nodes import Call, Name
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation, sort_keys
from opsql.translators.search.select import Key
from opsql.translators.search.values import DOUBLE, IP, STRING, Value

_READINGS = {"auto": None, "num": DOUBLE, "str": STRING, "ip": IP}


@command("sort")
def sort(relation: Relation, arguments: Arguments) -> Relation:
    limit = arguments.count(0, least=-(2**31))
    if "by" not in relation.values:
        arguments.keyword("by")
    relation = sorted_by(relation, arguments)
    return relation.limited(limit) if limit > 0 else relation


def sorted_by(relation: Relation, arguments: Arguments) -> Relation:
    """The rest of the arguments are the keys."""
    relation = relation.unlimited()
    keys = read_sort_key(relation, arguments)
    while arguments:
        keys += read_sort_key(relation, arguments)
    return relation.ordered(keys)


def read_sort_key(relation: Relation, arguments: Arguments) -> list[Key]:
    sign = arguments.field().text if arguments.at_keyword("-", "+") else ""
    if isinstance(arguments.peek(), Call):
        call = arguments.take(Call, "a field")
        sign, value = sign or call.name[0], _reading(relation, call)
    else:
        name = arguments.field()
        if not sign and name.written[0] in "+-":
            sign, name = name.written[0], unsigned(name)
        value = field_value(relation, name)
    suffix = arguments.keyword("asc", "a", "desc", "d")
    return sort_keys(value, descending=sign == "-" or suffix in ("desc", "d"))


def _reading(relation: Relation, call: Call) -> Value:
    """`num(f)` and its kin, or a column such as `count()` without its backticks."""
    name = call.name.lstrip("+-")
    if name not in _READINGS or len(call.arguments) != 1:
        written = relation.job.text[call.at : call.end].lstrip("+-")
        return field_value(relation, Name(call.at, written, written))
    value, wanted = Fields(relation).value(call.arguments[0]), _READINGS[name]
    if wanted is None:
        return replace(value, kind=Kind.DRIFTED) if value.type == STRING else value
    return replace(convert(value, wanted, relation.context), kind=Kind.UNDECLARED)
