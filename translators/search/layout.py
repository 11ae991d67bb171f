"""Lays a statement out for reading. Only its white space changes."""

import re

_WIDTH = 96
_PIECE = re.compile(
    r"""'[^']*'|"[^"]*"|(?P<query>\((?=SELECT |WITH ))|[()\[\]]"""
    r"|(?<!DISTINCT) (?P<clause>SELECT|FROM|WHERE|(?:GROUP|ORDER) BY|OFFSET|LIMIT|UNION ALL"
    r"|[A-Z]+ JOIN)(?= )"
    r"|(?P<gap>(?<=,) | (?=AND |OR ))"
    r"""|[^'"()\[\] ]+|.""",
    re.DOTALL,
)


def laid_out(sql: str) -> str:
    """A line for each clause, broken further between its terms where it grows long."""
    lines, term = [""], ""
    # For each that is open, whether it holds a query.
    brackets: list[bool] = []

    def end_term(next_line: str | None = None) -> None:
        nonlocal term
        if term.startswith(" ") and len(lines[-1]) + len(term) > _WIDTH:
            lines.append("  " * sum(brackets) + " ")
        lines[-1], term = lines[-1] + term, ""
        if next_line is not None:
            lines.append("  " * sum(brackets) + next_line)

    for piece in _PIECE.finditer(sql):
        text, in_query = piece[0], not brackets or brackets[-1]
        if piece["clause"] and in_query:
            end_term(piece["clause"])
        elif text == ")" and in_query:
            end_term()
            brackets.pop()
            end_term(text)
        else:
            if piece["gap"] and in_query:
                end_term()
            term += text
            if text in ("(", "["):
                brackets.append(bool(piece["query"]))
            elif text in (")", "]"):
                brackets.pop()
            if piece["query"]:
                end_term("")
    end_term()
    return "\n".join(lines)
