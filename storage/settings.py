"""What can be tuned in a store."""

from collections.abc import Mapping
from dataclasses import dataclass, field

ERRORS_TABLE = "_errors"
QUERIES_TABLE = "_queries"
ADMIN_TABLES = (ERRORS_TABLE, QUERIES_TABLE)
"""They may hold what a script would have masked, or what another user asked."""


@dataclass(frozen=True)
class Retention:
    """Whole segments go, oldest first. Age counts from arrival, so a backfill is not lost."""

    max_age_seconds: float | None = None
    max_bytes: int | None = None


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

    def retention_of(self, table: str) -> Retention:
        return self.retention.get(table, _DEFAULT_RETENTION.get(table, _FOREVER))
