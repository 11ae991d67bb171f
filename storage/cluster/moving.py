"""Copies one machine's store into a cluster."""

from collections.abc import Iterator
from dataclasses import replace

from opsql.errors import OperationalError, ProgrammingError
from opsql.storage import tiers
from opsql.storage.backup import adopt_table
from opsql.storage.locks import FileLocks
from opsql.storage.manifest import State, group_prefix
from opsql.storage.store import Store


def copy_tables(source: Store, cluster: Store) -> Iterator[str]:
    """Yields each table once it is there. Run again after a failure, it goes on."""
    locks = source.site.locks
    if not (isinstance(locks, FileLocks) and locks.exclude_others()):
        raise OperationalError("another process is using this home; stop it first")
    names = source.tables()
    for name in names:
        ours, theirs = source.table(name).manifest(), cluster.table(name).manifest()
        if ours and theirs and ours.id != theirs.id:
            raise ProgrammingError(f"the cluster already has a table '{name}'; drop one of the two")
    for name in names:
        source.seal(name)
        tiers.offload(source.table(name))
        manifest = source.table(name).manifest()
        if manifest and not cluster.table(name).manifest():
            parts = manifest.finished
            if manifest.unclosed or not all(p.state is State.SEALED and p.is_remote for p in parts):
                raise OperationalError(f"table '{name}' could not be sealed and uploaded")
            groups = source.site.metadata.scan(group_prefix(manifest.id))
            cluster.site.objects.set_owner(manifest.id, tiers.identity(cluster.site))
            adopt_table(cluster.site, replace(manifest, recovered={}), parts, groups)
        yield name
