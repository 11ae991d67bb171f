"""Finds a regex's groups with one table look-up a byte.

polars finds groups quickly only if no two ways through the pattern are ever open at once, which
is seldom true of grok. This follows all ways together, as a lazily built deterministic automaton,
and then walks back along the winning one. It takes ASCII text, and matches at its start.
"""
