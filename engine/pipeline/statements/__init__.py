"""Importing a module adds its statements to the language."""

from opsql.engine.pipeline.statements import (  # noqa: F401
    declarations,
    delimited,
    fields,
    flow,
    formats,
    json_fields,
    lookups,
    masking,
    patterns,
    splitting,
    thinning,
)
