"""ClickHouse, over HTTP or embedded."""

from opsql.connectors.clickhouse.connector import ClickHouseConnector as Connector

__all__ = ["Connector"]
