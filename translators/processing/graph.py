"""Checks names and arguments, and arranges statements into a graph without cycles."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from inspect import Parameter
from itertools import count

from opsql.errors import unknown_name
from opsql.translators.processing.syntax import MAX_NESTING, Call, Literal, Node, ScriptError

MAX_STATEMENTS = 10_000

_WITH_CREDENTIALS = {
    "res_rds_mysql": 'res_table("catalog.schema.table")',
    "res_log_logstore_pull": 'res_table("table")',
    "res_oss_file": 'res_file("path")',
}

Signatures = Mapping[str, Sequence[Parameter]]
"""Each name's parameters. A trailing underscore in a parameter's name is not written."""


@dataclass(frozen=True)
class Action:
    """A statement that holds no other."""

    number: int
    call: Call


@dataclass(frozen=True)
class Branch:
    """Each event takes the first arm whose condition holds, or else `otherwise`."""

    number: int
    call: Call
    arms: tuple[tuple[Node, Block], ...]
    otherwise: Block


Statement = Action | Branch
Block = tuple[Statement, ...]


def bind(call: Call, parameters: Sequence[Parameter]) -> list[tuple[Parameter, Node]]:
    """Pair each argument with its parameter: the unnamed ones first, in order."""
    positional = [p for p in parameters if p.kind is Parameter.POSITIONAL_OR_KEYWORD]
    rest = [p for p in parameters if p.kind is Parameter.VAR_POSITIONAL]
    slots = positional + rest * len(call.arguments)
    if len(call.arguments) > len(slots):
        extra = call.arguments[len(slots)]
        raise ScriptError(f"{call.name} takes at most {len(slots)} unnamed arguments", extra.offset)
    bound = list(zip(slots, call.arguments, strict=False))
    named = {p.name.rstrip("_"): p for p in parameters if p not in rest}
    for keyword, node in call.keywords.items():
        offset = getattr(keyword, "start_pos", node.offset)
        if keyword not in named:
            raise ScriptError(f"{call.name}: {unknown_name('argument', keyword, named)}", offset)
        if any(parameter is named[keyword] for parameter, _ in bound):
            raise ScriptError(f"{call.name}: '{keyword}' is given twice", offset)
        bound.append((named[keyword], node))
    given = {parameter.name for parameter, _ in bound}
    for name, parameter in named.items():
        if parameter.default is Parameter.empty and parameter.name not in given:
            raise ScriptError(f"{call.name} needs the argument '{name}'", call.offset)
    return bound


def build(script: Sequence[Node], statements: Signatures, functions: Signatures) -> Block:
    return _Builder(statements, functions).block(script, top=True)


def walk(block: Block) -> Iterator[Statement]:
    for statement in block:
        yield statement
        if isinstance(statement, Branch):
            for _, body in statement.arms:
                yield from walk(body)
            yield from walk(statement.otherwise)


def ends_every_event(statement: Statement) -> bool:
    if isinstance(statement, Branch):
        bodies = [*(body for _, body in statement.arms), statement.otherwise]
        return all(any(map(ends_every_event, body)) for body in bodies)
    call = statement.call
    drops_all = call.name == "e_drop" and not call.arguments and not call.keywords
    return drops_all or call.name == "e_output"


def unreachable(block: Block) -> Iterator[Statement]:
    """The first statement of each stretch that no event can get to."""
    for statement, following in zip(block, [*block[1:], None], strict=False):
        if isinstance(statement, Branch):
            for body in (*(body for _, body in statement.arms), statement.otherwise):
                yield from unreachable(body)
        if following and ends_every_event(statement):
            yield following
            return


class _Builder:
    def __init__(self, statements: Signatures, functions: Signatures) -> None:
        self._statements = statements
        self._functions = functions
        self._numbers = count()
        self._depth = 0
        self._definitions: dict[str, Sequence[Node]] = {}
        self._controls = {
            "e_if": self._if,
            "e_if_else": self._if_else,
            "e_switch": self._switch,
            "e_compose": lambda call: self.block(self._unnamed(call)),
            "e_call": self._call,
        }

    def block(self, nodes: Sequence[Node], *, top: bool = False) -> Block:
        self._depth += 1
        block: list[Statement] = []
        for node in nodes:
            if self._depth > MAX_NESTING:
                raise ScriptError(f"statements nest more than {MAX_NESTING} deep", node.offset)
            if top and isinstance(node, Call) and node.name == "e_define":
                self._define(node)
            else:
                block += self._statement(node)
        self._depth -= 1
        return tuple(block)

    def _statement(self, node: Node) -> Block:
        if isinstance(node, Literal):
            if node.value is None:
                return ()
            raise ScriptError("a statement is needed here, not a value", node.offset)
        if node.name in self._controls:
            return self._controls[node.name](node)
        if node.name == "e_define":
            raise ScriptError("e_define cannot be inside another statement", node.offset)
        if node.name in self._functions:
            reason = f"{node.name} gives a value, but a statement is needed here"
            raise ScriptError(reason, node.offset)
        if node.name not in self._statements:
            known = [*self._statements, *self._controls, "e_define"]
            raise ScriptError(unknown_name("statement", node.name, known), node.offset)
        for _, argument in bind(node, self._statements[node.name]):
            self._expression(argument)
        return (Action(self._number(node), node),)

    def _expression(self, node: Node) -> Node:
        if isinstance(node, Call):
            if node.name in self._statements or node.name in self._controls:
                reason = f"{node.name} is a statement, but a value is needed here"
                raise ScriptError(reason, node.offset)
            if node.name in _WITH_CREDENTIALS:
                reason = f"scripts hold no credentials; use {_WITH_CREDENTIALS[node.name]} instead"
                raise ScriptError(reason, node.offset)
            if node.name not in self._functions:
                raise ScriptError(unknown_name("function", node.name, self._functions), node.offset)
            for _, argument in bind(node, self._functions[node.name]):
                self._expression(argument)
        return node

    def _number(self, call: Call) -> int:
        if (number := next(self._numbers)) >= MAX_STATEMENTS:
            raise ScriptError(f"the script has over {MAX_STATEMENTS:,} statements", call.offset)
        return number

    def _unnamed(self, call: Call, *allowed: str) -> tuple[Node, ...]:
        for keyword, node in call.keywords.items():
            if keyword not in allowed:
                reason = f"{call.name}: {unknown_name('argument', keyword, allowed)}"
                raise ScriptError(reason, node.offset)
        return call.arguments

    def _pairs(self, call: Call, *allowed: str) -> list[tuple[Node, Node]]:
        nodes = self._unnamed(call, *allowed)
        if not nodes or len(nodes) % 2:
            reason = f"{call.name} takes pairs of a condition and a statement"
            raise ScriptError(reason, call.offset)
        return list(zip(nodes[::2], nodes[1::2], strict=True))

    def _branch(self, call: Call, pairs: Sequence[tuple[Node, Node]], *otherwise: Node) -> Branch:
        number = self._number(call)
        arms = tuple((self._expression(test), self.block([body])) for test, body in pairs)
        return Branch(number, call, arms, self.block(otherwise))

    def _if(self, call: Call) -> Block:
        return tuple(self._branch(call, [pair]) for pair in self._pairs(call))

    def _if_else(self, call: Call) -> Block:
        if len(self._unnamed(call)) != 3:
            raise ScriptError("e_if_else takes a condition and two statements", call.offset)
        test, then, otherwise = call.arguments
        return (self._branch(call, [(test, then)], otherwise),)

    def _switch(self, call: Call) -> Block:
        return (self._branch(call, self._pairs(call, "default"), *call.keywords.values()),)

    def _name(self, call: Call) -> str:
        match self._unnamed(call):
            case (Literal(str(name)), *_):
                return name
        raise ScriptError(f"{call.name} takes a name in quotes first", call.offset)

    def _define(self, call: Call) -> None:
        if (name := self._name(call)) in self._definitions:
            raise ScriptError(f"'{name}' is already defined", call.offset)
        # Checked before it is known by name, so that it cannot call itself.
        self.block(call.arguments[1:])
        self._definitions[name] = call.arguments[1:]

    def _call(self, call: Call) -> Block:
        self._number(call)  # Counts towards the limit even if the definition is empty.
        if (name := self._name(call)) not in self._definitions:
            raise ScriptError(unknown_name("definition", name, self._definitions), call.offset)
        if len(call.arguments) > 1:
            raise ScriptError("e_call takes only a name", call.arguments[1].offset)
        return self.block(self._definitions[name])
