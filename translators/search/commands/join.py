"""`join` pairs the rows with those of a table or subsearch, by a condition or by shared fields."""

from collections.abc import Sequence
from dataclasses import replace

from opsql.translators.search import combining
from opsql.translators.search.arguments import Arguments, name_of, text_of
from opsql.translators.search.datasets import dataset
from opsql.translators.search.expressions import Fields, field_value
from opsql.translators.search.nodes import MistakeError, Name, Node, Operation, conjuncts, walk
from opsql.translators.search.operators import compare
from opsql.translators.search.parser import Form
from opsql.translators.search.registry import command
from opsql.translators.search.relation import Relation
from opsql.translators.search.values import INTEGER, Binding, Value, all_of, condition, negation

_KINDS = {
    **dict.fromkeys(("", "inner"), "INNER"),
    **dict.fromkeys(("left", "outer", "left outer"), "LEFT"),
    **dict.fromkeys(("right", "right outer"), "RIGHT"),
    **dict.fromkeys(("full", "full outer"), "FULL"),
    **dict.fromkeys(("semi", "left semi"), "SEMI"),
    **dict.fromkeys(("anti", "left anti"), "ANTI"),
    "cross": "CROSS",
}
_FILTERS = ("SEMI", "ANTI")


@command("join", form=Form.JOIN, rereads=True)
def join(relation: Relation, arguments: Arguments) -> Relation:
    kind = _read_kind(arguments)
    overwrite, most = arguments.flag("overwrite", True), arguments.integer("max", 0)
    left_alias, right_alias = arguments.text("left", ""), arguments.text("right", "")
    given: list[Node] = []
    while not given or (arguments and not arguments.at_keyword("as")):
        given.append(arguments.take(Node, "a table or a subsearch"))
    *keys, other = given
    alias = arguments.alias()
    left = _aliased(relation, left_alias)
    right = _aliased(dataset(relation, other), right_alias, alias.text if alias else "")
    match keys:
        case [Operation(operator="on", operands=[criteria])]:
            if not (names := _bare_fields(criteria)):
                return _on_condition(left, right, kind, criteria, most)
        case [] if left_alias or right_alias or kind == "CROSS":
            return _on_condition(left, right, kind, None, most)
        case []:
            names = [Name(other.at, n, n) for n in left.shown if n in right.shown]
        case _:
            names = list(map(name_of, keys))
    if not names:
        raise MistakeError("the two sides share no field; write join on a = b")
    if most:
        right = right.plain()
        right, hidden = right.working(*(field_value(right, name) for name in names))
        right = right.first_of_each(hidden, most)
    return _on_fields(left.qualified(), right.qualified(), kind, names, overwrite=overwrite)


def _aliased(side: Relation, *aliases: str) -> Relation:
    return replace(side, aliases=(*filter(None, aliases), *side.aliases))


def _read_kind(arguments: Arguments) -> str:
    before = text_of(arguments.take(Name, "a kind"))
    option = arguments.choice("type", [name for name in _KINDS if name.isalpha()], before)
    if before not in _KINDS:
        raise MistakeError(f"there is no {before} join")
    if before and _KINDS[before] != _KINDS[option]:
        raise MistakeError(f"a {before} join cannot have type={option}")
    return _KINDS[option]


def _bare_fields(criteria: Node) -> list[Name]:
    """`on a and b` is short for a list of fields."""
    parts = conjuncts(criteria)
    names = [part for part in parts if isinstance(part, Name)]
    return names if len(names) == len(parts) else []


def _paired(left: Relation, right: Relation, kind: str, on: Value) -> Relation:
    if kind not in _FILTERS:
        return combining.join(left, right, "INNER" if kind == "CROSS" else kind, on)
    found = condition(f"EXISTS (SELECT 1 FROM {right.source} WHERE {on.sql})", Binding.ATOM)
    return left.needing(right).filtered(found if kind == "SEMI" else negation(found))


def _on_fields(
    left: Relation, right: Relation, kind: str, names: Sequence[Name], *, overwrite: bool
) -> Relation:
    keys = {name.text: [field_value(left, name), field_value(right, name)] for name in names}
    on = all_of(compare("=", pair, left.context) for pair in keys.values())
    joined = _paired(left, right, kind, on)
    if kind in _FILTERS:
        return joined
    taken = (n for n in right.shown if n not in keys and (overwrite or n not in left.shown))
    joined = joined.taking(right, {name: name for name in taken})
    if kind in ("RIGHT", "FULL"):
        return joined.assign({n: combining.first_present(left, *keys[n]) for n in keys})
    return joined


def _on_condition(
    left: Relation, right: Relation, kind: str, criteria: Node | None, most: int
) -> Relation:
    left, right = (left.numbered() if most else left).qualified(), right.qualified()
    prefixed = _prefixed(left, right) | _prefixed(right, left)
    unshared = {
        name: value
        for ours, theirs in ((left, right), (right, left))
        for name, value in ours.values.items()
        if name not in theirs.values
    }
    scope = replace(left, values=prefixed | unshared, aliases=())
    try:
        on = Fields(scope).condition(criteria) if criteria else all_of([])
    except MistakeError as mistake:
        raise _ambiguity(mistake, criteria, left.values.keys() & right.values.keys()) from None
    joined = _paired(left, right, kind, on)
    if kind in _FILTERS:
        return joined
    prefix = right.aliases[0] if right.aliases else "right"
    names = {name: f"{prefix}.{name}" if name in left.shown else name for name in right.shown}
    joined = replace(joined, values={**prefixed, **joined.values}).taking(right, names)
    if not most:
        return joined
    number = left.order[0].sql
    place = f"IF({number} IS NULL, 1, row_number() {joined.over([Value(number, INTEGER)])})"
    joined, [rank] = joined.working(Value(place, INTEGER))
    return joined.filtered(condition(f"{joined.values[rank]} <= {most}"))


def _ambiguity(mistake: MistakeError, criteria: Node | None, shared: set[str]) -> MistakeError:
    """A name that both sides have is not in the scope, and so was called unknown."""
    for node in walk(criteria) if criteria else ():
        if isinstance(node, Name) and node.at == mistake.at and node.text in shared:
            hint = f"name the sides with left=a right=b, and write a.{node.text}"
            return MistakeError(f"both sides have '{node.text}'; {hint}", node.at)
    return mistake


def _prefixed(side: Relation, other: Relation) -> dict[str, Value]:
    """A name that both sides answer to belongs to the one that was given no better."""
    shared = set(other.aliases) if side.aliases[1:] or not other.aliases[1:] else set()
    aliases = (alias for alias in side.aliases if alias not in shared)
    return {f"{alias}.{name}": value for alias in aliases for name, value in side.values.items()}
