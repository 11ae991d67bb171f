"""Draws a script's graph as indented text or as a Mermaid flowchart."""

from collections.abc import Callable, Iterator

from opsql.translators.processing.graph import Block, Branch, Statement, ends_every_event
from opsql.translators.processing.syntax import Call, Literal, Node

_LABEL_CHARS = 72
_BRACKETS = {"lst_make": "[{}]", "tuple_make": "({})"}
# Their arguments hold keys, which a drawing must not show.
_SECRET_PREFIXES = ("aes_", "hmac_", "jwt_", "hashids_")

_Exit = tuple[str, str]
"""A node that events leave, and the label of their edge."""


def _source(node: Node) -> str:
    if isinstance(node, Literal):
        return repr(node.value).replace("\\\\", "\\")
    if node.name.startswith(_SECRET_PREFIXES):
        return f"{node.name}(...)"
    parts = [*map(_source, node.arguments)]
    if node.name == "dct_make":
        return "{" + ", ".join(map("{}: {}".format, parts[::2], parts[1::2], strict=True)) + "}"
    parts += [f"{keyword}={_source(value)}" for keyword, value in node.keywords.items()]
    return _BRACKETS.get(node.name, node.name + "({})").format(", ".join(parts))


def label(node: Node) -> str:
    text = _source(node)
    return text if len(text) <= _LABEL_CHARS else text[: _LABEL_CHARS - 3] + "..."


def as_text(block: Block, note: Callable[[Statement], str], indent: str = "") -> Iterator[str]:
    """One line a statement, each opening with its note."""
    for statement in block:
        if not isinstance(statement, Branch):
            yield f"{note(statement)}{indent}{label(statement.call)}"
            continue
        margin, word = note(statement), "if"
        for test, body in statement.arms:
            yield f"{margin}{indent}{word} {label(test)}"
            yield from as_text(body, note, indent + "    ")
            margin, word = " " * len(margin), "else if"
        if statement.otherwise:
            yield f"{margin}{indent}else"
            yield from as_text(statement.otherwise, note, indent + "    ")


def as_mermaid(block: Block) -> Iterator[str]:
    yield "flowchart TD"
    yield '    input(["input"])'
    lines: list[str] = []
    targets: dict[str, str] = {}

    def connect(exits: list[_Exit], node: str) -> None:
        for source, text in exits:
            lines.append(f"{source} -->{f'|{_quoted(text)}|' if text else ''} {node}")

    def send(exits: list[_Exit], target: str) -> None:
        if exits and target not in targets:
            targets[target] = f"target{len(targets)}"
            lines.append(f"{targets[target]}[({_quoted(target)})]")
        connect(exits, targets.get(target, ""))

    def draw(statements: Block, exits: list[_Exit]) -> list[_Exit]:
        for statement in statements:
            node, call = f"s{statement.number}", statement.call
            if isinstance(statement, Branch):
                lines.append(f"{node}{{{_quoted(call.name)}}}")
                connect(exits, node)
                exits = [
                    end
                    for test, body in statement.arms
                    for end in draw(body, [(node, label(test))])
                ]
                exits += draw(statement.otherwise, [(node, "else")])
                continue
            lines.append(f"{node}[{_quoted(label(call))}]")
            connect(exits, node)
            if call.name in ("e_output", "e_coutput"):
                send([(node, "")], _target(call))
            exits = [] if ends_every_event(statement) else [(node, "")]
        return exits

    send(draw(block, [("input", "")]), "default")
    yield from (f"    {line}" for line in lines)


def _target(call: Call) -> str:
    given = (*call.arguments[:1], call.keywords.get("name"), call.keywords.get("logstore"))
    node = next(filter(None, given), Literal(None, call.offset))
    return str(node.value or "default") if isinstance(node, Literal) else label(node)


def _quoted(text: str) -> str:
    return '"' + "".join(f"#{ord(c)};" if c in '"#<>&|`\n' else c for c in text) + '"'
