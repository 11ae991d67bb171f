"""Turns SQL's three-valued conditions into the two-valued predicates that sources take."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from opsql.connectors.predicates import And, Exists, In, Like, Match, Not, Or, Predicate, Regex
from opsql.engine.planner import comparisons
from opsql.engine.planner.calendars import read_by_unit, wide_range
from opsql.engine.planner.comparisons import Operator, joined
from opsql.schema import Field
from opsql.tokens import Phrase
from opsql.translators.sql import plan as p
from opsql.translators.sql.types import BOOLEAN

Fields = Mapping[p.Expression, Field]

_OPPOSITES: dict[str, Operator] = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_ORDERINGS: dict[str, Operator] = {sign: sign for sign in _OPPOSITES.values()}
_NULL_FOR_NULL = frozenset({*_OPPOSITES, "=", "<>", "in", "like", "regexp_like"})


class Selection(NamedTuple):
    predicate: Predicate
    exact: bool = True
    """If not, it selects other rows too."""


def selection(condition: p.Expression, fields: Fields, truth: bool = True) -> Selection | None:
    """The rows on which a condition has the given truth. Those where it is null have neither."""
    match condition:
        case p.Constant(value):
            return Selection(And(()) if value is truth else Or(()))
        case p.Call("is_null", (p.Constant(value),)):
            return Selection(And(()) if (value is None) is truth else Or(()))
        case p.Call(name, (p.Constant(None), *_)) if name in _NULL_FOR_NULL:
            return Selection(Or(()))
        case p.Call("not", (operand,)):
            return selection(operand, fields, not truth)
        case p.Call("and" | "or" as name, operands):
            parts = [selection(operand, fields, truth) for operand in operands]
            return _combine(And if (name == "and") == truth else Or, parts)
        case p.Call("coalesce", (operand, p.Constant(bool(if_null)))):
            other = selection(operand, fields, not if_null)
            if truth != if_null:
                return other
            return Selection(Not(other.predicate)) if other and other.exact else None
        case p.Call("<>", operands):
            return selection(p.Call("=", operands, BOOLEAN, ""), fields, not truth)
        case p.Call("is_null", (operand,)) if operand in fields and not operand.type.members:
            exists = Exists(fields[operand].name)
            return Selection(Not(exists) if truth else exists)
        case p.Call("match_text", (p.Constant(str(words)), *searched)) if searched and all(
            column in fields for column in searched
        ):
            found = Match(tuple(fields[column].name for column in searched), Phrase(words))
            return Selection(found if truth else Not(found))
        case p.Call("contains" | "any_match", (array, test)) if array.type.name == "array":
            predicate = _any_element(fields[array], test) if truth and array in fields else None
        case p.Column():
            predicate = In(fields[condition].name, (truth,)) if condition in fields else None
        case p.Call(name, (subject, *constants)) if constants and not subject.type.members:
            predicate = _test(name, subject, constants, fields, truth)
            if predicate is None and truth:
                return _near_dates(name, subject, constants, fields)
        case _:
            return None
    return Selection(predicate) if predicate else None


def _combine(kind: type[And] | type[Or], parts: list[Selection | None]) -> Selection | None:
    known = [part for part in parts if part]
    # Leaving out part of an AND only lets more rows through. An OR would lose some.
    if not known or (kind is Or and len(known) < len(parts)):
        return None
    exact = len(known) == len(parts) and all(part.exact for part in known)
    return Selection(joined(kind, [part.predicate for part in known]), exact)


def _any_element(field: Field, test: p.Expression) -> Predicate | None:
    match test:
        case p.Constant(value):
            return comparisons.equal_to_any(field, [value])
        case p.Lambda((element,), p.Call(name, (subject, *constants))) if (
            subject is element and constants
        ):
            return _test(name, element, constants, {element: field}, truth=True)
    return None


def _test(
    name: str, subject: p.Expression, constants: list[p.Expression], fields: Fields, truth: bool
) -> Predicate | None:
    """A function of one field and constants, which is null just when the field is."""
    values = [c.value for c in constants if isinstance(c, p.Constant) and c.value is not None]
    if len(values) < len(constants):
        return None
    # NaN is neither less nor greater, so a floating comparison has no opposite.
    if not truth and name in _OPPOSITES and not subject.type.is_floating:
        name, truth = _OPPOSITES[name], True
    name = "=" if name == "in" else name
    is_comparison = name == "=" or name in _ORDERINGS
    bucket = comparisons.fixed_bucket(subject) if is_comparison else None
    if is_comparison:
        subject = bucket[0] if bucket else comparisons.compared_column(subject, values)
    if (field := fields.get(subject)) is None:
        return None
    if bucket:
        found = comparisons.compare_buckets(field, bucket[1], bucket[2], name, values)
    else:
        found = _leaf(name, field, values)
    return found if truth or found is None else And((Exists(field.name), Not(found)))


def _near_dates(
    name: str, subject: p.Expression, constants: list[p.Expression], fields: Fields
) -> Selection | None:
    """A test of a time's day or month, in any zone, still narrows the time itself."""
    values = [c.value for c in constants if isinstance(c, p.Constant) and c.value is not None]
    sign, read = "=" if name == "in" else name, read_by_unit(subject)
    is_plain = len(values) == len(constants) and (sign == "=" or sign in _ORDERINGS)
    if not (is_plain and read and subject.type.is_moment and read[0] in fields):
        return None
    found = wide_range(fields[read[0]], read[1], sign, values)
    return Selection(found, exact=False) if found else None


def _leaf(name: str, field: Field, values: list[object]) -> Predicate | None:
    match name, values:
        case "=", _:
            return comparisons.equal_to_any(field, values)
        case _, [value] if name in _ORDERINGS:
            return comparisons.compare(field, _ORDERINGS[name], value)
        case "like", [str(pattern)]:
            return Like(field.name, pattern)
        case "starts_with", [str(prefix)]:
            return Like(field.name, re.sub(r"[%_\\]", r"\\\g<0>", prefix) + "%")
        case "regexp_like", [str(pattern)]:
            return Regex(field.name, pattern)
    return None
