"""The client protocol of Trino, so that its CLI, JDBC driver and other clients connect."""
