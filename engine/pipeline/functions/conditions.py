"""Reads fields, and tests them."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial, reduce

import numpy as np
import polars as pl

from opsql.engine.pipeline import values
from opsql.engine.pipeline.arguments import pairs_of
from opsql.engine.pipeline.columns import Column
from opsql.engine.pipeline.events import Events, Expression, reader
from opsql.engine.pipeline.functions.logic import op_coalesce
from opsql.engine.pipeline.matching import contains
from opsql.engine.pipeline.regexes import Regex, compile_regex
from opsql.engine.pipeline.values import NONE, Flags
from opsql.engine.pipeline.words import form
from opsql.translators.processing.query import Combined, Compares, Matches, Query, parse_query

_Test = Callable[[Events], Flags]

_OPERATORS = {
    "=": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


@form(is_pure=False)
def v(name: str, *others: str, default: Expression = NONE) -> Expression:
    if not others and default is NONE:
        return reader(name)
    return op_coalesce(*map(reader, (name, *others)), default)


def _is_absent(name: str, events: Events) -> Flags:
    return (events.find(name) or Column.absent(len(events))).is_absent()


@form(is_pure=False)
def e_has(name: str) -> Expression:
    return lambda events: pl.Series(~_is_absent(name, events))


@form(is_pure=False)
def e_not_has(name: str) -> Expression:
    return lambda events: pl.Series(_is_absent(name, events))


def _matcher(field: str, regex: Regex, *, whole: bool) -> _Test:
    return lambda events: contains(regex, events.text(field), events, whole=whole)


def _matchers(pairs: Sequence[str], *, whole: bool) -> list[_Test]:
    named = pairs_of(pairs, "a field and a regex")
    return [_matcher(field, compile_regex(regex), whole=whole) for field, regex in named]


def _joined(how: str, tests: Sequence[_Test]) -> _Test:
    join = np.logical_and if how == "all" else np.logical_or
    return lambda events: reduce(join, (test(events) for test in tests))


def _as_expression(test: _Test) -> Expression:
    return lambda events: pl.Series(test(events))


@form(is_pure=False)
def e_match(field: str, regex: Regex, full: bool = True) -> Expression:
    return _as_expression(_matcher(field, regex, whole=full))


@form(is_pure=False)
def e_match_all(*pairs: str, full: bool = True) -> Expression:
    return _as_expression(_joined("all", _matchers(pairs, whole=full)))


@form(is_pure=False)
def e_match_any(*pairs: str, full: bool = True) -> Expression:
    return _as_expression(_joined("any", _matchers(pairs, whole=full)))


def _leaf_texts(columns: Mapping[str, Column]) -> Iterator[pl.Series]:
    for column in columns.values():
        yield from _leaf_texts(dict(column.members())) if column.is_object else [column.text]


def _in_any_field(regex: Regex, events: Events) -> Flags:
    found = np.zeros(len(events), bool)
    for text in _leaf_texts(events.columns):
        found |= contains(regex, text, events)
    return found


def _compare(test: Compares, events: Events) -> Flags:
    text, holds = events.text(test.field), _OPERATORS[test.operator]
    # Integers first, as a double would take neighbouring long ones for the same.
    is_long = isinstance(test.number, int) and abs(test.number) < 2**63
    answer = holds(text.cast(pl.Int64, strict=False), test.number) if is_long else None
    if answer is None or answer.null_count() > text.null_count():
        doubles = text.cast(pl.Float64, strict=False).fill_nan(None)
        rough = holds(doubles, float(test.number))
        answer = rough if answer is None else answer.fill_null(rough)
    return values.truth(answer, len(events))


def _tester(query: Query) -> _Test:
    match query:
        case Matches(None, regex):
            return partial(_in_any_field, compile_regex(regex))
        case Matches(str(field), regex):
            return _matcher(field, compile_regex(regex), whole=False)
        case Combined("negate", (part,)):
            inner = _tester(part)
            return lambda events: ~inner(events)
        case Combined(how, parts):
            return _joined(how, list(map(_tester, parts)))
    assert isinstance(query, Compares)
    return partial(_compare, query)


def searcher(query: str) -> _Test:
    return _tester(parse_query(query))


@form(is_pure=False)
def e_search(query: str) -> Expression:
    return _as_expression(searcher(query))
