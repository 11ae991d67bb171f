"""Logical tables: one name over parts in several sources, each with its own fields and times."""
