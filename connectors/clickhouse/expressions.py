"""Typed expressions in ClickHouse's SQL, for the few functions that are known to agree.

Every column is Nullable, so that an outer join pads with nulls and an aggregate of no rows is
null, whatever the server's settings. Times and dates are integers, as tables show them.
"""

import math
from collections.abc import Callable
from datetime import date

from opsql.connectors.clickhouse.types import quote
from opsql.translators.sql import plan as p
from opsql.translators.sql.types import BIGINT, DOUBLE, Type

_TYPES = {
    "boolean": "UInt8",
    "tinyint": "Int8",
    "smallint": "Int16",
    "integer": "Int32",
    "bigint": "Int64",
    "real": "Float32",
    "double": "Float64",
    "varchar": "String",
    "date": "Int32",
}
TIME_UNITS = {0: "s", 3: "ms", 6: "us", 9: "ns"}
_COMPARISONS = ("=", "<>", "<", "<=", ">", ">=")
_SAME_MEANING = {"not": "not", "is_null": "isNull", "coalesce": "coalesce"}


class NotPushableError(Exception):
    """ClickHouse is not known to give the same answer."""


def require(condition: object) -> None:
    if not condition:
        raise NotPushableError


def typed(sql: str, of: Type) -> str:
    if of.name == "decimal":
        return f"CAST({sql} AS Nullable(Decimal({of.precision}, {of.scale})))"
    require(of.name in _TYPES or (of.is_timestamp and of.precision in TIME_UNITS))
    return f"CAST({sql} AS Nullable({_TYPES.get(of.name, 'Int64')}))"


def is_whole(of: Type) -> bool:
    return of.is_integer or (of.name == "decimal" and not of.scale)


def _checked(wide: str, of: Type) -> str:
    """A whole number in a narrower type, or an error. A plain cast would wrap."""
    require(of.is_integer or of.precision >= 19)
    fitted = f"accurateCast({wide}, 'Nullable({_TYPES.get(of.name, 'Int128')})')"
    return fitted if of.is_integer else f"toDecimal128({fitted}, 0)"


class Expressions:
    def __init__(self, name: Callable[[p.Column], str]) -> None:
        self._name = name

    def write(self, of: p.Expression) -> str:
        match of:
            case p.Column():
                return self._name(of)
            case p.Constant():
                return typed(_literal(of), of.type)
            case p.Call("cast", (value,), to):
                return self._cast(value, to)
            case p.Call():
                return self._call(of, list(map(self.write, of.arguments)))
        raise NotPushableError

    def key(self, of: p.Expression) -> str:
        """Servers disagree on whether the two zeros, and all NaNs, are equal."""
        require(not of.type.is_floating and not isinstance(of, p.Constant))
        return self.write(of)

    def _cast(self, value: p.Expression, to: Type) -> str:
        sql, of = self.write(value), value.type
        if is_whole(of) and is_whole(to):
            return _checked(f"toInt128({sql})", to)
        if of.is_timestamp and (of.name, of.zone) == (to.name, to.zone):
            require(of.precision <= to.precision)
            return _checked(f"toInt128({sql}) * {10 ** (to.precision - of.precision)}", BIGINT)
        require(to == DOUBLE and (is_whole(of) or of.is_floating))
        return typed(sql, to)

    def _call(self, call: p.Call, texts: list[str]) -> str:
        name, of = call.name, call.type
        if name in ("and", "or"):
            return f"({f' {name.upper()} '.join(texts)})"
        if name in _SAME_MEANING:
            return f"{_SAME_MEANING[name]}({', '.join(texts)})"
        if name == "case" or (name == "if" and len(texts) == 3):
            return f"multiIf({', '.join(texts)})"
        require(len({argument.type for argument in call.arguments}) == 1)
        if name == "in":
            # ClickHouse's own IN is never null.
            return f"({' OR '.join(f'{texts[0]} = {choice}' for choice in texts[1:])})"
        require(len(texts) == 2)
        if name in _COMPARISONS or (name in ("+", "-", "*", "/") and of == DOUBLE):
            return f"({texts[0]} {name} {texts[1]})"
        require(name in ("+", "-", "*") and is_whole(of) and is_whole(call.arguments[0].type))
        wide = "toInt128" if of.is_integer else "toInt256"
        return _checked(f"{wide}({texts[0]}) {name} {wide}({texts[1]})", of)

    def aggregate(self, of: p.Aggregation, over: str = "") -> str:
        name, arguments, result = of.call.name, of.call.arguments, of.call.type
        require(len(arguments) <= 1 and not of.order)
        value = self.write(arguments[0]) if arguments else "1"
        if of.filter:
            value = f"if({self.write(of.filter)}, {value}, NULL)"
        if of.distinct:
            require(name == "count" and self.key(arguments[0]))
            return f"coalesce(uniqExact({value}){over}, 0)"
        if name == "count":
            return f"count({value}){over}"
        if name == "count_if":
            return f"count(nullIf({value}, 0)){over}"
        require(arguments)
        if name in ("min", "max") and self.key(arguments[0]):
            return f"{name}OrNull({value}){over}"
        require(name in ("sum", "avg") and (result == DOUBLE or is_whole(result)))
        require(is_whole(arguments[0].type) or arguments[0].type == DOUBLE)
        wide = "toInt128" if arguments[0].type.is_integer else "toInt256"
        total = f"sumOrNull({value if arguments[0].type == DOUBLE else f'{wide}({value})'}){over}"
        if name == "avg":
            require(result == DOUBLE)
            return f"toFloat64({total}) / count({value}){over}"
        return total if result == DOUBLE else _checked(total, result)

    def order(self, order: tuple[p.Ordering, ...]) -> str:
        terms = []
        for ordering in order:
            require(not isinstance(ordering.key, p.Constant))
            key = self.write(ordering.key)
            direction = "DESC" if ordering.descending else "ASC"
            nulls = "FIRST" if ordering.nulls_first else "LAST"
            # ClickHouse puts NaN beside the nulls, where SQL puts it above every number.
            keys = [f"isNaN({key})", key] if ordering.key.type.is_floating else [key]
            terms += [f"{term} {direction} NULLS {nulls}" for term in keys]
        return f" ORDER BY {', '.join(terms)}" if terms else ""


def _literal(constant: p.Constant) -> str:
    value, of = constant.value, constant.type
    if value is None:
        return "NULL"
    if of.is_timestamp:
        ticks, rest = divmod(value, 10 ** (9 - of.precision))
        require(not rest and abs(ticks) < 2**63)
        return str(ticks)
    if isinstance(value, date):
        return str((value - date(1970, 1, 1)).days)
    if of.is_floating:
        require(math.isfinite(value))
        return repr(value)
    if of.name == "decimal":
        return quote(f"{value:f}")
    return quote(value) if isinstance(value, str) else str(int(value))
