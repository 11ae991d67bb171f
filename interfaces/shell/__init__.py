"""The shell, for both languages, embedded or on a server."""
