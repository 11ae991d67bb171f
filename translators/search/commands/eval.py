"""`eval` and `fieldformat` compute fields. Each may use those before it."""

from opsql.translators.search.arguments import Arguments, name_of
from opsql.translators.search.expressions import Fields, prepared
from opsql.translators.search.nodes import MistakeError
from opsql.translators.search.parser import Form
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation
from opsql.translators.search.values import INTERVAL


@command("eval", "fieldformat", form=Form.ASSIGNMENTS)
def evaluate(relation: Relation, arguments: Arguments) -> Relation:
    for setting in arguments.take_settings():
        relation = prepared(relation, setting.value)
        value = Fields(relation).value(setting.value)
        if value.type == INTERVAL:
            raise MistakeError("an interval can only be added to a time", setting.value.at)
        relation = relation.assign({name_of(setting.name).text: value})
    return relation
