"""Text to syntax tree."""

import re
from collections.abc import Mapping
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken

from opsql.errors import unknown_name
from opsql.translators.search import nodes
from opsql.translators.search.conversions import read_number
from opsql.translators.search.nodes import Group, MistakeError, Name, Node, Operation, Term

MAX_CHARACTERS = 200_000
MAX_NESTING = 50

_GRAMMAR = Path(__file__).with_name("grammar.lark")
# A pickle, so it is kept with the bytecode and not in a folder that others can write to.
_TABLES = _GRAMMAR.parent / "__pycache__" / "grammar.tables"
_QUOTED = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`"""
_BRACKETS = re.compile(rf"{_QUOTED}|([(\[])|([)\]])", re.DOTALL)
_PARAMETERS = re.compile(rf"{_QUOTED}|(?<![^\s=<>:(,+*/%-])(\?)(?![^\s|,)\]+*/%=<>!-])", re.DOTALL)
_COMMENT_START = re.compile(r"(?<!\S)/\*")
_OPERATOR = re.compile(r"\s*(==|!=|:?[<>]=?|=|:)$")
_RANGE_END = re.compile(rf"{_QUOTED}|\S+")
_ESCAPES = {quote: re.compile(rf"""\\(["'\\])|{quote}({quote})""") for quote in "'\""}
_EXPECTATIONS = {
    "COMMAND": "a command",
    "VALUE": "a value",
    "NUMBER": "an expression",
    "NAME": "a field",
    "CLOSE": "')'",
    "RPAR": "')'",
    "RSQB": "']'",
    "TERM": "something to search for",
    "USING": "'with', 'using' or 'value='",
    "LSQB": "'['",
    "EQUALS": "'='",
}


class Form(StrEnum):
    """What follows a command's name. The values are terminals of the grammar."""

    ARGUMENTS = "COMMAND"
    """Words, strings, `name=value`, calls and subsearches."""
    SEARCH = "SEARCH_COMMAND"
    CONDITION = "CONDITION_COMMAND"
    ASSIGNMENTS = "ASSIGNMENT_COMMAND"
    JOIN = "JOIN_COMMAND"
    FILL = "FILL_COMMAND"
    BLOCK = "BLOCK_COMMAND"
    """Arguments, then commands in brackets."""


def unquote(written: str) -> str:
    """A backslash escapes a quote or itself. Any other stays, so that regexes read as usual."""
    return _ESCAPES[written[0]].sub(lambda found: found[1] or found[2], written[1:-1])


def term(at: int, written: str) -> Term:
    return Term(at, unquote(written) if written[0] in "'\"" else written, written)


def parameter_offsets(text: str) -> list[int]:
    return [found.start() for found in _PARAMETERS.finditer(text) if found[1]]


def _name(at: int, written: str) -> Name:
    return Name(at, written.replace("`", ""), written)


def _negated_if(token: Token, node: Node) -> Node:
    return Operation(node.at, "not", [node]) if "not" in token.lower().split() else node


def _joined(operator: str, children: list[Any]) -> Any:
    operands = [child for child in children if isinstance(child, Node)]
    return operands[0] if len(operands) == 1 else Operation(operands[0].at, operator, operands)


class _Builder(Transformer[Token, Any]):
    """One method for each rule of the grammar. Lark calls them while it parses."""

    def start(self, children: list[Any]) -> Any:
        return children[0]

    subsearch = start

    def pipeline(self, children: list[Any]) -> Node:
        head, *commands = children
        first = head or next(iter(commands), None)
        return nodes.Pipeline(first.at if first else 0, head, commands)

    def block(self, children: list[Any]) -> Node:
        return nodes.Pipeline(children[0].at, None, children)

    def conjunction(self, children: list[Any]) -> Any:
        written = any(isinstance(child, Token) for child in children)
        return _joined("and" if written else "adjacent", children)

    def either(self, children: list[Any]) -> Any:
        return _joined("or", children)

    disjunction = either

    def exclusive(self, children: list[Any]) -> Any:
        return _joined("xor", children)

    def both(self, children: list[Any]) -> Any:
        return _joined("and", children)

    def negation(self, children: list[Any]) -> Node:
        return Operation(children[0].at, "not", children)

    def exists(self, children: list[Any]) -> Node:
        return Operation(children[0].at, "exists", children)

    def group(self, children: list[Any]) -> Node:
        return Group(children[0].at, children)

    parenthesised = group

    def term(self, children: list[Any]) -> Node:
        return term(children[0].start_pos, children[0].value)

    def range(self, children: list[Any]) -> Node:
        at, written = children[0].start_pos, children[0].value
        low, _, high = (term(at + 1 + e.start(), e[0]) for e in _RANGE_END.finditer(written[1:-1]))
        return nodes.Range(at, low, high, written[0] == "[", written[-1] == "]")

    def clause(self, children: list[Any]) -> Node:
        token, value = children
        field, operator, _ = _OPERATOR.split(token.value)
        name = _name(token.start_pos, field)
        return nodes.Clause(name.at, name, operator.removeprefix(":") or ":", value)

    def table_list(self, children: list[Any]) -> Node:
        return self.clause([children[0], Operation(children[1].at, ",", children[1:])])

    def membership(self, children: list[Any]) -> Node:
        token, *values = children
        field, negated, _ = re.split(r"(?i)\s+(not\s+)?in$", token.value)
        clause = nodes.Clause(
            token.start_pos, _name(token.start_pos, field), "=", _joined("or", values)
        )
        return Operation(clause.at, "not", [clause]) if negated else clause

    def command(self, children: list[Any]) -> Node:
        token, *arguments = children
        *modifiers, name = token.lower().split()
        prefix = [_name(token.start_pos, " ".join(modifiers))] if name == "join" else []
        return nodes.Command(token.start_pos, name, prefix + arguments)

    def fill(self, children: list[Any]) -> Node:
        keyword = children[0].lower().rstrip("= \t\r\n")
        operands = [child for child in children if isinstance(child, Node)]
        return Operation(children[0].start_pos, keyword, operands)

    def criteria(self, children: list[Any]) -> Node:
        return Operation(children[0].start_pos, "on", children[1:])

    def setting(self, children: list[Any]) -> Node:
        name, operator, value = children
        return nodes.Setting(name.at, name, value, negated=operator == "!=")

    def condition_setting(self, children: list[Any]) -> Node:
        name = _name(children[0].start_pos, children[0].rstrip("=").strip())
        return nodes.Setting(name.at, name, children[1])

    def comma(self, children: list[Any]) -> Node:
        return nodes.Comma(children[0].start_pos)

    def name(self, children: list[Any]) -> Node:
        return _name(children[0].start_pos, children[0].value)

    word = name

    def quoted_name(self, children: list[Any]) -> Node:
        return Name(children[0].start_pos, unquote(children[0].value), children[0].value)

    def string(self, children: list[Any]) -> Node:
        return nodes.Text(children[0].start_pos, unquote(children[0].value), children[0].value)

    def number(self, children: list[Any]) -> Node:
        written = children[0].value
        value = read_number(written.rstrip("dDfFlL"))
        if value is not None and written[-1] in "dDfF":
            value = float(value)
        return nodes.Constant(children[0].start_pos, value, written)

    def keyword_constant(self, children: list[Any]) -> Node:
        value = {"true": True, "false": False}.get(children[0].lower())
        return nodes.Constant(children[0].start_pos, value, children[0].value)

    def duration(self, children: list[Any]) -> Node:
        return nodes.Duration(children[0].start_pos, children[0].value)

    def parameter(self, children: list[Any]) -> Node:
        return nodes.Parameter(children[0].start_pos)

    def interval(self, children: list[Any]) -> Node:
        keyword, amount, unit = children
        return nodes.Interval(keyword.start_pos, amount, _name(unit.start_pos, unit.value))

    def field_list(self, children: list[Any]) -> Node:
        at = children[0].start_pos
        found = re.finditer(rf"[\[,]\s*({_QUOTED}|[\w.@*]+)", children[0].value)
        return Group(at, [_name(at + field.start(1), field[1].strip("'\"")) for field in found])

    def arguments(self, children: list[Any]) -> Any:
        return children

    def call(self, children: list[Any]) -> Node:
        name, arguments, close = children
        return nodes.Call(name.start_pos, name.lower(), arguments, close.end_pos)

    def position(self, children: list[Any]) -> Node:
        opening, part, _, whole, close = children
        return nodes.Call(opening.start_pos, "position", [part, whole], close.end_pos)

    def function(self, children: list[Any]) -> Node:
        return nodes.Lambda(children[0].start_pos, re.findall(r"\w+", children[0]), children[1])

    def binary(self, children: list[Any]) -> Node:
        left, token, right = children
        operator = token.lower().split()[-1]
        return _negated_if(token, Operation(token.start_pos, operator, [left, right]))

    def signed(self, children: list[Any]) -> Any:
        sign, operand = children
        return Operation(sign.start_pos, "negate", [operand]) if sign == "-" else operand

    def among(self, children: list[Any]) -> Node:
        left, token, *values = children
        return _negated_if(token, Operation(token.start_pos, "in", [left, *values]))

    def between(self, children: list[Any]) -> Node:
        value, token, low, _, high = children
        return _negated_if(token, Operation(token.start_pos, "between", [value, low, high]))

    def null_test(self, children: list[Any]) -> Node:
        value, token = children
        return _negated_if(token, Operation(token.start_pos, "is null", [value]))


class Parser:
    def __init__(self, forms: Mapping[str, Form]) -> None:
        self._forms = forms
        with suppress(OSError):
            _TABLES.parent.mkdir(exist_ok=True)
        self._lark = Lark(
            _GRAMMAR.read_text(encoding="utf-8"),
            cache=str(_TABLES),
            parser="lalr",
            transformer=_Builder(),
            lexer_callbacks={"COMMAND": self._classify},
        )

    def _classify(self, token: Token) -> Token:
        name = token.lower().split()[-1]
        if name not in self._forms or (name != "join" and name != token.lower()):
            raise MistakeError(unknown_name("command", token.value, self._forms), token.start_pos)
        token.type = self._forms[name].value
        return token

    def parse(self, text: str) -> nodes.Pipeline:
        _check_size(text)
        try:
            pipeline: Any = self._lark.parse(text.rstrip().removesuffix(";"))
        except UnexpectedCharacters as error:
            raise _unexpected(text, error.pos_in_stream or 0, error.allowed) from None
        except UnexpectedToken as error:
            at = len(text.rstrip()) if error.token.type == "$END" else error.token.start_pos
            raise _unexpected(text, at or 0, error.accepts or error.expected) from None
        assert isinstance(pipeline, nodes.Pipeline)
        return pipeline


def _check_size(text: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise MistakeError(f"a search may have at most {MAX_CHARACTERS:,} characters", 0)
    # The lexer would read to the end of the text for each of them.
    unclosed = list(_COMMENT_START.finditer(text, text.rfind("*/") + 1))
    if len(unclosed) > MAX_NESTING:
        raise MistakeError("this comment is never closed", unclosed[0].start())
    if text.count("(") + text.count("[") <= MAX_NESTING:
        return
    depth = 0
    for found in _BRACKETS.finditer(text):
        depth += bool(found[1]) - bool(found[2])
        if depth > MAX_NESTING:
            raise MistakeError(f"brackets may nest at most {MAX_NESTING} deep", found.start())


def _unexpected(text: str, at: int, accepted: set[str]) -> MistakeError:
    rest = text[at:].strip()
    if rest[:1] in ("'", '"', "`") and not re.match(_QUOTED, rest, re.DOTALL):
        return MistakeError("this quote is never closed", at)
    found = f"unexpected '{rest.split()[0][:30]}'" if rest else "the search ends too soon"
    wanted = next((label for name, label in _EXPECTATIONS.items() if name in accepted), None)
    hint = f"; expected {wanted}" if wanted and "$END" not in accepted else ""
    return MistakeError(f"syntax error: {found}{hint}", at)
