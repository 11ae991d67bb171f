"""Local files as tables, and the readers that `opsql ingest` shares with them."""
