"""`lookup` adds fields from the matching rows of a reference table."""

from opsql.translators.search.arguments import Arguments
from opsql.translators.search.combining import first_present, join
from opsql.translators.search.datasets import dataset
from opsql.translators.search.expressions import field_value
from opsql.translators.search.nodes import Name, Node
from opsql.translators.search.operators import compare
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation
from opsql.translators.search.values import Value, all_of

_FILLING = "append"
_STRATEGIES = ("replace", "output", _FILLING)


@command("lookup", rereads=True)
def lookup(relation: Relation, arguments: Arguments) -> Relation:
    table = dataset(relation, arguments.take(Node, "a table")).qualified()
    rows, keys = relation.qualified(), _read_pairs(arguments)
    strategy = arguments.keyword(*_STRATEGIES)
    if strategy:
        found = {ours.text: field_value(table, theirs) for theirs, ours in _read_pairs(arguments)}
    else:
        key_names = {theirs.text for theirs, _ in keys}
        found = {name: table.values[name] for name in table.leaves() if name not in key_names}
    if strategy == _FILLING:
        found = {name: _filled(rows, name, value) for name, value in found.items()}
    pairs = ([field_value(rows, ours), field_value(table, theirs)] for theirs, ours in keys)
    on = all_of(compare("=", pair, rows.context) for pair in pairs)
    return join(rows, table, "LEFT", on).assign(found)


def _read_pairs(arguments: Arguments) -> list[tuple[Name, Name]]:
    """Each field's name in the reference table, and its name in the search."""
    pairs: list[tuple[Name, Name]] = []
    while not pairs or (arguments and not arguments.at_keyword(*_STRATEGIES)):
        name = arguments.field()
        pairs.append((name, arguments.alias() or name))
    return pairs


def _filled(rows: Relation, name: str, found: Value) -> Value:
    return first_present(rows, rows.values[name], found) if name in rows.values else found
