"""A Trino cluster as a source, with all of its catalogs."""

from opsql.connectors.trino.connector import TrinoConnector as Connector

__all__ = ["Connector"]
