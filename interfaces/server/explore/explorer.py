"""Answers a question, and the further ones that a page asks about its events."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa

from opsql.engine.engine import Engine
from opsql.engine.execution.control import Control
from opsql.engine.result import Result
from opsql.engine.session import Session
from opsql.engine.tailing import with_clauses
from opsql.engine.values import EPOCH, to_python
from opsql.errors import NotSupportedError, ProgrammingError, TextError
from opsql.interfaces.server.explore.events import (
    level_field,
    message_field,
    nanoseconds,
    usual_levels,
)
from opsql.interfaces.server.explore.macros import (
    Expansion,
    backticked,
    span_text,
    whole_match,
    width_ms,
)
from opsql.interfaces.server.explore.question import Filter, Period, Place, Question
from opsql.schema import POSITION, TIME
from opsql.translators.search import Translation
from opsql.translators.search.parser import parameter_offsets
from opsql.translators.search.pipeline import head_of

MAX_ROWS = 100_000
MAX_TIES = 10_000
PATTERN_SAMPLE = 20_000

_PLACED = f"| eval {POSITION} = {POSITION}"


class Search(NamedTuple):
    text: str
    parameters: Sequence[Any] = ()

    def then(self, commands: str, *parameters: Any) -> Search:
        return Search(f"{self.text} {commands}", [*self.parameters, *parameters])


class Events(NamedTuple):
    rows: pa.Table
    has_more: bool


class Volume(NamedTuple):
    counts: pa.Table
    """With the columns time, level and count, by time."""
    width_ms: int
    period: Period


class Explorer:
    def __init__(
        self, engine: Engine, question: Question, session: Session, control: Control
    ) -> None:
        self.question, self._engine, self._control = question, engine, control
        self.warnings: dict[str, None] = {}
        self.rows_read = 0
        self.given_period = question.period()
        # A link can carry any text, so it must not be able to change anything.
        self._session = replace(
            session,
            access=replace(session.access, may_change=False),
            # A page or a panel asks many small questions, which indexes answer at once.
            engine="embedded",
            default_table=question.table,
            period=self.given_period,
            newest_first=True,
        )
        self._expansion = Expansion(question, self._session.period)
        if question.is_sql and question.filters and not self._expansion.has_filters:
            self.warn("the filters are not applied: write $__adHocFilters in WHERE")

    def warn(self, warning: str) -> None:
        self.warnings[warning] = None

    @cached_property
    def _translated(self) -> tuple[Search, Translation]:
        """Filters come straight after the head, or last if a command makes their field."""
        own, filters = self._expansion, self.question.filters
        text = own.text.rstrip("; \t\r\n")
        commands, values = "".join(map(_command, filters)), list(map(whole_match, filters))
        try:
            if filters and (head := head_of(text)) is not None:
                before = len(parameter_offsets(head))
                parameters = [*own.parameters[:before], *values, *own.parameters[before:]]
                search = Search(f"{head}\n{commands} {text[len(head) :]}\n", parameters)
                with suppress(TextError):
                    return search, self._translate(search)
            search = Search(f"{text}\n{commands}", [*own.parameters, *values])
            return search, self._translate(search)
        except TextError as error:
            if filters and error.line > text.count("\n") + 1:
                raise ProgrammingError(f"a filter: {error.reason}") from None
            raise own.pointing(error) from None

    def _translate(self, search: Search) -> Translation:
        return self._engine.translate(*search, self._session, self._control.part())

    @property
    def translation(self) -> Translation | None:
        return None if self.question.is_sql else self._translated[1]

    @property
    def has_events(self) -> bool:
        """Whether it is a search that gives events with times."""
        found = self.translation
        return found is not None and found.yields_events and TIME in found.names

    @property
    def period(self) -> Period:
        found = self.translation
        return found.period if found and any(found.period) else self._session.period

    @property
    def keys(self) -> tuple[str, ...]:
        """The columns that a summary was grouped by."""
        return self.translation.keys if self.translation else ()

    @property
    def search(self) -> Search:
        own = self._expansion
        return Search(own.text, own.parameters) if self.question.is_sql else self._translated[0]

    def result(self, search: Search | None = None, session: Session | None = None) -> Result:
        try:
            return self._engine.execute(
                *(search or self.search),
                session or self._session,
                language="sql" if self.question.is_sql else "search",
                control=self._control.part(),
            )
        except TextError as error:
            raise self._expansion.pointing(error) if self.question.is_sql else error from None

    def _run(
        self, search: Search, most: int = MAX_ROWS, session: Session | None = None
    ) -> pa.Table:
        with self.result(search, session) as result:
            self.warnings |= dict.fromkeys(result.warnings)
            batches = []
            while result.rows_read <= most and (batch := next(result, None)) is not None:
                batches.append(batch)
        self.rows_read += min(result.rows_read, most)
        return pa.Table.from_batches(batches, result.schema).slice(0, most + 1)

    def rows(self, most: int = MAX_ROWS) -> pa.Table:
        """The answer as it is, with up to one row more than `most`."""
        return self._run(self.search.then(f"| head {most + 1}" * self.has_events), most)

    def _events_search(self) -> tuple[Search, Translation]:
        if not self.has_events:
            raise NotSupportedError("this needs a search that gives events with times")
        return self._translated

    def _page(self) -> Search:
        search, translation = self._events_search()
        place, most = self.question.place, self.question.limit + 1
        has_positions = _has_positions(translation)
        if not translation.keeps_order:
            return search.then(f"{_PLACED * has_positions} | head {most}")
        if place and place.position is not None and has_positions:
            search = search.then(_beyond(place, "<"))
        elif place:
            search = search.then(f"| search {TIME}<{_moment(place.time_ns)}")
        return search.then(f"{_by_time('-', has_positions)} | head {most}")

    def events(self) -> Events:
        """One page, newest first, of those that follow the question's place."""
        search, translation = self._events_search()
        limit = self.question.limit
        rows = self._run(self._page())
        if len(rows) <= limit:
            return Events(rows, has_more=False)
        *times, following = nanoseconds(rows[TIME])
        if not translation.keeps_order or following is None:
            which = "that have no time" if translation.keeps_order else "of a sorted search"
            self.warn(f"not all events {which} are shown; export has them")
            return Events(rows[:limit], has_more=False)
        has_positions = _has_positions(translation)
        last, beyond = rows[POSITION][-2:].to_pylist() if has_positions else (None, None)
        if following != times[-1] or (beyond is not None and beyond != last):
            return Events(rows[:limit], has_more=True)
        # Nothing tells this moment's rows apart, so no page may end among them.
        moment = _moment(following)
        at_moment = search.then(f"| search {TIME}={moment} {_by_time('-', has_positions)}")
        if (place := self.question.place) and place.position is not None and has_positions:
            at_moment = at_moment.then(_beyond(place, "<"))
        if len(ties := self._run(at_moment, MAX_TIES)) > MAX_TIES:
            self.warn(f"only {MAX_TIES:,} of the events at {moment} are shown")
        newer = rows[: times.index(following)]
        return Events(pa.concat_tables([newer, ties[:MAX_TIES]]), has_more=True)

    def arrivals(self, clauses: str, most: int) -> pa.Table:
        """The newest of the rows that the clauses pick, whatever their time."""
        search, _ = self._events_search()
        search = Search(with_clauses(clauses, search.text), search.parameters)
        session = replace(self._session, period=(None, None))
        return self._run(search.then(f"{_PLACED} | sort - {POSITION} | head {most}"), most, session)

    def context(self) -> tuple[pa.Table, pa.Table]:
        """The table's rows up to the place and those after it, unfiltered and nearest first."""
        _, translation = self._events_search()
        if (place := self.question.place) is None:
            raise ProgrammingError("context needs the place of a row")
        tables = (".".join(map(backticked, parts)) for parts in translation.tables)
        source, session = f"source={','.join(tables)}", replace(self._session, period=(None, None))
        has_positions = place.position is not None and len(translation.tables) == 1
        sides = []
        for sign, direction in (("<=", "-"), (">", "+")):
            rows = (
                _beyond(place, sign) if has_positions else f"{TIME}{sign}{_moment(place.time_ns)}"
            )
            text = (
                f"{source} {rows} {_by_time(direction, has_positions)} | head {self.question.limit}"
            )
            sides.append(self._run(Search(text), session=session))
        return sides[0], sides[1]

    def volume(self) -> Volume:
        search, translation = self._events_search()
        start, end = self.period
        if start is None or end is None:
            ends = self._run(search.then(f"| stats min({TIME}), max({TIME})"))
            first, last = (to_python(column.combine_chunks())[0] for column in ends.columns)
            now = datetime.now(UTC)
            end = end or (max(last or now, now) if start else last) or now
            start = start or min(first or end, end - timedelta(seconds=10))
        width, level = width_ms((start, end)), level_field(translation.names)
        keys = f"span({TIME}, {span_text(width)}) as _bar" + (
            f", {backticked(level)}" if level else ""
        )
        # In UTC, where bars are even and every source can count them itself.
        session = replace(self._session, zone="UTC") if self._is_zoneless else self._session
        found = self._run(search.then(f"| stats count() as _events by {keys}"), session=session)
        levels = usual_levels(found[level]) if level else pa.repeat("unknown", len(found))
        counts = pa.table({"time": found["_bar"], "level": levels, "count": found["_events"]})
        summed = counts.drop_null().group_by(["time", "level"]).aggregate([("count", "sum")])
        return Volume(
            summed.rename_columns(counts.column_names).sort_by("time"), width, (start, end)
        )

    @property
    def _is_zoneless(self) -> bool:
        """Whether the text surely means the same in every zone."""
        return not (set(self.question.text) & set("|-/@:") or self.question.filters)

    def facets(self, count: int) -> pa.Table:
        """With the columns field, value and count."""
        named = " ".join(map(backticked, self.question.fields))
        return self._run(self._translated[0].then(f"| facets {count} {named}"))

    def patterns(self) -> pa.Table:
        """Of the newest events."""
        search, translation = self._events_search()
        if (message := message_field(translation.names)) is None:
            raise NotSupportedError("patterns need a field named message, msg, body, log or line")
        found = f"patterns {backticked(message)} mode=aggregation max_sample_count=1"
        shown = "rename patterns_field as pattern, pattern_count as count | fields count, pattern"
        return self._run(
            search.then(f"| head {PATTERN_SAMPLE} | {found} | {shown} | sort 200 - count")
        )

    def explanation(self) -> str:
        """Runs the question again, to time each source."""
        text, parameters = self._page() if self.has_events else self.search
        return self._engine.explain(
            text,
            self._session,
            language="sql" if self.question.is_sql else "search",
            analyzes=True,
            parameters=parameters,
            control=self._control.part(),
        )


def _has_positions(translation: Translation) -> bool:
    return POSITION in translation.names and len(translation.tables) == 1


def _by_time(direction: str, has_positions: bool) -> str:
    by_time = f"| sort {direction} {TIME}"
    return f"{_PLACED} {by_time}, {direction} {POSITION}" if has_positions else by_time


def _beyond(place: Place, sign: str) -> str:
    """Keeps the rows on one side of a place, by time and then by position."""
    time, strictly = _moment(place.time_ns), sign[0]
    later = f"{TIME}{strictly}{time} OR {POSITION}{sign}{place.position}"
    return f"| search {TIME}{strictly}={time} ({later})"


def _moment(time_ns: int) -> str:
    seconds, rest = divmod(time_ns, 10**9)
    return f'"{EPOCH + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%S}.{rest:09}Z"'


def _command(asked: Filter) -> str:
    name, negation = backticked(asked.key), "NOT " * (asked.operator[0] == "!")
    if "~" in asked.operator:
        return f" | where {negation}coalesce(regexp_match(cast({name} as string), ?), false)"
    return f" | search {negation}{name}{asked.operator if asked.operator[0] in '<>' else '=='}?"
