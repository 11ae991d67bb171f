"""What names mean at one place in a query."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from opsql.errors import ProgrammingError, unknown_name
from opsql.schema import TIME, Field, TableSchema
from opsql.translators.sql import types as t
from opsql.translators.sql.functions.rows import make_object, member
from opsql.translators.sql.plan import Column, Expression
from opsql.translators.sql.walk import columns_in

Named = tuple[str, Expression]


def choose(name: str, known: Iterable[str]) -> list[int]:
    """Where a name is among others: by exact case first, else ignoring case."""
    names = list(known)
    if name in names:
        return [index for index, other in enumerate(names) if other == name]
    return [index for index, other in enumerate(names) if other.lower() == name.lower()]


def descend(value: Expression, path: str) -> Expression | None:
    """A row's field, or a field within that, by a dotted path. Labels may hold dots too."""
    for head, rest in _splits(path):
        for index in _only(head, choose(head, value.type.labels)):
            if found := descend(member(value, index), rest) if rest else member(value, index):
                return found
    return None


def _splits(path: str) -> Iterator[tuple[str, str]]:
    """Each way to cut a dotted path in two, longest head first."""
    cut = len(path)
    while cut >= 0:
        yield path[:cut], path[cut + 1 :]
        cut = path.rfind(".", 0, cut)


def _only(name: str, matches: list[int]) -> list[int]:
    if len(matches) > 1:
        raise ProgrammingError(f"the name '{name}' is ambiguous")
    return matches


class Relation:
    """One item of FROM: the names that it offers."""

    def __init__(self, qualifier: tuple[str, ...], outputs: Sequence[Named]) -> None:
        self.qualifier = qualifier
        self._outputs = outputs
        self.merged: set[str] = set()
        """Names that USING took over. They can still be qualified."""

    def outputs(self) -> Sequence[Named]:
        """What `*` stands for."""
        return self._outputs

    def names(self) -> list[str]:
        return [name for name, _ in self._outputs]

    def exact(self, name: str) -> Expression | None:
        matches = _only(name, [i for i, (other, _) in enumerate(self._outputs) if other == name])
        return self._outputs[matches[0]][1] if matches else None

    def find(self, path: str, *, ignore_case: bool) -> Expression | None:
        for head, rest in _splits(path):
            if ignore_case:
                names = self.names()
                head = next((names[i] for i in _only(head, choose(head, names))), head)
            value = self.exact(head)
            if value and (found := descend(value, rest) if rest else value):
                return found
        return None

    def default_fields(self) -> list[Expression]:
        """Where `match_text` looks when it is given no field."""
        values = (value for _, value in self._outputs)
        return [value for value in values if value.type in (t.VARCHAR, t.array(t.VARCHAR))]

    def owns(self, column: Column) -> bool:
        return column in self._columns

    @cached_property
    def _columns(self) -> set[Column]:
        return columns_in(value for _, value in self._outputs)

    def qualifies(self, parts: Sequence[str]) -> bool:
        ours = self.qualifier[-len(parts) :]
        return [part.lower() for part in parts] == [part.lower() for part in ours]


_Tree = dict[str, "_Tree | Field"]


class TableRelation(Relation):
    """A table. It may have thousands of fields, so a field gets its column on first use."""

    def __init__(self, qualifier: tuple[str, ...], schema: TableSchema, zone: str) -> None:
        super().__init__(qualifier, ())
        self.schema = schema
        self.zone = zone
        self.columns: dict[str, Column] = {}

    def column(self, of: Field) -> Column:
        if of.name not in self.columns:
            self.columns[of.name] = Column(of.name, t.from_arrow(of.type, self.zone))
        return self.columns[of.name]

    def outputs(self) -> Sequence[Named]:
        return [(name, self._value(node)) for name, node in self._tree.items()]

    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.schema.by_name, *self._objects, TIME]))

    def exact(self, name: str) -> Expression | None:
        if name == TIME and self.schema.time_field:
            name = self.schema.time_field
        if name in self.schema.by_name:
            return self.column(self.schema.by_name[name])
        return self._value(self._objects[name]) if name in self._objects else None

    def default_fields(self) -> list[Expression]:
        return [self.column(self.schema.by_name[name]) for name in self.schema.default_fields]

    def owns(self, column: Column) -> bool:
        return self.columns.get(column.name) is column

    def _value(self, node: _Tree | Field) -> Expression:
        if isinstance(node, Field):
            return self.column(node)
        return make_object([(name, self._value(child)) for name, child in node.items()])

    @cached_property
    def _tree(self) -> _Tree:
        root: _Tree = {}
        for leaf in self.schema.fields:
            if leaf.hidden:
                continue
            node, path = root, leaf.path or (leaf.name,)
            start = 0
            for end in range(1, len(path)):
                # A name that is a value in some rows and an object in others stays two columns.
                if ".".join(path[:end]) not in self.schema.by_name:
                    child = node.setdefault(".".join(path[start:end]), {})
                    assert isinstance(child, dict)
                    node, start = child, end
            node[".".join(path[start:])] = leaf
        return root

    @cached_property
    def _objects(self) -> dict[str, _Tree]:
        def objects(prefix: str, node: _Tree) -> Iterator[tuple[str, _Tree]]:
            for name, child in node.items():
                if isinstance(child, dict):
                    yield prefix + name, child
                    yield from objects(f"{prefix}{name}.", child)

        return dict(objects("", self._tree))


@dataclass
class Scope:
    relations: list[Relation] = field(default_factory=list)
    outer: Scope | None = None

    def levels(self) -> Iterator[Scope]:
        yield self
        if self.outer:
            yield from self.outer.levels()

    def outputs(self) -> list[Named]:
        return [o for r in self.relations for o in r.outputs() if o[0].lower() not in r.merged]

    def resolve(self, parts: Sequence[str]) -> Expression:
        for scope in self.levels():
            for ignore_case in (False, True):
                if found := scope._find(parts, ignore_case):
                    return found
        if parts[-1] == TIME and any(isinstance(r, TableRelation) for r in self.relations):
            raise ProgrammingError(
                f"this table has no time field for {TIME} to stand for; "
                "name one as `time` in its configuration"
            )
        relations = [relation for scope in self.levels() for relation in scope.relations]
        prefix = [parts[0]] if len(parts) > 1 else []
        owners = [relation for relation in relations if prefix and relation.qualifies(prefix)]
        known = [f"{prefix[0]}.{name}" for relation in owners for name in relation.names()]
        known = known or [name for relation in relations for name in relation.names()]
        raise ProgrammingError(unknown_name("column", ".".join(parts), known))

    def _find(self, parts: Sequence[str], ignore_case: bool) -> Expression | None:
        for cut in range(min(len(parts) - 1, 3), -1, -1):
            path = ".".join(parts[cut:])
            candidates = [
                relation
                for relation in self.relations
                if (relation.qualifies(parts[:cut]) if cut else path.lower() not in relation.merged)
            ]
            found = [v for r in candidates if (v := r.find(path, ignore_case=ignore_case))]
            if len(found) > 1:
                raise ProgrammingError(f"the name '{'.'.join(parts)}' is ambiguous")
            if found:
                return found[0]
        return None
