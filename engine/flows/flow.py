"""One running pipeline: a thread that fills its outbox, and a thread that empties it."""

import logging
import math
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Self

from opsql.connectors.streaming import POLL_SECONDS, Shipment
from opsql.engine.flows.definition import Definition
from opsql.engine.flows.destinations import Destinations
from opsql.engine.flows.opening import open_source
from opsql.engine.flows.script import Script
from opsql.engine.flows.source import Round, Taken
from opsql.engine.ingest.routes import Sent
from opsql.errors import Error, OperationalError, ProgrammingError, unknown_name
from opsql.storage.outbox import Outbox, Output, Parcel
from opsql.storage.settings import ERRORS_TABLE

if TYPE_CHECKING:
    from opsql.engine.engine import Engine

STOP_SECONDS = 10.0
SPOOL_BYTES = 2**30
"""How much may wait on disk, for a source whose senders cannot be made to wait."""
_PARCELS_AHEAD = 3
_RETRY_SECONDS = (0.1, 10.0)

Report = Callable[[str], None]

_log = logging.getLogger(__name__)


class _AbandonedError(Exception):
    """The pipeline is stopping, and will not try again."""


class Flow:
    """Starts when it is made, or fails with what is wrong. `report` gets lines for the operator."""

    def __init__(self, engine: Engine, name: str, report: Report = _log.warning) -> None:
        declared = engine.config.pipelines
        if name not in declared:
            raise ProgrammingError(unknown_name("pipeline", name, declared))
        definition, store = Definition.read(name, declared[name]), engine.store.store
        self.name = name
        self.delivered: Counter[str] = Counter()
        """Events by target, since the start."""
        self.problems: dict[str, str] = {}
        """What is being tried again just now, and why."""
        self.failure: BaseException | None = None
        """What ended it, if `stop` did not."""
        self._report = report
        self._stopping, self._all_taken = threading.Event(), threading.Event()
        self._given_up = False
        with ExitStack() as opened:
            opened.enter_context(store.lock(f"pipeline {name}", wait=False))
            self._destinations = Destinations(definition, engine.store, engine.config.catalogs)
            opened.callback(self._destinations.close)
            self._script = Script(definition, engine.read_table, self._destinations.check)
            self._destinations.check(self._script.current)
            self._outbox = Outbox(store.site, name)
            self._source = open_source(definition, store, self._outbox)
            opened.enter_context(closing(self._source))
            self._thread = self._start(partial(self._run, opened.pop_all()), "intake")

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    @property
    def waiting_batches(self) -> int:
        return self._outbox.parcels

    def stop(self, *, wait: bool = True) -> None:
        """Read no more, and give the sinks a few seconds. The next start sends what is left."""
        self._stopping.set()
        if wait:
            self._thread.join(STOP_SECONDS)
            self._given_up = True
            self._destinations.close()
            self._thread.join(STOP_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _start(self, task: Callable[[], None], role: str) -> threading.Thread:
        thread = threading.Thread(
            target=self._guarded, args=[task], name=f"opsql-{self.name}-{role}", daemon=True
        )
        thread.start()
        return thread

    def _guarded(self, task: Callable[[], None]) -> None:
        try:
            task()
        except _AbandonedError:
            pass
        except BaseException as error:
            self.failure = self.failure or error
            self._stopping.set()

    def _run(self, opened: ExitStack) -> None:
        with opened:
            delivery = self._start(self._deliver_all, "delivery")
            self._guarded(self._take_all)
            self._all_taken.set()
            delivery.join()
            self._source.acknowledge(self._outbox.delivered_position)

    def _take_all(self) -> None:
        with suppress(_AbandonedError):
            while not self._stopping.is_set():
                if self._script.is_due():
                    self._renew_script()
                self._persist("source", self._take_round, OperationalError)
        if not self._source.can_wait:
            self._source.close()
            while self._take_round():
                pass

    def _renew_script(self) -> None:
        try:
            self._script.renew()
        except Error as error:
            self._note("script", f"the changed script is refused, and the old one runs on: {error}")
        else:
            self.problems.pop("script", None)
            self._report(f"pipeline {self.name}: the changed script is in use")

    def _take_round(self) -> bool:
        """Whether the source had anything."""
        outbox, found = self._outbox, False
        self._source.acknowledge(outbox.delivered_position)
        turn = Round(self._script.current, outbox.position, self._prepare, self._is_over)
        for taken in self._source.read(turn):
            found = True
            if taken.outputs or any(
                outbox.position.get(k, b"") != v for k, v in taken.changes.items()
            ):
                self._put(taken)
        return found

    def _prepare(self, sent: Sent, source: str) -> list[Output]:
        return self._persist("store", partial(self._destinations.prepare, sent, source))

    def _is_over(self) -> bool:
        return self._stopping.is_set() or self._script.is_due()

    def _put(self, taken: Taken) -> None:
        outbox, most = self._outbox, _PARCELS_AHEAD if self._source.can_wait else math.inf
        while not (
            outbox.wait_for_room(most, SPOOL_BYTES, POLL_SECONDS) or self._stopping.is_set()
        ):
            pass
        self._persist("outbox", partial(outbox.put, *taken))
        self._source.acknowledge(outbox.delivered_position)

    def _deliver_all(self) -> None:
        while not self._given_up and (not self._all_taken.is_set() or self._outbox.parcels):
            if parcel := self._outbox.oldest(POLL_SECONDS):
                self._deliver(parcel)

    def _deliver(self, parcel: Parcel) -> None:
        for number, (target, events) in enumerate(parcel.outputs):
            shipment = Shipment(parcel.id, number, events)
            self._send(target, shipment)
            if shipment.rejected or shipment.trimmed:
                self._send(ERRORS_TABLE, self._destinations.rejections(shipment, target))
        self._persist("outbox's mark", partial(self._outbox.mark_delivered, parcel))

    def _send(self, target: str, shipment: Shipment) -> None:
        self._persist(f"target {target}", partial(self._destinations.sink(target).send, shipment))
        if target == ERRORS_TABLE and not self.delivered[target]:
            self._report(f"pipeline {self.name}: events are failing; see the table {ERRORS_TABLE}")
        self.delivered[target] += shipment.events.num_rows - len(shipment.rejected)

    def _persist[T](self, what: str, attempt: Callable[[], T], passing: type[Error] = Error) -> T:
        """Try until it works, however long that takes, unless the pipeline is stopped."""
        pause, longest = _RETRY_SECONDS
        while True:
            try:
                result = attempt()
            except passing as error:
                self._note(what, f"{what} will be tried again: {error}")
                if self._stopping.wait(pause):
                    raise _AbandonedError from None
                pause = min(2 * pause, longest)
            else:
                if self.problems.pop(what, None):
                    self._report(f"pipeline {self.name}: {what} works again")
                return result

    def _note(self, what: str, problem: str) -> None:
        if self.problems.get(what) != problem:
            self.problems[what] = problem
            self._report(f"pipeline {self.name}: {problem}")


@contextmanager
def running(
    engine: Engine, names: Collection[str] = (), report: Report = _log.warning
) -> Iterator[list[Flow]]:
    """The named pipelines, or all. If one cannot start, none is left running."""
    flows: list[Flow] = []
    try:
        for name in dict.fromkeys(names or engine.config.pipelines):
            flows.append(Flow(engine, name, report))
        yield flows
    finally:
        for flow in flows:
            flow.stop(wait=False)
        for flow in flows:
            flow.stop()
