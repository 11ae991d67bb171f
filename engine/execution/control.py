"""How one statement is stopped, and what it must release however it ends."""

import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager

import pyarrow as pa

from opsql.errors import OperationalError

Batches = Generator[pa.RecordBatch]

POLL_SECONDS = 0.05


class Control:
    """Shared by every thread that works on one statement."""

    def __init__(self, timeout_seconds: float | None = None) -> None:
        self.resources = ExitStack()
        self.failure: BaseException | None = None
        """The first cause. Later errors, such as DuckDB's "interrupted", only follow from it."""
        self.progress = ""
        """For a person, where the executor can tell."""
        self._is_over = False
        self._whole: Control | None = None
        self._timeout_seconds = timeout_seconds
        self._deadline = None if timeout_seconds is None else time.monotonic() + timeout_seconds

    def part(self) -> Control:
        """For one of several statements that share this one's time limit and cancelling."""
        part = Control()
        part._whole = self
        self.resources.callback(part.close)
        return part

    def report(self, progress: str) -> None:
        self.progress = progress
        if self._whole:
            self._whole.report(progress)

    def fail(self, cause: BaseException) -> None:
        if not self._is_over:
            self.failure = self.failure or cause

    def close(self) -> None:
        self._is_over = True
        self.resources.close()

    def cancel(self) -> None:
        self.fail(OperationalError("the query was cancelled"))

    def check(self) -> None:
        """Raise if the statement should go no further."""
        if failure := self._reason_to_stop():
            raise failure

    def _reason_to_stop(self) -> BaseException | None:
        if self._is_over:
            return self.failure or OperationalError("the query was closed")
        if self._whole and (cause := self._whole._reason_to_stop()):
            self.fail(cause)
        if self._deadline is not None and time.monotonic() > self._deadline:
            limit = f"{self._timeout_seconds:g} s"
            self.fail(OperationalError(f"the query ran past its time limit of {limit}"))
        return self.failure

    @contextmanager
    def interrupting(self, interrupt: Callable[[], None]) -> Iterator[None]:
        """Watch over native code that does not come back to call `check`."""
        done = threading.Event()

        def watch() -> None:
            # Repeated, since an interrupt that comes just before the work starts is lost.
            while not done.wait(POLL_SECONDS):
                if self._reason_to_stop():
                    interrupt()

        watcher = threading.Thread(target=watch, name="opsql-watch", daemon=True)
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join()
