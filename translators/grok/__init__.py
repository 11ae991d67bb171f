"""Grok patterns, expanded into regexes that match in linear time."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from opsql.errors import ProgrammingError, unknown_name

_MAX_REGEX_CHARS = 200_000
_MAX_DEPTH = 50
_TYPES = {"text": "text", "int": "int", "long": "int", "float": "float", "double": "float"}
_REFERENCE = r"%\{(?P<name>[A-Za-z_]\w*)(?::(?P<field>[^:{}]+))?(?::(?P<type>\w+))?\}"
_IN_TEXT = re.compile(_REFERENCE + r"|(?P<literal>.)", re.DOTALL)
_IN_REGEX = re.compile(_REFERENCE + r"|\(\?P?<(?P<group>[^=!>][^>]*)>|\\.")


@dataclass(frozen=True)
class Capture:
    group: str
    """The group's name in the regex, which is unique."""
    field: str
    """The name that the pattern gave, which may be dotted and may repeat."""
    type: str
    """One of "text", "int" and "float"."""


@dataclass(frozen=True)
class Grok:
    regex: str
    captures: tuple[Capture, ...]


@cache
def library() -> Mapping[str, str]:
    lines = files(__name__).joinpath("patterns.grok").read_text(encoding="utf-8").splitlines()
    return dict(line.split(" ", 1) for line in lines if line and not line.startswith("#"))


def expand(pattern: str, extend: Mapping[str, str] | None = None, escape: bool = False) -> Grok:
    """Replace each `%{NAME:field:type}`. With `escape`, the text between them is literal."""
    definitions = {**library(), **(extend or {})}
    captures: dict[str, Capture] = {}

    def open_group(field: str, type_name: str = "text") -> str:
        if type_name not in _TYPES:
            raise ProgrammingError(unknown_name("grok type", type_name, _TYPES))
        field = ".".join(re.findall(r"[^\[\]]+", field))  # Logstash writes a.b as [a][b].
        group = field if field.isascii() and field.isidentifier() else "field"
        while group in captures:
            group += f"_{len(captures)}"
        captures[group] = Capture(group, field, _TYPES[type_name])
        return f"(?P<{group}>"

    def substitute(text: str, tokens: re.Pattern[str], within: tuple[str, ...]) -> str:
        size = 0

        def replace(token: re.Match[str]) -> str:
            nonlocal size
            if token.lastgroup == "literal":
                return re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", token[0])
            if token.lastgroup == "group":
                return open_group(token["group"])
            if not (name := token["name"]):
                return token[0]
            if name not in definitions:
                raise ProgrammingError(unknown_name("grok pattern", name, definitions))
            if name in within or len(within) > _MAX_DEPTH:
                raise ProgrammingError(f"grok pattern '{name}' contains itself or nests too deep")
            opening = open_group(token["field"], token["type"] or "text") if token["field"] else ""
            body = substitute(definitions[name], _IN_REGEX, (*within, name))
            if (size := size + len(body)) > _MAX_REGEX_CHARS:
                raise ProgrammingError(f"grok pattern grows past {_MAX_REGEX_CHARS:,} characters")
            return f"{opening or '(?:'}{body})"

        return tokens.sub(replace, text)

    regex = substitute(pattern, _IN_TEXT if escape else _IN_REGEX, ())
    return Grok(regex, tuple(captures.values()))
