"""SQL in Trino's dialect, with Trino's meaning, for DuckDB to run."""
