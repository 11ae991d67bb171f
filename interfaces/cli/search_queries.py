"""The part of `opsql search` that needs the query engine: pipes, tables and following."""

import argparse
import re
import sys
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count

from opsql.connectors.files.content import STANDARD_INPUT
from opsql.connectors.files.table import Spool
from opsql.engine.engine import Engine
from opsql.engine.ingest.file_search import GatheredCatalog, Gathering, Job
from opsql.engine.ingest.tail import Tail
from opsql.engine.ingest.watcher import POLL_SECONDS
from opsql.engine.result import Result
from opsql.engine.session import Session
from opsql.engine.tailing import NewRows, with_clauses
from opsql.errors import ProgrammingError, TextError
from opsql.interfaces.cli.search import write_lines
from opsql.interfaces.formats import FORMATS
from opsql.schema import POSITION, TIME
from opsql.translators.search import Translation

_CATALOG = "_files"
_EARLIER_EVENTS = 10


def run_query(arguments: argparse.Namespace, gathering: Gathering | None) -> None:
    with Engine(arguments.home) as engine:
        search = _Search(engine, arguments, gathering)
        if not arguments.follow:
            search.show(arguments.text)
            return
        if arguments.format not in ("lines", "jsonl"):
            raise ProgrammingError("--follow writes only lines or jsonl")
        translation = search.translation()
        if not translation.yields_events:
            raise ProgrammingError("--follow shows events, so the search cannot summarise them")
        if gathering:
            rounds = _new_in_files(arguments, gathering)
        else:
            rounds = _new_in(NewRows(engine.store.store, translation))
        for clauses, is_new in rounds:
            limit = "" if is_new else f"| head {_EARLIER_EVENTS}"
            search.show(f"{with_clauses(clauses, arguments.text)} {limit} | reverse")
            sys.stdout.flush()


class _Search:
    def __init__(
        self, engine: Engine, arguments: argparse.Namespace, gathering: Gathering | None
    ) -> None:
        self._engine = engine
        self._arguments = arguments
        self._gathering = gathering
        if gathering:
            engine.attach(_CATALOG, GatheredCatalog(gathering))
        self._session = Session(
            zone=arguments.tz,
            default_table=f"{_CATALOG}.default.events" if gathering else self._default_table(),
            newest_first=True,
            missing_fields_are_null=arguments.follow and gathering is not None,
            engine="embedded" if gathering or arguments.follow else None,
        )
        self._warned: set[str] = set()

    def _default_table(self) -> str | None:
        """With one table in the store, there is no need to name it."""
        if self._arguments.table or re.search(r"(?i)\b(source|index)\s*=", self._arguments.text):
            return self._arguments.table  # type: ignore[no-any-return]
        tables = [name for name in self._engine.store.store.tables() if name[0] != "_"]
        return f"`{tables[0]}`" if len(tables) == 1 else None

    def translation(self) -> Translation:
        control = self._engine.new_control()
        return self._engine.translate(self._arguments.text, (), self._session, control)

    def show(self, text: str) -> None:
        translation, result = self._start(text)
        with result:
            self._warn(*result.warnings)
            chosen = self._arguments.format
            if chosen == "lines" and translation.yields_events:
                write_lines(
                    result, translation.phrases, self._arguments, bare=self._is_bare(result)
                )
            else:
                FORMATS["table" if chosen == "lines" else chosen](result, sys.stdout.buffer)

    def _start(self, text: str) -> tuple[Translation, Result]:
        try:
            return self._engine.search(text, self._session)
        except TextError as error:
            if not self._gathering or not self._gathering.has_skipped:
                raise
            # The field may well be in lines that were skipped, and is null in those that count.
            found = self._engine.search(text, replace(self._session, missing_fields_are_null=True))
            self._warn(f"in the matching events: {error.reason}")
            return found

    def _is_bare(self, result: Result) -> bool:
        """Whether the fields say nothing that their lines do not."""
        if not self._gathering or not self._gathering.is_all_text:
            return False
        return set(result.schema.names) == {TIME, *self._gathering.spool.schema.names} - {POSITION}

    def _warn(self, *warnings: str) -> None:
        for warning in warnings:
            if warning not in self._warned:
                print(f"opsql: warning: {warning}", file=sys.stderr)
                self._warned.add(warning)


def _new_in_files(
    arguments: argparse.Namespace, gathering: Gathering
) -> Iterator[tuple[str, bool]]:
    """Each time that there is something to show: a condition, and whether all of it is new."""
    rounds: Iterable[Iterable[Job]]
    if arguments.files == [STANDARD_INPUT]:
        rounds = ([job] for job in gathering.jobs(STANDARD_INPUT))
    else:
        rounds = Tail(arguments.files, gathering).rounds()
    for number, jobs in enumerate(rounds):
        gathering.spool = Spool(gathering.spool.schema)
        gathering.add(jobs)
        if gathering.spool.rows:
            yield "", bool(number) or arguments.files == [STANDARD_INPUT]


def _new_in(rows: NewRows) -> Iterator[tuple[str, bool]]:
    for number in count():
        if clauses := rows.take():
            yield clauses, bool(number)
        time.sleep(POLL_SECONDS)
