"""Reads the arguments of a command."""

from collections import deque
from collections.abc import Collection

from opsql.errors import unknown_name
from opsql.translators.search import nodes
from opsql.translators.search.conversions import read_number
from opsql.translators.search.nodes import MistakeError, Name, Node, Text
from opsql.translators.search.times import Span

_LARGEST_COUNT = 2**31 - 1


def text_of(node: Node) -> str:
    if isinstance(node, Name | Text):
        return node.text
    if isinstance(node, nodes.Constant | nodes.Duration):
        return node.written
    raise MistakeError("expected a word or a string", node.at)


def name_of(node: Node) -> Name:
    """A field's name, which may be quoted."""
    if not text_of(node):
        raise MistakeError("a field needs a name", node.at)
    return node if isinstance(node, Name) else Name(node.at, text_of(node), text_of(node))


def unsigned(name: Name) -> Name:
    """`-f` or `+f`, without its sign."""
    return Name(name.at + 1, name.text[1:], name.written[1:])


def number_of(node: Node) -> int | float:
    if (number := read_number(text_of(node))) is None or abs(number) > 1e300:
        raise MistakeError("expected a number", node.at)
    return number


def integer_of(node: Node, least: int = 0) -> int:
    number = read_number(text_of(node))
    if not isinstance(number, int) or not least <= number <= _LARGEST_COUNT:
        raise MistakeError(f"expected a whole number from {least} to {_LARGEST_COUNT}", node.at)
    return number


def span_of(node: Node) -> Span:
    try:
        return Span.read(text_of(node))
    except MistakeError as mistake:
        raise mistake.located(node.at) from None


class Arguments:
    """`name=value` options are taken by name, from anywhere; the rest are taken in order."""

    def __init__(self, command: nodes.Command, earlier: nodes.Pipeline) -> None:
        self.command = command.name
        self.earlier = earlier
        """The pipeline up to this command."""
        self.settings = [node for node in command.arguments if isinstance(node, nodes.Setting)]
        self._at = command.at
        self._rest = deque(n for n in command.arguments if not isinstance(n, nodes.Setting))
        self._options: list[str] = []

    def option(self, name: str, before: int | None = None) -> Node | None:
        self._options.append(name)
        for setting in self.settings:
            early = before is None or setting.at < before
            if setting.name.text.lower() == name and not setting.negated and early:
                self.settings.remove(setting)
                return setting.value
        return None

    def take_settings(self) -> list[nodes.Setting]:
        settings, self.settings = self.settings, []
        return settings

    def text(self, name: str, default: str) -> str:
        node = self.option(name)
        return text_of(node) if node else default

    def integer(self, name: str, default: int, least: int = 0) -> int:
        node = self.option(name)
        return integer_of(node, least) if node else default

    def choice(self, name: str, choices: Collection[str], default: str) -> str:
        node = self.option(name)
        if node and text_of(node).lower() not in choices:
            reason = f"{name} is one of {', '.join(choices)}, not '{text_of(node)}'"
            raise MistakeError(reason, node.at)
        return text_of(node).lower() if node else default

    def flag(self, name: str, default: bool) -> bool:
        return self.choice(name, ("true", "false", "t", "f"), str(default).lower())[0] == "t"

    def peek(self) -> Node | None:
        """The next argument after any commas."""
        return next((node for node in self._rest if not isinstance(node, nodes.Comma)), None)

    def __bool__(self) -> bool:
        return self.peek() is not None

    def take[Kind: Node](self, kind: type[Kind], what: str) -> Kind:
        node = self.peek()
        if not isinstance(node, kind):
            raise MistakeError(f"{self.command} needs {what}", node.at if node else self._at)
        while self._rest.popleft() is not node:
            pass
        return node

    def at_keyword(self, *keywords: str) -> bool:
        node = self.peek()
        return isinstance(node, Name) and node.written.lower() in keywords

    def keyword(self, *keywords: str) -> str | None:
        """Take one of these words, if it comes next with no comma before it."""
        if self.at_keyword(*keywords) and isinstance(self._rest[0], Name):
            return self.take(Name, "a word").text.lower()
        return None

    def expect(self, keyword: str) -> None:
        if not self.keyword(keyword):
            node = self.peek()
            raise MistakeError(f"{self.command} needs '{keyword}'", node.at if node else self._at)

    def count(self, default: int, least: int = 0) -> int:
        """Take a number, if one comes next."""
        node = self.peek()
        if isinstance(node, Name) and read_number(node.written) is not None:
            return integer_of(self.take(Name, "a number"), least)
        return default

    def field(self) -> Name:
        return name_of(self.take(Text if isinstance(self.peek(), Text) else Name, "a field"))

    def fields(self, *until: str) -> list[Name]:
        """Any number of fields, up to one of these keywords."""
        names = []
        while isinstance(self.peek(), Name | Text) and not self.at_keyword(*until):
            names.append(self.field())
        return names

    def some_fields(self, *until: str) -> list[Name]:
        return [self.field(), *self.fields(*until)]

    def alias(self) -> Name | None:
        return self.field() if self.keyword("as") else None

    def by(self) -> list[Name]:
        return self.some_fields() if self.keyword("by") else []

    def finish(self) -> None:
        """Refuse whatever the command did not take."""
        for setting in self.settings:
            name = setting.name.text
            reason = unknown_name(f"{self.command} option", name, self._options)
            twice = name.lower() in self._options and not setting.negated
            raise MistakeError(f"{name} is given twice" if twice else reason, setting.at)
        if node := self.peek():
            raise MistakeError(f"{self.command} does not take this", node.at)
