"""A backup is a store of its own, copied from snapshots while writers go on."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from opsql.errors import CorruptionError, ProgrammingError
from opsql.storage import inspection, outbox, recovery
from opsql.storage.disk import Disk
from opsql.storage.manifest import Manifest, ManifestStore, Part, State, forget_table, group_prefix
from opsql.storage.metadata import ABSENT, Record, in_steps
from opsql.storage.settings import ERRORS_TABLE, Retention, Settings
from opsql.storage.site import METADATA_FILE, TABLES_FOLDER, Site, disk_errors, random_id
from opsql.storage.snapshot import View
from opsql.storage.store import Store

_GROUP_ENTRIES = 64
_KEEP_ALL = Settings(retention={ERRORS_TABLE: Retention()})


def back_up(store: Store, target: Path) -> list[str]:
    """Each table is copied as of one moment, with its offsets, groups and the pipelines' state."""
    site, tables = store.site, []
    with (
        disk_errors("back up"),
        _verified_folder(target) as draft,
        Store(draft) as copy,
        ExitStack() as snapshots,
    ):
        with ExitStack() as pause:
            # Otherwise a restored pipeline could repeat rows that its tables hold, or skip some.
            outboxes = sorted(site.folder.glob(f"{outbox.OUTBOXES_FOLDER}/*"))
            for folder in outboxes:
                pause.enter_context(outbox.standing_still(site, folder.name))
            for name in store.tables():
                # Groups first: one that ran ahead of the copied rows would skip rows.
                manifest = store.table(name).manifest()
                groups = site.metadata.scan(group_prefix(manifest.id)) if manifest else {}
                if snapshot := store.snapshot(name):
                    tables.append((snapshots.enter_context(snapshot).view, groups))
            for path in chain.from_iterable(map(outbox.files_of, outboxes)):
                # A parcel that was just delivered is removed without the lock.
                with suppress(FileNotFoundError):
                    _copy_file(path, draft / path.relative_to(site.folder))
        for view, groups in tables:
            _copy_table(view, groups, copy.site)
        return copy.tables()


def restore(backup: Path, target: Path) -> None:
    """Into a new or empty folder. The backup is only read."""
    if not (backup / METADATA_FILE).is_file():
        raise ProgrammingError(f"{backup} is not a backup: it has no {METADATA_FILE}")
    with disk_errors("restore"), _verified_folder(target) as draft:
        for folder in backup.glob(f"{TABLES_FOLDER}/*"):
            Disk().make_folder(draft / folder.relative_to(backup))
        for path in (backup / METADATA_FILE, *backup.glob("*/*/*")):
            _copy_file(path, draft / path.relative_to(backup))


@contextmanager
def _verified_folder(target: Path) -> Iterator[Path]:
    """The folder gets its name only when it is whole, durable and checked."""
    target, disk = target.resolve(), Disk()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise ProgrammingError(f"{target} is not empty; name a new folder, or move this one away")
    draft = target.with_name(f"{target.name}.partial-{random_id()}")
    disk.make_folder(draft)
    try:
        yield draft
        with Store(draft, _KEEP_ALL) as copy:
            for name in copy.tables():
                for damage in inspection.verify(copy, name):
                    where = str(damage).replace(f"{draft}/", "")
                    raise CorruptionError(f"the copy of table '{name}' is not sound: {where}")
        draft.rename(target)
        disk.sync(target.parent)
    except BaseException:
        shutil.rmtree(draft, ignore_errors=True)
        raise


def _copy_table(view: View, groups: dict[str, Record], target: Site) -> None:
    manifest, parts = view.manifest, []
    target.disk.make_folder(target.table_folder(manifest.id))
    for part in manifest.finished + manifest.unclosed:
        if part.state is State.SEALED:
            files = view.segments[part.number].files
            for path in (files.parquet, files.index):
                copied = target.table_folder(manifest.id) / path.name
                copied.write_bytes(files.read(path))
                target.disk.sync(copied)
            part = replace(part, is_remote=False)
        else:
            part = recovery.closed_part(manifest, part, view.heads(part))
            if part.state is State.DELETED:
                continue
            part = replace(part, placement=target.bookies.new_placement())
            original, copy = view.readers[part.number].quorum, target.quorum(manifest.id, part)
            copy.create()
            for first in range(0, part.last_entry + 1, _GROUP_ENTRIES):
                numbers = range(first, part.last_entry + 1)[:_GROUP_ENTRIES]
                copy.add(original.read(numbers))
            copy.release()
        parts.append(part)
    target.disk.sync(target.table_folder(manifest.id))
    adopt_table(target, replace(manifest, checkpoint=view.state), parts, groups)


def adopt_table(
    site: Site, manifest: Manifest, parts: list[Part], groups: dict[str, Record]
) -> None:
    """Record another store's table, whose files are already in place."""
    forget_table(site.metadata, manifest.id)
    ours = group_prefix(manifest.id)
    in_steps(site.metadata, {k: r.value for k, r in groups.items() if k.startswith(ours)})
    empty = replace(manifest, version=ABSENT, parts={})
    if not ManifestStore(site.metadata, site.bookies, manifest.name).swap(empty, parts):
        raise ProgrammingError(f"table '{manifest.name}' already exists")


def _copy_file(source: Path, target: Path) -> None:
    if not target.parent.is_dir():
        Disk().make_folder(target.parent)
    shutil.copyfile(source, target)
    Disk().sync(target)
    Disk().sync(target.parent)
