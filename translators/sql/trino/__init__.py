"""A bound plan, written back as SQL that Trino runs to the same answer, or refused by name."""

from opsql.translators.sql.trino.plans import to_trino
from opsql.translators.sql.trino.values import restored

__all__ = ["restored", "to_trino"]
