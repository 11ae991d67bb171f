"""The constants of a SQL text that can change without changing its plan."""

import re
from collections.abc import Iterator
from typing import Any

from sqlglot import exp

from opsql.translators.slots import Slot

_COMPARISONS = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.In, exp.Between)
_PLAIN_STRING = re.compile(r"'([ -&(-~]+)'")
_SMALL_INTEGER = re.compile("[0-9]{1,9}")


def find_slots(tree: exp.Expr, text: str) -> list[Slot]:
    """Those that a WHERE clause compares with a bare column, or looks for as words."""
    slots = []
    for where in tree.find_all(exp.Where):
        for node in _tested_constants(where.this):
            start, end = node.meta.get("start"), node.meta.get("end")
            if start is None or end is None:
                continue
            if isinstance(node, exp.Placeholder):
                slots.append(Slot(start, end + 1, _read_parameter, node.meta["position"]))
            elif _read_literal(text[start : end + 1], 0) is not None:
                slots.append(Slot(start, end + 1, _read_literal))
    return slots


def _tested_constants(node: exp.Expr) -> Iterator[exp.Expr]:
    for part in node.walk(prune=lambda n: not isinstance(n, exp.Connector | exp.Not | exp.Paren)):
        if isinstance(part, exp.Anonymous) and part.name.lower() == "match_text":
            operands = part.expressions[:1]
        elif isinstance(part, _COMPARISONS) and isinstance(part.this, exp.Column):
            operands = list(part.iter_expressions())
        else:
            continue
        yield from (o for o in operands if isinstance(o, exp.Literal | exp.Placeholder))


def _read_literal(token: str, _now_ns: int) -> str | int | None:
    if string := _PLAIN_STRING.fullmatch(token):
        return string[1]
    return int(token) if _SMALL_INTEGER.fullmatch(token) else None


def _read_parameter(value: Any, _now_ns: int) -> str | int | None:
    """Integers of this size all have one SQL type."""
    is_plain = type(value) is str or (type(value) is int and abs(value) < 2**31)
    return value if is_plain else None
