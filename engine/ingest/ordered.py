"""Work done ahead on other threads, with its results kept in order."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# Storing is one thread's work, and more readers than this only wait for it with their memory.
WORKERS = min(os.cpu_count() or 1, 4)


def work_ahead(
    work: Callable[[_Item], _Result],
    items: Iterable[_Item],
    workers: int = WORKERS,
    before_pause: Callable[[_Item], bool] = lambda _: False,
) -> Generator[tuple[_Item, Future[_Result]], None, None]:
    """Few items are in memory at once, and none is kept waiting through a pause."""
    pending: deque[tuple[_Item, Future[_Result]]] = deque()
    pool = ThreadPoolExecutor(workers, "opsql-read")
    try:
        for item in items:
            pending.append((item, pool.submit(work, item)))
            while len(pending) > (0 if before_pause(item) else workers):
                yield pending.popleft()
        while pending:
            yield pending.popleft()
    finally:
        pool.shutdown(cancel_futures=True)
