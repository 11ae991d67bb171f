"""Elasticsearch and OpenSearch."""

from opsql.connectors.elasticsearch.connector import ElasticsearchConnector as Connector

__all__ = ["Connector"]
