"""What can be tuned in a store."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

ERRORS_TABLE = "_errors"
QUERIES_TABLE = "_queries"
ADMIN_TABLES = (ERRORS_TABLE, QUERIES_TABLE)
"""They may hold what a script would have masked, or what another user asked."""


@dataclass(frozen=True)
class Retention:
    """Whole segments go, oldest first. Age counts from arrival, so a backfill is not lost."""

    max_age_seconds: float | None = None
    max_bytes: int | None = None
    local_seconds: float | None = None
    """With object storage, older segments are kept only there."""


class Quorums(NamedTuple):
    ensemble: int = 3
    write_quorum: int = 3
    ack_quorum: int = 2


@dataclass(frozen=True)
class Cluster:
    etcd: tuple[str, ...]
    secret: str = field(repr=False)
    """Shared by all nodes. A bookie answers no call without it."""
    name: str = "opsql"
    quorums: Quorums = field(default_factory=Quorums)
    lost_after_seconds: float = 60
    """A bookie that is down for longer has its ledgers copied to others."""
    etcd_user: str | None = None
    etcd_password: str | None = field(default=None, repr=False)
    ca_file: str | None = None
    client_cert_file: str | None = None
    client_key_file: str | None = None


@dataclass(frozen=True)
class Bucket:
    """S3, or a service like it. Without keys, the AWS SDK finds the machine's own."""

    path: str
    """The bucket's name, and perhaps a prefix."""
    endpoint: str | None = None
    region: str = "us-east-1"
    access_key: str | None = None
    secret_key: str | None = field(default=None, repr=False)
    ca_file: str | None = None


_DEFAULT_RETENTION = dict.fromkeys(ADMIN_TABLES, Retention(max_age_seconds=7 * 24 * 3600))
_FOREVER = Retention()


@dataclass(frozen=True)
class Settings:
    retention: Mapping[str, Retention] = field(default_factory=dict)
    """By table name. Other tables keep everything, apart from `ADMIN_TABLES`."""
    reserved_bytes: int = 256 * 2**20
    """Appends stop at this much free disk, which leaves room to seal and delete."""
    segment_rows: int = 2**20
    segment_bytes: int = 256 * 2**20
    """Decoded, which is what sealing holds in memory."""
    ledger_entries: int = 4096
    ledger_seconds: float = 600
    cache_bytes: int = 128 * 2**20
    """For decoded rows that are not yet sealed."""
    patience_seconds: float = 10
    """How long a process that may be paused is waited for, before going on without it."""
    background: bool = True
    """Without it, upkeep runs inside the append that makes it due."""
    cluster: Cluster | None = None
    bucket: Bucket | None = None
    local_bytes: int = 20 * 10**9
    """For copies of the segments that are in the bucket."""

    def retention_of(self, table: str) -> Retention:
        return self.retention.get(table, _DEFAULT_RETENTION.get(table, _FOREVER))
