"""Locks that several machines share. Most rest on a lease, so they only decide who tries.

A turn to write has no lease: it ends when its holder gives it up, or when the table's epoch leaves
it behind. Turns and pins are kept for a moment after use, which spares a busy process the trips.
"""

import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from opsql.errors import OperationalError
from opsql.storage.disk import Clock
from opsql.storage.metadata import ABSENT, Metadata
from opsql.storage.site import random_id

LOCK_PREFIX = "lock/"
LEASE_SECONDS = 5
TICK_SECONDS = 0.02

_RENEWAL_NS = 10**9
_KEPT_NS = 5 * 10**8


class ExpiredError(OperationalError):
    """The lease has run out."""


class Leases(Metadata, Protocol):
    def swap_leased(
        self, expected: Mapping[str, int], changes: Mapping[str, bytes | None], lease: int
    ) -> int:
        """The new version, or ABSENT after a conflict. The keys end with the lease, unless 0."""

    def grant(self, seconds: int) -> int: ...

    def keep_alive(self, lease: int) -> bool: ...

    def revoke(self, lease: int) -> None: ...


@dataclass
class _Hold:
    is_leased: bool
    users: int = 1
    version: int = ABSENT
    """Until the key is known to be ours."""
    kept_until_ns: int = 0
    door: str | None = None
    """The lock that another process takes to ask for this one."""
    is_wanted: bool = False


class LeasedLocks:
    """Something must call `tick` every few hundredths of a second."""

    def __init__(self, metadata: Leases, clock: Clock) -> None:
        self._metadata = metadata
        self._clock = clock
        self._id = random_id()
        self._mutex = threading.RLock()
        """Held across the calls that change a key, so that those stay in order."""
        self._holds: dict[str, _Hold] = {}
        self._lease = metadata.grant(LEASE_SECONDS)
        self._renewed_ns = clock.now_ns()

    def take(self, name: str, *, firmly: bool = False) -> bool:
        key = LOCK_PREFIX + name
        with self._mutex:
            if key in self._holds and self._holds[key].users:
                return False
            return self._acquire(key, _Hold(is_leased=not firmly))

    def release(self, name: str) -> None:
        with self._mutex:
            if hold := self._holds.get(LOCK_PREFIX + name):
                hold.users = hold.kept_until_ns = 0
                self._give_up(LOCK_PREFIX + name)

    def put_aside(self, name: str, door: str) -> None:
        with self._mutex:
            if not (hold := self._holds.get(LOCK_PREFIX + name)):
                return
            hold.users, hold.door = 0, door
            hold.kept_until_ns = self._clock.now_ns() + _KEPT_NS
            if hold.is_wanted:
                self.release(name)

    def resume(self, name: str) -> bool:
        with self._mutex:
            return self._use(LOCK_PREFIX + name)

    def abandon(self, name: str) -> None:
        with self._mutex:
            self._holds.pop(LOCK_PREFIX + name, None)
        self._metadata.swap({}, {LOCK_PREFIX + name: None})

    def is_taken(self, name: str) -> bool:
        hold = self._holds.get(LOCK_PREFIX + name)
        return bool(hold and hold.users) or bool(self._metadata.version(LOCK_PREFIX + name))

    def pin(self, table_id: str, generation: int) -> bool:
        key = self._pin_key(table_id, generation)
        with self._mutex:
            return self._use(key) or self._acquire(key, _Hold(is_leased=True))

    def unpin(self, table_id: str, generation: int) -> None:
        with self._mutex:
            if hold := self._holds.get(self._pin_key(table_id, generation)):
                hold.users -= 1
                hold.kept_until_ns = self._clock.now_ns() + _KEPT_NS

    def is_pinned(self, table_id: str, generations: range) -> bool:
        for key in self._metadata.scan(f"pin/{table_id}/"):
            hold = self._holds.get(key)
            if int(key.split("/")[2]) in generations and (hold is None or hold.users):
                return True
        return False

    def tick(self) -> None:
        """Renew the lease, and give up what is no longer used or is wanted elsewhere."""
        now_ns = self._clock.now_ns()
        with suppress(OperationalError):
            if abs(now_ns - self._renewed_ns) >= _RENEWAL_NS:
                lease = self._lease
                if not self._metadata.keep_alive(lease):
                    self._start_over(lease)
                self._renewed_ns = now_ns
            for key, hold in list(self._holds.items()):
                hold.is_wanted = hold.is_wanted or bool(hold.door and self.is_taken(hold.door))
                with self._mutex:
                    is_kept = 0 < hold.kept_until_ns - self._clock.now_ns() <= _KEPT_NS
                    if self._holds.get(key) is not hold:
                        continue
                    if not hold.users and (hold.is_wanted or not is_kept):
                        self._give_up(key)
                    elif hold.users and not hold.version:
                        hold.version = self._put(key, hold)

    def close(self) -> None:
        with self._mutex, suppress(OperationalError):
            for key, hold in list(self._holds.items()):
                if not (hold.is_leased or hold.users):
                    self._give_up(key)
            self._holds.clear()
            self._metadata.revoke(self._lease)

    def _pin_key(self, table_id: str, generation: int) -> str:
        return f"pin/{table_id}/{generation}/{self._id}"

    def _use(self, key: str) -> bool:
        hold = self._holds.get(key)
        if hold is None or not (hold.version or hold.users):
            return False
        hold.users += 1
        return True

    def _acquire(self, key: str, hold: _Hold) -> bool:
        self._holds[key] = hold
        try:
            try:
                hold.version = self._put(key, hold)
            except ExpiredError:
                self._start_over(self._lease)
                hold.version = self._put(key, hold)
        except BaseException:
            # The key may be ours all the same. The next tick finds out.
            hold.users = 0
            raise
        if not hold.version:
            del self._holds[key]
        return bool(hold.version)

    def _put(self, key: str, hold: _Hold) -> int:
        record, ours = self._metadata.get(key), self._id.encode()
        if record and record.value != ours:
            return ABSENT
        expected = {key: record.version if record else ABSENT}
        return self._metadata.swap_leased(expected, {key: ours}, self._lease * hold.is_leased)

    def _give_up(self, key: str) -> None:
        """By version, so that a request that comes late cannot end a later hold."""
        hold = self._holds[key]
        version, hold.version = hold.version, ABSENT
        with suppress(OperationalError):
            if not version and (record := self._metadata.get(key)):
                version = record.version if record.value == self._id.encode() else ABSENT
            if version:
                self._metadata.swap({key: version}, {key: None})
            del self._holds[key]

    def _start_over(self, expired: int) -> None:
        """The next tick takes again what is still free."""
        with self._mutex:
            if self._lease == expired:
                self._lease = self._metadata.grant(LEASE_SECONDS)
                for hold in self._holds.values():
                    hold.version *= not hold.is_leased
