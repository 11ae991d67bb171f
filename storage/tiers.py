"""Sends segments to object storage, and keeps local copies of those that the rules call recent."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from opsql.errors import OperationalError
from opsql.storage.manifest import Manifest, Part, State
from opsql.storage.metadata import ABSENT
from opsql.storage.segments.layout import paths_of
from opsql.storage.site import Site, random_id
from opsql.storage.table import Table

_IDENTITY = "identity"
# Sealing shares the thread, and must not wait for a whole cache to fill.
_FETCHING_NS = 2 * 10**9


def identity(site: Site) -> bytes:
    """A backup does not carry it, so a restored store has another."""
    while (record := site.metadata.get(_IDENTITY)) is None:
        site.metadata.swap({_IDENTITY: ABSENT}, {_IDENTITY: random_id().encode()})
    return record.value


def owns(site: Site, table_id: str) -> bool:
    """A restored table has its original's id, and must not touch the original's objects."""
    return site.settings.bucket is not None and site.objects.owner(table_id) == identity(site)


def upload(site: Site, table_id: str, segment: Part) -> Part:
    if site.objects.owner(table_id) is None:
        site.objects.set_owner(table_id, identity(site))
    if not owns(site, table_id):
        raise OperationalError(
            f"another store keeps its segments in {site.objects.table_prefix(table_id)};"
            " give this one a prefix of its own in [store.objects]"
        )
    for path in paths_of(site.stem(table_id, segment)):
        site.objects.upload(path)
    return replace(segment, is_remote=True)


def offload(table: Table) -> None:
    """One machine seals without waiting for the bucket, and catches up here."""
    while (
        table.site.settings.bucket and _first_local(table.manifest()) and (snapshot := table.look())
    ):
        with snapshot:
            manifest = snapshot.view.manifest
            if (part := _first_local(manifest)) is None:
                return
            # What is uploaded must be sound, since the local files may then go.
            snapshot.view.segments[part.number].verify()
            uploaded = upload(table.site, manifest.id, part)
            while (now := table.manifest_of(manifest.id)) and now.parts.get(part.number) == part:
                if table.manifests.swap(now, [uploaded]):
                    break
            else:
                remove_if_unnamed(table, manifest.id, part)


def _first_local(manifest: Manifest | None) -> Part | None:
    segments = manifest.in_state(State.SEALED) if manifest else ()
    return next((segment for segment in segments if not segment.is_remote), None)


def remove_if_unnamed(table: Table, table_id: str, segment: Part) -> None:
    """A segment may have been deleted, and forgotten, while its files were still being made."""
    manifest = table.manifest_of(table_id)
    if manifest is None or segment.number not in manifest.parts:
        remove(table.site, table_id, segment)


def remove(site: Site, table_id: str, segment: Part) -> None:
    # The pattern also finds the draft of an index whose rebuild was cut short.
    for path in sorted(site.table_folder(table_id).glob(f"{segment.number}.*")):
        site.disk.remove(path)
    if segment.is_remote or owns(site, table_id):
        for path in paths_of(site.stem(table_id, segment)):
            site.objects.delete(path)


def balance(site: Site, tables: Callable[[], Iterable[Table]], *, fetches: bool) -> None:
    # Listed first, so that the manifests are new enough to name every file that is needed.
    files = list(site.tables_folder.glob("*/*"))
    manifests = list(filter(None, (table.manifest() for table in tables())))
    wanted = _recent(site, manifests)
    kept = set(wanted) | {
        site.stem(manifest.id, part)
        for manifest in manifests
        for part in manifest.parts.values()
        if not part.is_remote
    }
    remote = {site.stem(m.id, p) for m in manifests for p in m.parts.values() if p.is_remote}
    for path in files:
        stem = path.with_name(path.name.partition(".")[0])
        # In a cluster the folder holds only copies, some of what another machine has deleted.
        if stem not in kept and (site.is_shared or stem in remote):
            site.disk.remove(path)
    deadline_ns = site.clock.now_ns() + _FETCHING_NS
    for path in (path for stem in wanted for path in paths_of(stem) if fetches):
        if not path.exists() and site.clock.now_ns() < deadline_ns:
            site.require_space()
            with suppress(FileNotFoundError):
                site.objects.download(path)


def _recent(site: Site, manifests: list[Manifest]) -> list[Path]:
    """The newest remote segments that their tables' rules allow, as far as they fit."""
    settings, now_ns = site.settings, site.clock.now_ns()
    allowed = [
        (part.last_arrival_ns, part.stored_bytes, site.stem(manifest.id, part))
        for manifest in manifests
        for seconds in [settings.retention_of(manifest.name).local_seconds]
        for part in manifest.in_state(State.SEALED)
        if part.is_remote and (seconds is None or now_ns - part.last_arrival_ns <= seconds * 1e9)
    ]
    stems, room = [], settings.local_bytes
    for _, size, stem in sorted(allowed, reverse=True):
        if (room := room - size) < 0:
            break
        stems.append(stem)
    return stems
