"""Fills in macros and a dashboard's variables. A value is a parameter, so it stays a value."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from opsql.errors import ProgrammingError, TextError, unknown_name
from opsql.interfaces.server.explore.question import Filter, Period, Question
from opsql.translators.search.conversions import read_number
from opsql.translators.search.values import literal
from opsql.translators.sql.templates import quote_name

MAX_VALUES = 50_000

_NICE_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200)
_NICE_DAYS = (1, 2, 7, 14, 28, 91, 364)
_WIDTHS_MS = (
    *(1, 2, 5, 10, 20, 50, 100, 200, 500),
    *(1000 * seconds for seconds in _NICE_SECONDS),
    *(86_400_000 * days for days in _NICE_DAYS),
)
_BUCKETS = 120
_UNITS_MS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}
_SPAN = re.compile(rf"([1-9]\d{{0,8}})({'|'.join(_UNITS_MS)})")
_VARIABLE = r"\$(?P<bare>[A-Za-z_]\w*)|\$\{(?P<braced>\w+)(?::(?P<style>\w+))?\}"
_ARGUMENTS = re.compile(r"\(((?:[^()]|\([^()]*+\))*+)\)")
_PIECES = {
    True: r"""--[^\n]*+|/\*.*?(?:\*/|$)|"[^"]*+"?|(?P<text>'(?:[^']|'')*+'?)""",
    False: r"""(?<!\S)(?://[^\n]*+|/\*.*?(?:\*/|$))|`[^`]*+`?"""
    r"""|(?P<text>"(?:\\.|[^"\\])*+"?|'(?:\\.|[^'\\])*+'?)""",
}
"""Comments, quoted names and strings, in SQL and in a search."""
_MACROS = "timeFilter timeFrom timeTo timeGroup interval interval_ms adHocFilters".split()


def width_ms(period: Period) -> int:
    """A round length of time that cuts the period into enough bars for a chart."""
    start, end = period
    length_ms = ((end or datetime.now(UTC)) - start).total_seconds() * 1000 if start else 3.6e8
    return next((width for width in _WIDTHS_MS if width * _BUCKETS >= length_ms), _WIDTHS_MS[-1])


def span_text(milliseconds: int) -> str:
    unit, size = next((u, n) for u, n in reversed(_UNITS_MS.items()) if milliseconds % n == 0)
    return f"{milliseconds // size}{unit}"


@dataclass
class Expansion:
    question: Question
    period: Period
    text: str = ""
    parameters: list[Any] = field(default_factory=list)
    has_filters: bool = False
    _places: list[tuple[int, int, int]] = field(default_factory=list)
    """Where each replacement ends in `text`, and where what it replaced began and ended."""

    def __post_init__(self) -> None:
        source, done = self.question.text, 0
        pieces = re.compile(f"{_PIECES[self.question.is_sql]}|{_VARIABLE}", re.DOTALL)
        for found in pieces.finditer(source) if "$" in source else ():
            if found.start() >= done and (filled := self._fill(found)):
                self.text += source[done : found.start()] + filled[0]
                done = filled[1]
                self._places.append((len(self.text), found.start(), done))
        self.text += source[done:]

    def pointing(self, error: TextError) -> TextError:
        """The same mistake, in the text as it was typed."""
        lines, shift = self.text.split("\n")[: error.line - 1], 0
        offset = sum(len(line) + 1 for line in lines) + error.column - 1
        for new_end, old_start, old_end in self._places:
            if offset < new_end:
                return TextError(error.reason, self.question.text, min(offset + shift, old_start))
            shift = old_end - new_end
        typed = self.question.text
        return TextError(error.reason, typed, min(offset + shift, len(typed)))

    def _mistake(self, reason: str, found: re.Match[str]) -> TextError:
        return TextError(reason, self.question.text, found.start())

    def _fill(self, found: re.Match[str]) -> tuple[str, int] | None:
        """The replacement, and where what it replaces ends."""
        name = found["bare"] or found["braced"] or ""
        if found["text"]:
            filled = self._in_string(found)
        elif name.startswith("__") and name not in self.question.variables:
            call = _ARGUMENTS.match(self.question.text, found.end())
            arguments = [part.strip() for part in call[1].rsplit(",", 1)] if call else []
            return self._macro(name[2:], [*arguments, "", ""], found), (call or found).end()
        else:
            filled = self._variable(name, found) if name in self.question.variables else None
        return None if filled is None else (filled, found.end())

    def _bound(self, values: list[Any]) -> str:
        self.parameters += values
        if len(self.parameters) > MAX_VALUES:
            raise ProgrammingError(f"the variables come to more than {MAX_VALUES:,} values")
        return ", ".join("?" * len(values))

    def _values(self, name: str, found: re.Match[str]) -> list[str]:
        if not (values := self.question.variables[name]):
            raise self._mistake(f"the variable '{name}' has no value", found)
        return values

    def _variable(self, name: str, found: re.Match[str]) -> str:
        values = self._values(name, found)
        if found["style"] == "name":
            quoted = quote_name if self.question.is_sql else backticked
            return ", ".join(map(quoted, values))
        if found["style"]:
            raise self._mistake(f"write ${name} for values, or ${{{name}:name}} for names", found)
        if not self.question.is_sql and len(values) == 1 and _SPAN.fullmatch(values[0]):
            return values[0]
        numbers = [read_number(value) for value in values]
        # 007 and 1.10 are not the numbers that they would be read as.
        are_numbers = self.question.is_sql and list(map(str, numbers)) == values
        return self._bound(list(numbers if are_numbers else values))

    def _in_string(self, found: re.Match[str]) -> str | None:
        def name_of(use: re.Match[str]) -> str:
            name: str = use["bare"] or use["braced"]
            return name if name in self.question.variables else ""

        def single(use: re.Match[str]) -> str:
            if not name_of(use):
                return use[0]
            if not self.question.is_sql or len(values := self._values(name_of(use), found)) > 1:
                raise self._mistake(f"here, {use[0]} must be the whole string", found)
            return values[0].replace("'", "''")

        if (whole := re.fullmatch(_VARIABLE, found["text"][1:-1])) and name_of(whole):
            return self._bound(self._values(name_of(whole), found))
        filled = re.sub(_VARIABLE, single, found["text"])
        return None if filled == found["text"] else filled

    def _macro(self, name: str, arguments: list[str], found: re.Match[str]) -> str:
        interval = self.question.interval_ms or width_ms(self.period)
        time, ends = arguments[0] or "_time", [end and literal(end).sql for end in self.period]
        match name:
            case "interval_ms":
                return str(interval)
            case "interval":
                return _interval(interval) if self.question.is_sql else span_text(interval)
            case _ if name not in _MACROS:
                known = [f"$__{macro}" for macro in _MACROS]
                raise self._mistake(unknown_name("macro", f"$__{name}", known), found)
            case _ if not self.question.is_sql:
                raise self._mistake("a search gets the time range and the filters by itself", found)
            case "timeFilter":
                tests = [
                    f"{time} {s} {end}" for s, end in zip((">=", "<="), ends, strict=True) if end
                ]
                return f"({' AND '.join(tests) or 'TRUE'})"
            case "timeFrom":
                return ends[0] or "TIMESTAMP '1700-01-01 00:00:00 UTC'"
            case "timeTo":
                return ends[1] or "TIMESTAMP '2200-01-01 00:00:00 UTC'"
            case "timeGroup":
                return (
                    f"time_bucket({_interval(self._width(arguments[1], interval, found))}, {time})"
                )
        self.has_filters = True
        return f"({' AND '.join(map(self._test, self.question.filters)) or 'TRUE'})"

    def _width(self, written: str, usual: int, found: re.Match[str]) -> int:
        if (written := written.strip("'")) in ("", "$__interval", "${__interval}"):
            return usual
        written = self.question.variables.get(written.strip("${}"), [written])[0]
        if not (span := _SPAN.fullmatch(written)):
            raise self._mistake("expected a length of time, such as 5m or $__interval", found)
        return int(span[1]) * _UNITS_MS[span[2]]

    def _test(self, asked: Filter) -> str:
        name, number = quote_name(asked.key), read_number(asked.value)
        if asked.operator[0] in "<>":
            bound = self._bound([asked.value if number is None else number])
            return f"{name} {asked.operator} {bound}"
        text, value = f"CAST({name} AS VARCHAR)", self._bound([whole_match(asked)])
        test = f"regexp_like({text}, {value})" if "~" in asked.operator else f"{text} = {value}"
        return f"NOT coalesce({test}, FALSE)" if asked.operator[0] == "!" else test


def whole_match(asked: Filter) -> str:
    """As in Prometheus, a filter's regex is about the whole value."""
    return f"^(?:{asked.value})$" if "~" in asked.operator else asked.value


def backticked(name: str) -> str:
    if "`" in name:
        raise TextError("a search cannot name a field that has a backtick", name, name.index("`"))
    return f"`{name}`"


def _interval(milliseconds: int) -> str:
    seconds = f"{milliseconds // 1000}.{milliseconds % 1000:03}".removesuffix(".000")
    return f"INTERVAL '{seconds}' SECOND"
