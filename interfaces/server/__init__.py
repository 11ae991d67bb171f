"""`opsql serve`: the HTTP API, the Trino protocol, the ingest protocols and the page."""
