"""The thread that does a store's upkeep, one job at a time."""

import threading
from collections.abc import Callable


class Background:
    """Runs a task when asked, and every few seconds, so that idle ledgers roll and expire too."""

    def __init__(self, task: Callable[[], None], seconds: float = 5) -> None:
        self._seconds = seconds
        self._task = task
        self._changed = threading.Condition()
        self._asked = False
        self._stopped = False
        self._thread = threading.Thread(target=self._run, name="opsql-upkeep", daemon=True)
        self._thread.start()

    def ask(self) -> None:
        """Waits while an earlier request has not begun, which holds back a faster writer."""
        with self._changed:
            self._changed.wait_for(lambda: not self._asked or self._stopped)
            self._asked = True
            self._changed.notify_all()

    def stop(self) -> None:
        """Waits for a task that has begun."""
        self._mark_stopped()
        self._thread.join()

    def _mark_stopped(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify_all()

    def _run(self) -> None:
        try:
            while self._wait():
                self._task()
        finally:
            self._mark_stopped()

    def _wait(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._asked or self._stopped, self._seconds)
            self._asked = False
            self._changed.notify_all()
            return not self._stopped
