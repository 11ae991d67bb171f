"""Work done ahead on other threads, with its results kept in order."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# Storing is one thread's work, and more readers than this only wait for it with their memory.
WORKERS = min(os.cpu_count() or 1, 4)

_HEAD_START_BYTES = 2**25


def head_start(results: Iterator[_Result], size: Callable[[_Result], int]) -> Iterator[_Result]:
    """Compute results now, as far as a little memory goes. The rest wait for whoever reads them."""
    ready, held = [], 0
    for result in results:
        ready.append(result)
        if (held := held + size(result)) > _HEAD_START_BYTES:
            break
    return chain(ready, results)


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
