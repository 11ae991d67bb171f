"""Allocators keep what each thread has freed, so a server's size would follow its past peaks."""

import ctypes

import pyarrow as pa

# Only glibc has it.
_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)


def return_freed_memory() -> None:
    pa.default_memory_pool().release_unused()
    if _trim:
        _trim(0)
