"""Importing a module adds its functions to the language."""

from opsql.engine.pipeline.functions import (  # noqa: F401
    arithmetic,
    ciphers,
    conditions,
    conversion,
    dates,
    encoding,
    logic,
    network,
    patterns,
    resources,
    structured,
    text,
)
