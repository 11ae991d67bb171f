"""Spreads a query's pieces over the cores."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import chain, islice


class Workers:
    def __init__(self) -> None:
        self._count = os.cpu_count() or 1
        self._pool = ThreadPoolExecutor(self._count, "opsql-read")

    def run[T](self, tasks: Iterable[Callable[[], T]]) -> Generator[T]:
        """Results in order, with few of them in memory. No task outlives the generator."""
        tasks = iter(tasks)
        first = list(islice(tasks, 2))
        if len(first) < 2:
            yield from (task() for task in first)
            return
        pending: deque[Future[T]] = deque()
        try:
            for task in chain(first, tasks):
                pending.append(self._pool.submit(task))
                if len(pending) > 2 * self._count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            wait([future for future in pending if not future.cancel()])

    def close(self) -> None:
        self._pool.shutdown()
