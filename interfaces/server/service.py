"""All that a running server holds, and its work between requests."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from starlette.requests import Request

from opsql.engine.access import Access
from opsql.engine.config import load_config
from opsql.engine.engine import Engine
from opsql.engine.execution.control import Control
from opsql.engine.flows import Flow
from opsql.engine.intake import Intake
from opsql.engine.session import EMBEDDED, Session
from opsql.errors import Error
from opsql.interfaces.highlighting import highlighter
from opsql.interfaces.server.ingest.admission import Admission
from opsql.interfaces.server.memory import return_freed_memory
from opsql.interfaces.server.query_log import QueryLog
from opsql.interfaces.server.running import Query, Running
from opsql.interfaces.server.settings import ServerSettings
from opsql.interfaces.server.tokens import Caller, Tokens
from opsql.tokens import Phrase

_CHORE_SECONDS = 1

_log = logging.getLogger(__name__)


class Service:
    def __init__(
        self, engine: Engine, tokens: Tokens | None, report: Callable[[str], None]
    ) -> None:
        """Without `tokens`, every caller is an admin."""
        self.engine, self.tokens, self.report = engine, tokens, report
        self.settings = ServerSettings.read(engine.config)
        self.intake = Intake(engine, self.settings.scripts)
        self.admission = Admission()
        self.replies: Counter[int] = Counter()
        self.flows: dict[str, Flow] = {}
        self.is_stopping = False
        self._log = QueryLog(engine.store)
        self.running = Running(self._log)
        self._reloading = asyncio.Lock()
        self._announced: set[Flow] = set()

    def start(self) -> None:
        # This first write also starts the store's upkeep.
        self._flush_log(even_if_empty=True)
        self._start_flows()
        self._warm_up()

    def _warm_up(self) -> None:
        """Loads what the first search would otherwise wait for."""
        for text in ("SELECT 1 + count(*) FROM (VALUES 1)", "source=system.jdbc.table_types view"):
            self.engine.execute(text, session=EMBEDDED).read_all()
        highlighter([Phrase("view")])

    def access_of(self, caller: Caller) -> Access:
        return caller.access(may_create=self.settings.anyone_creates)

    def session_of(self, caller: Caller, **chosen: Any) -> Session:
        return replace(Session(**chosen), access=self.access_of(caller))

    def begin(
        self,
        caller: Caller,
        interface: str,
        text: str,
        query_id: str = "",
        seconds: float | None = None,
    ) -> Query:
        longest = self.settings.query_seconds
        query = Query(query_id, caller, interface, text, Control(min(seconds or longest, longest)))
        return self.running.begin(query, self.settings.max_queries)

    async def do_chores(self) -> None:
        while True:
            await asyncio.sleep(_CHORE_SECONDS)
            await asyncio.to_thread(self._flush_log)
            await asyncio.to_thread(return_freed_memory)
            for flow in list(self.flows.values()):
                if flow.failure and flow not in self._announced:
                    self._announced.add(flow)
                    self.report(f"pipeline {flow.name} has stopped: {flow.failure}")

    async def reload(self) -> None:
        async with self._reloading:
            await asyncio.to_thread(self._reload)
        self.report("reloaded opsql.toml")

    def _reload(self) -> None:
        """If any of the file is refused, all stays as it was."""
        old, new = self.engine.config, load_config(self.engine.home)
        settings = ServerSettings.read(new)
        with ExitStack() as undo:
            undo.callback(self._start_flows)
            undo.callback(self.engine.reconfigure, old)
            self.engine.reconfigure(new)
            intake = Intake(self.engine, settings.scripts)
            kept = {
                name
                for name, flow in self.flows.items()
                if (new.pipelines.get(name), new.catalogs) == (old.pipelines[name], old.catalogs)
                and flow.is_running
            }
            self._stop_flows(kept)
            undo.callback(self._stop_flows, kept)
            self._start_flows()
            undo.pop_all()
        self.settings, self.intake = settings, intake

    def _start_flows(self) -> None:
        for name in self.engine.config.pipelines:
            if name not in self.flows:
                self.flows[name] = Flow(self.engine, name, self.report)

    def _stop_flows(self, kept: set[str]) -> None:
        flows = [self.flows.pop(name) for name in self.flows.keys() - kept]
        for flow in flows:
            flow.stop(wait=False)
        for flow in flows:
            flow.stop()

    def _flush_log(self, *, even_if_empty: bool = False) -> None:
        try:
            self._log.flush(even_if_empty=even_if_empty)
        except Error as error:
            _log.warning("the query log will be written later: %s", error)

    async def close(self) -> None:
        await self.running.close()
        await asyncio.to_thread(self.admission.close)
        await asyncio.to_thread(self._stop_flows, set())
        await asyncio.to_thread(self._flush_log)


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def caller_of(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller
