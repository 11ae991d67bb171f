"""Lines for whoever runs a command."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_TERMINAL_SECONDS = 0.5
_LOG_SECONDS = 10


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


@contextmanager
def showing_progress(line_now: Callable[[], str]) -> Iterator[None]:
    """On a terminal one line is redrawn, and cleared at the end. An empty line is not shown."""
    done, on_terminal = threading.Event(), sys.stderr.isatty()

    def show() -> None:
        clear, shown = "\r\x1b[K" if on_terminal else "", ""
        while not done.wait(_TERMINAL_SECONDS if on_terminal else _LOG_SECONDS):
            if (line := line_now()) and line != shown:
                shown = line
                print(clear + line, end="" if on_terminal else "\n", file=sys.stderr, flush=True)
        print(clear if shown else "", end="", file=sys.stderr, flush=True)

    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
