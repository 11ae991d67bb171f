"""Work done ahead on other threads, with its results kept in order."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain

# Storing is one thread's work, and more readers than this only wait for it with their memory.
WORKERS = min(os.cpu_count() or 1, 4)

_HEAD_START_BYTES = 2**25


def head_start[Result](
    results: Iterator[Result], size: Callable[[Result], int]
) -> Iterator[Result]:
    """Compute results now, as far as a little memory goes. The rest wait for whoever reads them."""
    ready, held = [], 0
    for result in results:
        ready.append(result)
        if (held := held + size(result)) > _HEAD_START_BYTES:
            break
    return chain(ready, results)


def work_ahead[Item, Result](
    work: Callable[[Item], Result],
    items: Iterable[Item],
    workers: int = WORKERS,
    before_pause: Callable[[Item], bool] = lambda _: False,
) -> Generator[tuple[Item, Future[Result]]]:
    """Few items are in memory at once, and none is kept waiting through a pause."""
    pending: deque[tuple[Item, Future[Result]]] = deque()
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
