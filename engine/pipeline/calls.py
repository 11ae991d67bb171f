"""Applies a function of single values to columns: by a kernel, or once per distinct value."""

from collections.abc import Callable, Sequence
from inspect import Parameter, signature
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from opsql.engine.pipeline import arguments, moments, values
from opsql.engine.pipeline.events import Events, Expression
from opsql.engine.pipeline.values import Coded, Constant, Rows, Value


class Partly(NamedTuple):
    """A kernel's answer, which the function itself must give again for the `unsure` rows."""

    answer: pl.Series
    unsure: pl.Series | None


Kernel = Callable[..., pl.Series | Partly | None]
"""Takes a series for each argument that varies and a plain value for the rest. None declines."""


def unless_null(answer: pl.Series) -> Partly:
    return Partly(answer, answer.is_null() if answer.has_nulls() else None)


def on_text(kernel: Kernel) -> Kernel:
    """A kernel for calls in which only the first argument varies, and is text."""

    def guarded(text: Any, *rest: Any, **named: Any) -> pl.Series | Partly | None:
        fits = isinstance(text, pl.Series) and text.dtype == pl.String
        if not fits or any(isinstance(other, pl.Series) for other in (*rest, *named.values())):
            return None
        return kernel(text, *rest, **named)

    return guarded


def per_distinct(
    function: Callable[..., Any], given: Sequence[Value], events: Events, rows: Rows | None = None
) -> Coded:
    """Call the function once for each distinct set of arguments. If it raises, those events fail.

    With `rows`, the result covers those rows only.
    """
    rows = np.arange(len(events)) if rows is None else rows
    whole = len(rows) == len(events)
    coded = [values.encode(v if whole else values.take(v, rows), len(rows)) for v in given]
    varying = [c.codes for c in coded if len(c.distinct) > 1]
    examples, codes = values.combine_codes(varying or [np.zeros(len(rows), np.int64)])
    columns = [[c.distinct[code] for code in c.codes[examples].tolist()] for c in coded]
    results: list[Any] = []
    errors: dict[int, Exception] = {}
    for call in zip(*columns, strict=True) if columns else [()]:
        try:
            results.append(function(*call))
        except Exception as error:
            # Whatever a library makes of one event's data, it must not stop the other events.
            errors[len(results)] = error.with_traceback(None)
            results.append(None)
    if errors:
        failed = np.flatnonzero(np.isin(codes, list(errors)))
        for row, code in zip(rows[failed].tolist(), codes[failed].tolist(), strict=True):
            events.failures.setdefault(row, errors[code])
    return Coded(results, codes)


def packed(coded: Coded) -> Value:
    return values.pack(coded.distinct, coded.codes)


def repair(
    answer: Value, rows: Rows, function: Callable[..., Any], given: Sequence[Value], events: Events
) -> Value:
    """The answer, with that of the function at some rows."""
    if not len(rows):
        return answer
    again = packed(per_distinct(function, given, events, rows))
    return values.choose([(np.arange(len(events)), answer), (rows, again)], len(events))


class Scalar:
    """Builds calls of one function. None for a parameter that does not admit it gives None."""

    def __init__(self, function: Callable[..., Any], kernel: Kernel | None = None) -> None:
        self._function = function
        self._kernel = kernel
        self._by_name = signature(function).parameters
        self.parameters = tuple(self._by_name.values())

    def __call__(self, *unnamed: Expression, **named: Expression) -> Expression:
        slots = [p for p in self.parameters if p.kind is not Parameter.KEYWORD_ONLY]
        slots = (slots + slots[-1:] * len(unnamed))[: len(unnamed)]
        annotations = [p.annotation for p in (*slots, *(self._by_name[name] for name in named))]
        converters = [arguments.converter(annotation) for annotation in annotations]
        required = [not arguments.takes_none(annotation) for annotation in annotations]
        expressions = (*unnamed, *named.values())

        def invoke(function: Callable[..., Any], given: Sequence[Any]) -> Any:
            keywords = dict(zip(named, given[len(unnamed) :], strict=True)) if named else {}
            return function(*given[: len(unnamed)], **keywords)

        def call_once(*given: Any) -> Any:
            if any(value is None for value in compress(given, required)):
                return None
            pairs = zip(given, converters, strict=True)
            return invoke(self._function, [v if v is None else convert(v) for v, convert in pairs])

        def evaluate(events: Events) -> Value:
            given = [expression(events) for expression in expressions]
            needed = list(compress(given, required))
            if any(isinstance(value, Constant) and value.value is None for value in needed):
                return values.NONE
            if not any(isinstance(value, Coded | pl.Series) for value in given):
                return Constant(per_distinct(call_once, given, events).distinct[0])
            answer = None
            if self._kernel and _suits_kernel(given, expressions):
                answer = invoke(
                    self._kernel, list(map(_for_kernel, given, annotations, strict=False))
                )
            if answer is None:
                return packed(per_distinct(call_once, given, events))
            answer, unsure = answer if isinstance(answer, Partly) else (answer, None)
            if unsure is None:
                return answer
            doubts = values.truth(unsure, len(events))
            for value in needed:
                doubts = doubts & ~values.is_none(value, len(events))
            return repair(answer, np.flatnonzero(doubts), call_once, given, events)

        return evaluate


def _suits_kernel(given: Sequence[Value], expressions: Sequence[Expression]) -> bool:
    """Only constants that the compiler saw have been brought to their parameters' types."""
    pairs = zip(given, expressions, strict=True)
    return all(isinstance(value, pl.Series) or value is source for value, source in pairs)


def _for_kernel(value: Value, annotation: Any) -> Any:
    if not isinstance(value, pl.Series):
        return values.first(value)
    if arguments.plain(annotation) is str:
        return values.as_text(value, len(value))
    whole = moments.whole_seconds(value) if value.dtype == moments.SECONDS else None
    return value if whole is None else whole
