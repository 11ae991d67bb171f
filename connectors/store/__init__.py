"""opsql's own store, as a source."""

from opsql.connectors.store.connector import StoreConnector

__all__ = ["StoreConnector"]
