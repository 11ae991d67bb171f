"""One module for each command, or for a few that are nearly the same. All are loaded by name."""
