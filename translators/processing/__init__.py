"""From a processing script to a checked graph of statements. Nothing here runs a script."""
