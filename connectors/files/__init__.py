"""Reads local files into Arrow: for ingest, for a search without ingest, and as a catalog."""

from opsql.connectors.files.connector import Connector

__all__ = ["Connector"]
