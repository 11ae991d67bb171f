"""`sample N` keeps about one row in N, chosen at random."""

from opsql.translators.search.arguments import Arguments, integer_of
from opsql.translators.search.nodes import Name
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation
from opsql.translators.search.values import condition


@command("sample")
def sample(relation: Relation, arguments: Arguments) -> Relation:
    count = integer_of(arguments.take(Name, "a number: sample 100 keeps one row in 100"), 1)
    return relation.plain().filtered(condition(f"rand() * {count} < 1"))
