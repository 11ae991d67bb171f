"""`append`, `appendpipe`, `union` and `multisearch` stack the rows of several searches."""

from opsql.schema import TIME
from opsql.translators.search.arguments import Arguments
from opsql.translators.search.combining import stack
from opsql.translators.search.datasets import dataset
from opsql.translators.search.nodes import MistakeError, Node, Pipeline
from opsql.translators.search.parser import Form
from opsql.translators.search.registry import COMMANDS, command
from opsql.translators.search.relation import Relation, sort_keys


@command("append", rereads=True)
def append(relation: Relation, arguments: Arguments) -> Relation:
    node = arguments.take(Pipeline, "a subsearch in brackets")
    if node.head is None and not (node.commands and COMMANDS[node.commands[0].name].opens):
        # In PPL, a subsearch that searches nothing gives no rows.
        return relation
    return stack([relation, dataset(relation, node)])


@command("appendpipe", form=Form.BLOCK)
def appendpipe(relation: Relation, arguments: Arguments) -> Relation:
    block, earlier = arguments.take(Pipeline, "commands in brackets"), arguments.earlier
    whole = Pipeline(earlier.at, earlier.head, earlier.commands + block.commands)
    return stack([relation, relation.job.resume(relation, whole, len(earlier.commands))])


@command("union", "multisearch", opens=True, rereads=True)
def union(relation: Relation, arguments: Arguments) -> Relation:
    most = arguments.integer("maxout", 0)
    parts = [relation] if relation.source else []
    while arguments:
        parts.append(dataset(relation, arguments.take(Node, "a table or a subsearch")))
    if len(parts) < 2:
        raise MistakeError(f"{arguments.command} needs at least two searches")
    stacked = stack(parts)
    if arguments.command == "multisearch" and TIME in stacked.values:
        stacked = stacked.ordered(sort_keys(stacked.time, descending=True))
    return stacked.limited(most) if most else stacked
