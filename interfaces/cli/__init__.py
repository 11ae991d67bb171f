"""The `opsql` command, one module for each subcommand."""
