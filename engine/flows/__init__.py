"""The pipelines of opsql.toml: each takes one source through a script to its sinks."""

from opsql.engine.flows.flow import Flow, running

__all__ = ["Flow", "running"]
