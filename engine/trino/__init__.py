"""Trino as the executor: it runs the whole plan, and reads the store as Iceberg tables."""
