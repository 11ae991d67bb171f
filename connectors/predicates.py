"""The filters that the planner offers a source.

A predicate selects a row or does not: there is no third value. No leaf selects a row whose field
is null, and `Not` is the plain complement. So SQL's `a <> 1` arrives as
`And(Exists(a), Not(In(a, 1)))`. A leaf selects an array if it selects any element.
"""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Literal

from opsql.tokens import Phrase

Value = str | int | float | bool | Decimal | date
"""Never null or NaN, and held exactly by the field's type. A timestamp is epoch nanoseconds."""


@dataclass(frozen=True)
class In:
    field: str
    values: tuple[Value, ...]


@dataclass(frozen=True)
class Compare:
    """Strings are ordered by code point."""

    field: str
    operator: Literal["<", "<=", ">", ">="]
    value: Value


@dataclass(frozen=True)
class Exists:
    field: str


@dataclass(frozen=True)
class Like:
    """The whole value fits, with case: `%` is any run, `_` one character, and `\\` escapes."""

    field: str
    pattern: str


@dataclass(frozen=True)
class Regex:
    """An RE2 pattern is found somewhere in the value."""

    field: str
    pattern: str


@dataclass(frozen=True)
class Match:
    """One of the fields holds the phrase, by the token rule."""

    fields: tuple[str, ...]
    phrase: Phrase


@dataclass(frozen=True)
class And:
    operands: tuple[Predicate, ...]


@dataclass(frozen=True)
class Or:
    operands: tuple[Predicate, ...]


@dataclass(frozen=True)
class Not:
    operand: Predicate


Leaf = In | Compare | Exists | Like | Regex | Match
Predicate = Leaf | And | Or | Not


def fields_of(predicate: Predicate) -> set[str]:
    match predicate:
        case And(operands) | Or(operands):
            return set().union(*map(fields_of, operands))
        case Not(operand):
            return fields_of(operand)
        case Match(fields):
            return set(fields)
        case _:
            return {predicate.field}


def spelled(predicate: Predicate) -> str:
    """For people to read in a plan."""
    match predicate:
        case And(operands) | Or(operands):
            return f"({f' {type(predicate).__name__.lower()} '.join(map(spelled, operands))})"
        case Not(operand):
            return f"not {spelled(operand)}"
        case In(field, values):
            return f"{field} in ({', '.join(map(repr, values))})"
        case Compare(field, operator, value):
            return f"{field} {operator} {value!r}"
        case Exists(field):
            return f"{field} exists"
        case Like(field, pattern) | Regex(field, pattern):
            return f"{field} {type(predicate).__name__.lower()} {pattern!r}"
        case Match(fields, phrase):
            return f"{phrase.text!r} in the words of {', '.join(fields)}"
