"""Parses a script into calls and literals. Operators and brackets become calls too."""

import re
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedInput, v_args

from opsql.errors import unknown_name

MAX_NESTING = 64

_CONSTANTS = {
    **dict.fromkeys(("True", "true"), True),
    **dict.fromkeys(("False", "false"), False),
    **dict.fromkeys(("None", "null")),
    "F_TIME": "__time__",
    "F_TAGS": "__tag__:.+",
    "F_META": "__tag__:.+|__topic__|__source__",
    "F_PACK_META": "__pack_meta__|__tag__:__pack_id__",
    "F_RECEIVE_TIME": "__tag__:__receive_time__",
}
_BARE_CALLS = {
    "DROP": "e_drop",
    "KEEP": "e_keep",
    **{f"dt_{day}": f"dt_{day}" for day in ("MO", "TU", "WE", "TH", "FR", "SA", "SU")},
}
_COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_ESCAPE = re.compile(r"""\\(?:[\n\\'"abfnrtv]|[0-3]?[0-7]{1,2}|x\w\w|u\w{4}|U\w{8})""", re.ASCII)


class ScriptError(Exception):
    """A mistake at an offset. Whoever holds the script's text turns it into a `TextError`."""

    def __init__(self, reason: str, offset: int) -> None:
        super().__init__(reason)
        self.reason = reason
        self.offset = offset


@dataclass(frozen=True)
class Literal:
    value: Any
    offset: int
    depth = 0


@dataclass(frozen=True)
class Call:
    name: str
    offset: int
    arguments: tuple[Node, ...] = ()
    keywords: dict[str, Node] = field(default_factory=dict)
    depth: int = field(init=False)

    def __post_init__(self) -> None:
        below = (node.depth for node in (*self.arguments, *self.keywords.values()))
        object.__setattr__(self, "depth", 1 + max(below, default=0))
        if self.depth > MAX_NESTING:
            raise ScriptError(f"calls nest more than {MAX_NESTING} deep", self.offset)


Node = Literal | Call


def _at(token: Token) -> int:
    return token.start_pos or 0


def _unquote(token: Token) -> str | bytes:
    quoted = token.lstrip("rbuRBU")
    prefix = token[: -len(quoted)].lower()
    width = 3 if quoted.startswith(('"""', "'''")) else 1
    text = quoted[width:-width].replace("\r\n", "\n")
    try:
        if "r" not in prefix:
            text = _ESCAPE.sub(lambda escape: escape[0].encode().decode("unicode_escape"), text)
        encoded = text.encode("latin-1" if "b" in prefix else "utf-8")
    except UnicodeError:
        raise ScriptError("this text has a bad escape or character", _at(token)) from None
    return encoded if "b" in prefix else text


@v_args(inline=True)
class _Builder(Transformer[Token, Any]):
    def start(self, *statements: Node) -> tuple[Node, ...]:
        return statements

    def call(self, name: Token, *given: Node | tuple[Token, Node]) -> Call:
        arguments: list[Node] = []
        keywords: dict[str, Node] = {}
        for argument in given:
            if isinstance(argument, tuple):
                if argument[0] in keywords:
                    raise ScriptError(f"'{argument[0]}' is given twice", _at(argument[0]))
                keywords[argument[0]] = argument[1]
            elif keywords:
                raise ScriptError("an unnamed argument follows a named one", argument.offset)
            else:
                arguments.append(argument)
        return Call(str(name), _at(name), tuple(arguments), keywords)

    def keyword(self, name: Token, value: Node) -> tuple[Token, Node]:
        return name, value

    def name(self, name: Token) -> Node:
        if name in _BARE_CALLS:
            return Call(_BARE_CALLS[name], _at(name))
        if name not in _CONSTANTS:
            reason = unknown_name("name", name, [*_CONSTANTS, *_BARE_CALLS])
            raise ScriptError(f'{reason} (a field is read with v("{name}"))', _at(name))
        return Literal(_CONSTANTS[name], _at(name))

    def text(self, *tokens: Token) -> Literal:
        first, *rest = parts = [_unquote(token) for token in tokens]
        if any(type(part) is not type(first) for part in rest):
            raise ScriptError("text and bytes cannot be joined", _at(tokens[0]))
        return Literal(first[:0].join(parts), _at(tokens[0]))  # type: ignore[arg-type]

    def number(self, token: Token) -> Literal:
        is_float = re.fullmatch(r"[^xX]*[.eE].*", token)
        try:
            return Literal(float(token) if is_float else int(token, 0), _at(token))
        except ValueError:
            raise ScriptError("this is not a number", _at(token)) from None

    def group(self, _bracket: Token, value: Node) -> Node:
        return value

    def sequence(self, bracket: Token, *items: Node) -> Call:
        return Call("lst_make" if bracket == "[" else "tuple_make", _at(bracket), items)

    def mapping(self, brace: Token, *keys_and_values: Node) -> Call:
        return Call("dct_make", _at(brace), keys_and_values)

    def chain(self, *parts: Any) -> Call:
        return Call(f"op_{parts[1]}", parts[0].offset, parts[::2])

    def negate(self, word: Token, value: Node) -> Call:
        return Call("op_not", _at(word), (value,))

    def compare(self, left: Node, *rest: Any) -> Call:
        *words, right = rest
        if words[-1] == "in":
            return Call("op_" + "_".join(words), left.offset, (right, left))
        return Call("op_" + _COMPARISONS[words[0]], left.offset, (left, right))


@cache
def _parser() -> Lark:
    return Lark.open_from_package(
        __name__, "script.lark", parser="lalr", lexer="basic", transformer=_Builder()
    )


def parse(script: str) -> tuple[Node, ...]:
    try:
        return _parser().parse(script)  # type: ignore[return-value]
    except UnexpectedInput as error:
        token = getattr(error, "token", None)
        if token is not None and token.type == "$END":
            raise ScriptError("the script ends inside a call", len(script.rstrip())) from None
        offset = error.pos_in_stream or 0
        found = script[offset] if token is None else str(token)[:20]
        if found in ("'", '"'):
            raise ScriptError("this quote is never closed", offset) from None
        is_arithmetic = token is None and found in "+-*/%"
        hint = "; arithmetic is written op_add(a, b) and so on" if is_arithmetic else ""
        raise ScriptError(f"unexpected {found!r}{hint}", offset) from None
