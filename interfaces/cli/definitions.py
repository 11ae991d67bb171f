"""Copies views and tokens, which go wherever their store's tables go."""

from contextlib import closing
from pathlib import Path

from opsql.engine.catalog.views import SharedViews, Views
from opsql.interfaces.server.tokens import TOKENS_FILE, Tokens
from opsql.storage.site import Site

Place = Path | Site
"""A home or a backup, or else a cluster."""


def copy_definitions(source: Place, target: Place) -> None:
    ours, theirs = _views(source), _views(target)
    for name in ours.names():
        if (view := ours.get(name)) and theirs.get(name) != view:
            theirs.put(name, view, replace=False)
    if isinstance(source, Site) or (source / TOKENS_FILE).exists():
        with closing(_tokens(source)) as tokens, closing(_tokens(target)) as copies:
            tokens.copy_to(copies)


def _views(place: Place) -> Views | SharedViews:
    return SharedViews(lambda: place.metadata) if isinstance(place, Site) else Views(place)


def _tokens(place: Place) -> Tokens:
    if isinstance(place, Site):
        return Tokens.of_home(place.folder, place.settings.cluster)
    return Tokens.of_home(place)
