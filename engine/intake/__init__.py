"""Stores events that are pushed to opsql, rather than read by it."""

from opsql.engine.intake.intake import Intake

__all__ = ["Intake"]
