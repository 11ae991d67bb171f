"""Buckets of numbers and times, of a width that is given or is chosen to suit the data."""

import math
import re
from dataclasses import dataclass, fields
from datetime import datetime
from decimal import Decimal

from opsql.translators.search.arguments import Arguments, integer_of, number_of, span_of, text_of
from opsql.translators.search.conversions import as_number, convert
from opsql.translators.search.grouping import rounded_down
from opsql.translators.search.nodes import MistakeError, Node
from opsql.translators.search.relation import Relation
from opsql.translators.search.times import (
    EPOCH,
    MILLISECOND,
    Span,
    epoch_milliseconds,
    read_time_modifier,
)
from opsql.translators.search.values import (
    DATE,
    DOUBLE,
    INTEGER,
    STRING,
    TIMESTAMP,
    Binding,
    Value,
    literal,
)

_LOGARITHMIC = re.compile(r"(\d{1,9}(?:\.\d+)?)?log(\d{1,9}(?:\.\d+)?)?", re.IGNORECASE)
_ROUND_SPANS = "1s 5s 10s 30s 1m 5m 10m 30m 1h 3h 12h 1d 7d 1mon 3mon 1y 5y 10y 100y"
_DEFAULT_TIME_BINS = 100


@dataclass(frozen=True)
class Bins:
    """The options, of which the first that is given decides the width."""

    span: Node | None
    minspan: Node | None
    bins: Node | None
    start: Node | None
    end: Node | None
    aligntime: Node | None

    @classmethod
    def read(cls, arguments: Arguments, before: int | None = None) -> Bins:
        return cls(*(arguments.option(option.name, before) for option in fields(cls)))

    def __bool__(self) -> bool:
        return any(getattr(self, option.name) for option in fields(self))

    def of(self, relation: Relation, value: Value) -> Value:
        """Call it on a plain relation. A number's bucket is text, such as `10-20`."""
        context, span = relation.context, text_of(self.span) if self.span else ""
        if found := _LOGARITHMIC.fullmatch(span):
            coefficient, base = float(found[1] or 1), float(found[2] or 10)
            return _logarithmic(relation, as_number(value, context), coefficient, base)
        if value.type in (TIMESTAMP, DATE) or span[-1:].isalpha():
            return self._of_time(relation, convert(value, TIMESTAMP, context))
        number = as_number(value, context)
        width = number_of(self.span) if self.span else self._width(relation, number)
        return _labelled(number, width, least_decimals=0 if self else 1)

    def _width(self, relation: Relation, number: Value) -> float:
        """A power of ten."""
        found = _extremes(relation, Value(f"IF(is_finite({number.sql}), {number.sql})", DOUBLE))
        if not (self.minspan or self.bins):
            found += [number_of(end) for end in (self.start, self.end) if end]
        low, high = (Decimal(str(extreme(found, default=0))) for extreme in (min, max))
        extent = high - low or Decimal(1)
        exponent = math.floor(extent.log10())
        if self.minspan:
            if (least := number_of(self.minspan)) <= 0:
                raise MistakeError("minspan must be greater than zero", self.minspan.at)
            exponent = max(exponent, math.ceil(Decimal(str(least)).log10()))
        elif self.bins:
            most = integer_of(self.bins, 2)
            exponent = math.ceil((extent / most).log10())
            while _count(low, high, Decimal(10) ** exponent) > most:
                exponent += 1
        elif self.start or self.end:
            exponent = math.ceil(extent.log10()) - 1
        return int(10**exponent) if exponent >= 0 else float(f"1e{exponent}")

    def _of_time(self, relation: Relation, time: Value) -> Value:
        span = span_of(self.span) if self.span else self._round_span(relation, time)
        if not (self.aligntime and span.milliseconds) or span.unit in ("day", "week"):
            return span.bucket(time, relation.context.zone)
        return span.aligned_bucket(time, self._origin(relation, time, self.aligntime))

    def _origin(self, relation: Relation, time: Value, node: Node) -> datetime:
        text, context = text_of(node), relation.context
        if extreme := {"earliest": min, "latest": max}.get(text.lower()):
            found = extreme(_extremes(relation, epoch_milliseconds(time)), default=0)
            return EPOCH + found * MILLISECOND
        try:
            return read_time_modifier(text, context.now, context.zone)
        except MistakeError as mistake:
            raise mistake.located(node.at) from None

    def _round_span(self, relation: Relation, time: Value) -> Span:
        most = integer_of(self.bins, 2) if self.bins else _DEFAULT_TIME_BINS
        least = span_of(self.minspan).longest if self.minspan else 0
        low, high = _extremes(relation, epoch_milliseconds(time)) or (0, 0)
        spans = list(map(Span.read, _ROUND_SPANS.split()))
        # However the buckets lie, the data can reach into one more than it fills.
        enough = (s for s in spans if s.longest >= least and (high - low) / s.longest <= most - 1)
        return next(enough, spans[-1])


def _extremes(relation: Relation, number: Value) -> list[float]:
    """The least and the greatest, or nothing if there is no value."""
    found = relation.fetch_row(*(Value(f"{f}({number.sql})", number.type) for f in ("min", "max")))
    return [end for end in found if end is not None]


def _count(low: Decimal, high: Decimal, width: Decimal) -> int:
    return math.floor(high / width) - math.floor(low / width) + 1


def _labelled(number: Value, width: float, least_decimals: int) -> Value:
    width = int(width) if width == int(width) else width
    low = rounded_down(number, width)
    decimals = least_decimals
    if isinstance(width, float):
        exact = Decimal(repr(width))
        decimals = min(18, max(1 - min(exact.adjusted(), 0), -int(exact.as_tuple().exponent)))
    ends = [low.sql, f"{low.within(Binding.SUM)} + {literal(width)}"]
    if decimals or low.type != INTEGER:
        ends = [f"TRY_CAST({end} AS DECIMAL(38, {decimals}))" for end in ends]
    return _range(*(f"CAST({end} AS VARCHAR)" for end in ends))


def _logarithmic(relation: Relation, number: Value, coefficient: float, base: float) -> Value:
    if base <= 1 or coefficient <= 0:
        raise MistakeError("write a logarithmic span as log10, log2 or 2log10")
    scale, base_sql = literal(coefficient), literal(base)
    # Rounded first, because the logarithm of 1000 comes out just under 3.
    power = f"floor(round(ln(IF({number} > 0, {number} / {scale})) / ln({base_sql}), 10))"
    ends = (Value(f"{scale} * power({base_sql}, {power}{up})", DOUBLE) for up in ("", " + 1"))
    return _range(*(convert(end, STRING, relation.context).sql for end in ends))


def _range(low: str, high: str) -> Value:
    return Value(f"{low} || '-' || {high}", STRING, Binding.CONCATENATION)
