"""The constants of a SQL text that can change without changing its plan."""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import partial
from typing import Any

from sqlglot import exp

from opsql.translators.slots import Slot
from opsql.translators.sql.moments import read_timestamp
from opsql.translators.sql.plan import Constant
from opsql.translators.sql.types import Type

_COMPARISONS = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.In, exp.Between)
_PLAIN_STRING = re.compile(r"'([ -&(-~]+)'")
_SMALL_INTEGER = re.compile("[0-9]{1,9}")
_ORDINARY_TIMES_NS = range(1 << 62)


def find_slots(tree: exp.Expr, text: str, parameters: Sequence[Any], zone: str) -> list[Slot]:
    """Those that a WHERE clause compares with a bare column, or looks for as words."""
    slots = []
    for where in tree.find_all(exp.Where):
        for node in _tested_constants(where.this):
            meta = node.this.meta if isinstance(node, exp.Cast) else node.meta
            if "start" not in meta or "end" not in meta:
                continue
            start, end, position = meta["start"], meta["end"] + 1, meta.get("position")
            token = text[start:end] if position is None else parameters[position]
            read: Callable[[Any, int], str | int | None]
            if isinstance(node, exp.Cast) or type(token) is datetime:
                # In other zones, the offset between a clock's time and the instant varies.
                if zone != "UTC" or not (time := _as_timestamp(token)):
                    continue
                read = partial(_read_time, time.type, position is not None)
            else:
                read = _read_literal if position is None else _read_parameter
            if read(token, 0) is not None:
                slots.append(Slot(start, end, read, position))
    return slots


def _tested_constants(node: exp.Expr) -> Iterator[exp.Expr]:
    for part in node.walk(prune=lambda n: not isinstance(n, exp.Connector | exp.Not | exp.Paren)):
        if isinstance(part, exp.Anonymous) and part.name.lower() == "match_text":
            operands = part.expressions[:1]
        elif isinstance(part, _COMPARISONS) and isinstance(part.this, exp.Column):
            operands = list(part.iter_expressions())
        else:
            continue
        yield from filter(_is_constant, operands)


def _is_constant(node: exp.Expr) -> bool:
    if isinstance(node, exp.Cast):
        return bool(node.meta.get("is_literal")) and node.to.this.name.startswith("TIMESTAMP")
    return isinstance(node, exp.Literal | exp.Placeholder)


def _as_timestamp(token: Any) -> Constant | None:
    if type(token) is datetime:
        return read_timestamp(token.isoformat(" ", "microseconds"))
    string = _PLAIN_STRING.fullmatch(token) if type(token) is str else None
    return string and read_timestamp(string[1])


def _read_time(of: Type, is_parameter: bool, token: Any, _now_ns: int) -> int | None:
    time = _as_timestamp(token) if isinstance(token, datetime) == is_parameter else None
    is_alike = time is not None and time.type == of and time.value in _ORDINARY_TIMES_NS
    return time.value if time and is_alike else None


def _read_literal(token: str, _now_ns: int) -> str | int | None:
    if string := _PLAIN_STRING.fullmatch(token):
        return string[1]
    return int(token) if _SMALL_INTEGER.fullmatch(token) else None


def _read_parameter(value: Any, _now_ns: int) -> str | int | None:
    """Integers of this size all have one SQL type."""
    is_plain = type(value) is str or (type(value) is int and abs(value) < 2**31)
    return value if is_plain else None
