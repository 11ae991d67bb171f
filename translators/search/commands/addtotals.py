"""`addtotals` sums across each row, and `addcoltotals` down each column."""

from opsql.schema import Kind
from opsql.translators.search.arguments import Arguments
from opsql.translators.search.combining import stack
from opsql.translators.search.conversions import as_number, common_type
from opsql.translators.search.expressions import field_value
from opsql.translators.search.nodes import MistakeError, Name
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation
from opsql.translators.search.values import NUMBERS, STRING, Binding, Value, literal
from opsql.translators.search.wildcards import fitting


@command("addtotals", "addcoltotals")
def addtotals(relation: Relation, arguments: Arguments) -> Relation:
    across, down, total_name = False, True, ""
    if arguments.command == "addtotals":
        across, down = arguments.flag("row", True), arguments.flag("col", False)
        total_name = arguments.text("fieldname", "Total")
    label, label_name = arguments.text("label", "Total"), arguments.text("labelfield", "")
    rows = result = relation.plain()
    numbers = _numbers(rows, arguments.fields())
    if across:
        terms = " + ".join(f"coalesce({number.sql}, 0)" for number in numbers.values())
        total = Value(terms, common_type(n.type for n in numbers.values()), Binding.SUM)
        result = rows.assign({total_name: total})
    if not down:
        return result
    sums = {name: Value(f"sum({number.sql})", number.type) for name, number in numbers.items()}
    last_row = rows.grouped({}, sums)
    if label_name and result.values.get(label_name, literal("")).type not in NUMBERS:
        last_row = last_row.assign({label_name: literal(label)})
    return stack([result, last_row])


def _numbers(relation: Relation, patterns: list[Name]) -> dict[str, Value]:
    """Text that may hold numbers is summed only if it is named."""
    named = [Name(pattern.at, n, n) for pattern in patterns for n in fitting(relation, pattern)]
    values = {name.text: field_value(relation, name) for name in named}
    numbers = {
        name: as_number(value, relation.context)
        for name, value in (values or {n: relation.values[n] for n in relation.shown}).items()
        if value.type in NUMBERS or (named and value.type == STRING and value.kind is Kind.DRIFTED)
    }
    if not numbers:
        raise MistakeError("there is no numeric field to sum")
    return numbers
