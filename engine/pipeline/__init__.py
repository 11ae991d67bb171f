"""Runs processing scripts over Arrow batches."""

from opsql.engine.pipeline.pipeline import ERRORS, Pipeline, Routed

__all__ = ["ERRORS", "Pipeline", "Routed"]
