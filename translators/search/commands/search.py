"""`search` applies the syntax of the head to the rows so far."""

from opsql.translators.search import head
from opsql.translators.search.arguments import Arguments
from opsql.translators.search.nodes import Node, conjuncts
from opsql.translators.search.parser import Form
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation


@command("search", form=Form.SEARCH)
def search(relation: Relation, arguments: Arguments) -> Relation:
    node = arguments.take(Node, "something to search for")
    head.warn_of_precedence(relation.job, node)
    return head.search(relation, conjuncts(node), [], on_table=False)
