"""Builds an event from several sets of fields."""

from collections.abc import Mapping
from typing import Any


def add_fields(event: dict[str, Any], fields: Mapping[str, Any], origin: str) -> dict[str, Any]:
    """A field whose name is taken goes under `origin.`, so that neither value is lost."""
    if event.keys().isdisjoint(fields):
        event.update(fields)
        return event
    for name, value in fields.items():
        while name in event:
            name = f"{origin}.{name}"
        event[name] = value
    return event
