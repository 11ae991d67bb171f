"""Runs a plan: reads the sources, and finishes the answer with Arrow or DuckDB."""
