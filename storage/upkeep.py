"""Sealing, merging, expiring and deleting, and removing the files that they leave behind."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from operator import attrgetter

import pyarrow as pa
import pyarrow.compute as pc

from opsql.errors import OperationalError
from opsql.storage import planning, recovery, tiers
from opsql.storage.entries import TableState
from opsql.storage.locks import ALL_GENERATIONS
from opsql.storage.manifest import (
    DROPPED_PREFIX,
    GONE_PREFIX,
    Manifest,
    Part,
    State,
    forget_table,
    parts_left,
)
from opsql.storage.metadata import MOST_CHANGES
from opsql.storage.planning import Effort
from opsql.storage.rewrite import OvertakenError, Rewrite
from opsql.storage.site import Site
from opsql.storage.table import Table
from opsql.storage.unsealed import merge_small, split_positions

Choose = Callable[[pa.RecordBatch], pa.BooleanArray]

# A seal takes seconds, so its holder is waited for longer than a writer is.
_SEALING_PATIENCE = 12
# Most queries end in a moment, and then the replaced files need not outlast the call.
_QUERY_SECONDS = 1


def tend(table: Table, effort: Effort) -> None:
    """Rewrite what is due. Only an effort that was asked for waits for other processes."""
    asked = effort is not Effort.DUE
    recovery.recover_all(table, lambda part: asked or table.site.is_orphan(part))
    expire(table)
    if manifest := table.manifest():
        for partition in range(manifest.partitions):
            with _claim(table.site, manifest, partition, wait=asked) as claimed:
                while (claimed or asked) and _rewrite_next(table, manifest, partition, effort):
                    expire(table)
    collect(table, wait_seconds=_QUERY_SECONDS * asked)
    tiers.offload(table)


def has_expired(table: Table, manifest: Manifest) -> bool:
    """Cheap enough to ask before every query."""
    site = table.site
    retention, now_ns = site.settings.retention_of(table.name), site.clock.now_ns()
    return retention.max_age_seconds is not None and any(
        planning.is_too_old(part.last_arrival_ns or part.first_arrival_ns, retention, now_ns)
        for part in manifest.finished + manifest.unclosed
    )


def expire(table: Table) -> None:
    site = table.site
    retention, now_ns = site.settings.retention_of(table.name), site.clock.now_ns()
    recovery.recover_all(
        table, lambda part: planning.is_too_old(part.first_arrival_ns, retention, now_ns)
    )
    bury(table, lambda manifest: planning.expired(manifest.finished, retention, now_ns))
    collect(table)


def bury(table: Table, choose: Callable[[Manifest], list[Part]]) -> None:
    while (manifest := table.manifest()) and (parts := choose(manifest)):
        table.manifests.swap(manifest, manifest.tombstones(parts[:MOST_CHANGES]))


def collect(table: Table, *, wait_seconds: float = 0, force: bool = False) -> None:
    """Remove the files of deleted parts that no query holds, or with `force`, of them all."""
    site = table.site
    bury(table, lambda manifest: list(filter(site.is_orphan, manifest.in_state(State.DRAFT))))
    manifest = table.manifest()
    if manifest is None:
        return
    table_id, dead = manifest.id, manifest.in_state(State.DELETED)

    def is_free(part: Part) -> bool:
        return not site.locks.is_pinned(table_id, range(part.number, part.deleted_in))

    site.wait_for(lambda: all(map(is_free, dead)), wait_seconds)
    free, dead = [part for part in dead if force or is_free(part)], []
    # While the bucket is out of reach, tombstones wait and other work goes on.
    with suppress(*() if force else (OperationalError,)):
        for part in free:
            _remove_files(site, table_id, part)
            dead.append(part)
    if dead:
        with suppress(FileNotFoundError):
            site.disk.sync(site.table_folder(table_id))
    while dead and (manifest := table.manifest_of(table_id)):
        if table.manifests.swap(manifest, forget=dead[:MOST_CHANGES]):
            del dead[:MOST_CHANGES]


def delete(table: Table, choose: Choose, within: range | None) -> int:
    """Rewrite the parts that hold chosen rows, all in one step, and remove the old files."""
    site = table.site
    while manifest := table.manifest():
        with ExitStack() as claims, suppress(OvertakenError):
            # A merge that ran meanwhile would copy the rows that are about to go.
            for partition in range(manifest.partitions):
                claims.enter_context(_claim(site, manifest, partition, wait=True))
            recovery.recover_all(table)
            deleted = _rewrite_without(table, choose, within)
            collect(table, wait_seconds=site.settings.patience_seconds, force=True)
            return deleted
    return 0


def drop(table: Table) -> bool:
    site = table.site
    while manifest := table.manifest():
        if table.manifests.drop(manifest):
            table.manifest()
            collect_dropped(site, wait_seconds=site.settings.patience_seconds, force=True)
            return True
    return False


def collect_dropped(site: Site, *, wait_seconds: float = 0, force: bool = False) -> None:
    for key in site.metadata.scan(DROPPED_PREFIX):
        table_id = key.removeprefix(DROPPED_PREFIX)
        if site.wait_for(partial(_is_unread, site, table_id), wait_seconds) or force:
            folder = site.table_folder(table_id)
            for part in parts_left(site.metadata, table_id):
                _remove_files(site, table_id, part)
            if tiers.owns(site, table_id):
                site.objects.delete_all(site.objects.table_prefix(table_id))
            forget_table(site.metadata, table_id)
            # A seal that is still running may add a file. The tombstone then stays for next time.
            with suppress(FileNotFoundError):
                for path in folder.iterdir():
                    site.disk.remove(path)
            with suppress(OSError):
                folder.rmdir()
            if not folder.exists():
                with suppress(FileNotFoundError):
                    site.disk.sync(folder.parent)
                lasting = {GONE_PREFIX + table_id: b""} if site.is_shared else {}
                site.metadata.swap({}, {key: None, **lasting})


def _is_unread(site: Site, table_id: str) -> bool:
    return not site.locks.is_pinned(table_id, ALL_GENERATIONS)


@contextmanager
def _claim(site: Site, manifest: Manifest, partition: int, *, wait: bool) -> Iterator[bool]:
    """Only saves work: of two processes that rewrite the same parts, one fails to publish."""
    seconds = site.settings.patience_seconds * _SEALING_PATIENCE * wait
    with site.holding(f"upkeep/{manifest.id}/{partition}", seconds) as claimed:
        yield claimed


def _rewrite_next(table: Table, start: Manifest, partition: int, effort: Effort) -> bool:
    settings, snapshot = table.site.settings, table.look()
    if snapshot is None:
        return False
    with snapshot, suppress(OvertakenError):
        view = snapshot.view
        chain = [part for part in view.manifest.finished if part.partition == partition]
        retention = settings.retention_of(table.name)
        # Ledgers begun after the call are not its job, or busy writers could keep it going.
        earlier = [p for p in chain if p.state is State.SEALED or p.number <= start.generation]
        sources = planning.next_rewrite(earlier, effort, settings, retention)
        if not sources or view.manifest.id != start.id:
            return False
        with rewriting(table, view.manifest.id) as rewrite:
            batches = (batch for part in sources for batch in view.batches(part))
            rewrite.replace(sources, merge_small(map(split_positions, batches)))
    return True


def _rewrite_without(table: Table, choose: Choose, within: range | None) -> int:
    snapshot, deleted = table.look(), 0
    if snapshot is None:
        return 0
    view = snapshot.view
    with snapshot, rewriting(table, view.manifest.id) as rewrite:
        for part in view.manifest.finished:
            if within is not None and not (
                part.first_position < within.stop and within.start <= part.last_position
            ):
                continue
            masks = [choose(batch).fill_null(False) for batch in view.batches(part)]
            if chosen := sum(mask.true_count for mask in masks):
                pairs = zip(view.batches(part), masks, strict=True)
                rewrite.replace([part], (batch.filter(pc.invert(mask)) for batch, mask in pairs))
                deleted += chosen
    return deleted


@contextmanager
def rewriting(
    table: Table,
    table_id: str,
    checkpoint_of: Callable[[Manifest], TableState] = attrgetter("checkpoint"),
) -> Iterator[Rewrite]:
    try:
        with Rewrite(table, table_id) as rewrite:
            yield rewrite
            rewrite.publish(checkpoint_of)
    except BaseException as error:
        with suppress(OSError, OperationalError):
            collect(table)
        if isinstance(error, OSError | OperationalError) and not table.manifest_of(table_id):
            raise OvertakenError(f"table '{table.name}' was dropped") from error
        raise


def _remove_files(site: Site, table_id: str, part: Part) -> None:
    if part.placement:
        site.quorum(table_id, part).delete()
    else:
        tiers.remove(site, table_id, part)
