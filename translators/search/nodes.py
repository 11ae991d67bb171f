"""The syntax tree of a search. `at` is where a node starts in the text."""

from collections.abc import Iterator
from dataclasses import dataclass, fields


class MistakeError(Exception):
    """The search is wrong. Without `at`, the enclosing expression or command is to blame."""

    def __init__(self, reason: str, at: int | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.at = at

    def located(self, at: int) -> MistakeError:
        return self if self.at is not None else MistakeError(self.reason, at)


@dataclass(slots=True)
class Node:
    at: int


@dataclass(slots=True)
class Name(Node):
    text: str
    """Without backticks."""
    written: str


@dataclass(slots=True)
class Text(Node):
    """A quoted string."""

    text: str
    written: str


@dataclass(slots=True)
class Constant(Node):
    value: int | float | bool | None
    written: str


@dataclass(slots=True)
class Duration(Node):
    """A number with a unit, such as `5m`."""

    written: str


@dataclass(slots=True)
class Parameter(Node):
    pass


@dataclass(slots=True)
class Interval(Node):
    amount: Node
    unit: Name


@dataclass(slots=True)
class Operation(Node):
    operator: str
    operands: list[Node]


@dataclass(slots=True)
class Call(Node):
    """The keyword forms are plain calls: `cast(x as t)` is `cast(x, t)`, and so are
    `extract(part from x)`, `position(a in b)` and `case(c, x else y)`."""

    name: str
    """In lower case."""
    arguments: list[Node]
    end: int


@dataclass(slots=True)
class Lambda(Node):
    parameters: list[str]
    body: Node


@dataclass(slots=True)
class Group(Node):
    """A parenthesised or bracketed list."""

    items: list[Node]


@dataclass(slots=True)
class Comma(Node):
    pass


@dataclass(slots=True)
class Setting(Node):
    """`name=value` among a command's arguments."""

    name: Name
    value: Node
    negated: bool = False


@dataclass(slots=True)
class Command(Node):
    name: str
    arguments: list[Node]


@dataclass(slots=True)
class Term(Node):
    """A value in the search head."""

    text: str
    written: str

    @property
    def quoted(self) -> bool:
        return self.written[0] in "'\""


@dataclass(slots=True)
class Clause(Node):
    """A field, an operator and what the field is tested against."""

    field: Name
    operator: str
    value: Node


@dataclass(slots=True)
class Range(Node):
    """`[low TO high}`."""

    low: Term
    high: Term
    includes_low: bool
    includes_high: bool


@dataclass(slots=True)
class Pipeline(Node):
    head: Node | None
    commands: list[Command]


def conjuncts(node: Node | None) -> list[Node]:
    if isinstance(node, Operation) and node.operator in ("and", "adjacent"):
        return list(node.operands)
    return [node] if node else []


def walk(node: Node) -> Iterator[Node]:
    """The node and all below it."""
    yield node
    for field in fields(node):
        value = getattr(node, field.name)
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, Node):
                yield from walk(child)
