"""Loads files into the store, each event exactly once."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opsql.engine.ingest.loader import Summary, ingest

__all__ = ["Summary", "ingest"]


def __getattr__(name: str) -> Any:
    """A search on files uses this package too, and must not wait for the store to be imported."""
    if name not in __all__:
        raise AttributeError(name)
    from opsql.engine.ingest import loader

    return getattr(loader, name)
