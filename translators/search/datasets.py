"""The other rows that a command names: a subsearch, or a table."""

from dataclasses import replace

from opsql.translators.search.combining import stack
from opsql.translators.search.nodes import MistakeError, Name, Node, Pipeline, Text
from opsql.translators.search.relation import Relation, Surroundings
from opsql.translators.search.tables import open_tables


def dataset(relation: Relation, node: Node) -> Relation:
    """A subsearch inherits the time range. A table that is simply named is read whole."""
    if isinstance(node, Pipeline):
        return relation.job.run(node, relation.surroundings)
    if not isinstance(node, Name | Text):
        raise MistakeError("expected a table, or a subsearch in brackets", node.at)
    table = stack(open_tables(relation.job, node.written, node.at, Surroundings()))
    return replace(table, surroundings=relation.surroundings)
