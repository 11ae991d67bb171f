"""One bounded cache for all that this process has decoded or worked out from segments."""

from collections.abc import Callable, Hashable
from threading import Lock
from typing import Any

from cachetools import LRUCache

CACHE_BYTES = 512 * 2**20
_ENTRY_BYTES = 512


_entries: LRUCache[tuple[object, Hashable], Any] = LRUCache(
    CACHE_BYTES, getsizeof=lambda value: _ENTRY_BYTES + getattr(value, "nbytes", 0)
)
_lock = Lock()


class Cache:
    """One file's share. A value is weighed by its `nbytes`, and is never None."""

    def peek(self, key: Hashable) -> Any:
        with _lock:
            return _entries.get((self, key))

    def get[T](self, key: Hashable, load: Callable[[], T]) -> T:
        value: T | None = self.peek(key)
        if value is None:
            value = load()
            self.put(key, value)
        return value

    def put(self, key: Hashable, value: object) -> None:
        if _entries.getsizeof(value) <= CACHE_BYTES // 8:
            with _lock:
                _entries[self, key] = value

    def clear(self) -> None:
        forget(lambda owner, _: owner is self)


def forget(chosen: Callable[[object, Any], bool]) -> None:
    """Drop the entries chosen by their owner and key."""
    with _lock:
        for entry in [entry for entry in _entries if chosen(*entry)]:
            del _entries[entry]
