"""A running bookie: the calls that its state allows, and its share of the cluster's upkeep."""

import logging
import re
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from opsql.errors import OperationalError
from opsql.storage.cluster import repair, wire
from opsql.storage.cluster.node import Node
from opsql.storage.cluster.roster import ALIVE_PREFIX, Member, NodeState
from opsql.storage.ledgers.bookie import FAILURES, Entry
from opsql.storage.store import Store

_LEDGER = re.compile(r"[0-9a-f]{16}/\d{1,19}", re.ASCII)
_WRITES = ("create", "add")
_AUDIT_NS = 5 * 10**9
_SCRUB_NS = 3600 * 10**9

_log = logging.getLogger(__name__)


class BookieService:
    def __init__(self, store: Store, node: Node, member: Member) -> None:
        assert store.site.settings.cluster is not None
        self.member = member
        self._store = store
        self._node = node
        self._cluster = store.site.settings.cluster
        self._roster = repair.roster_of(store)
        self._audited_ns = store.site.clock.now_ns()
        self._down_since_ns: dict[str, int] = {}
        self._scrubbed_ns: dict[str, int] = {}
        self._reported: set[str] = set()
        self._is_announced = False

    def answer(self, action: str, request: Any) -> bytes:
        try:
            fields, entries = wire.decode(request)
            secret, node, ledger = (str(fields[key]) for key in ("secret", "node", "ledger"))
            numbers = [int(number) for number in fields["numbers"]]
        except wire.MALFORMED:
            return wire.encode({"error": "failed", "result": "this is not a call to a bookie"})
        try:
            self._admit(secret, node, action, ledger)
            result = self._perform(action, ledger, numbers, entries)
        except FAILURES as error:
            kind = next((k for k, of in wire.ERRORS.items() if isinstance(error, of)), "failed")
            return wire.encode({"error": kind, "result": str(error)})
        if action in ("read", "heads"):
            return wire.encode({"result": None}, result)
        return wire.encode({"result": result})

    def stay_known(self) -> None:
        """Every second. While etcd is away, the node goes on as it was."""
        with suppress(OperationalError):
            locks = self._store.site.locks
            self._is_announced = self._is_announced or locks.take(ALIVE_PREFIX + self.member.id)
            self._follow_state()

    def tend(self) -> None:
        """Every second, on a thread that may be kept for long."""
        site = self._store.site
        now_ns = site.clock.now_ns()
        if abs(now_ns - self._audited_ns) < _AUDIT_NS:
            return
        self._audited_ns, failures = now_ns, []
        try:
            for ledger in repair.deleted_among(self._store, self._node.ledgers()):
                self._node.delete(ledger)
            living = self._roster.living()
            self._down_since_ns = {
                member.id: self._down_since_ns.get(member.id, now_ns)
                for member in self._roster.members().values()
                if member.id not in living
            }
            # One auditor is enough, and two would only repeat each other's work.
            if min(living, default=None) == self.member.id:
                failures = self._audit(now_ns)
        except FAILURES as error:
            failures = [OperationalError(f"upkeep failed and will be tried again: {error}")]
        for failure in set(map(str, failures)) - self._reported:
            _log.warning("%s", failure)
        self._reported = set(map(str, failures))

    def _audit(self, now_ns: int) -> list[OperationalError]:
        grace_ns = self._cluster.lost_after_seconds * 1e9
        lost = {node for node, since in self._down_since_ns.items() if now_ns - since >= grace_ns}
        recent = {k: ns for k, ns in self._scrubbed_ns.items() if abs(now_ns - ns) < _SCRUB_NS}

        def is_due(ledger: repair.Ledger) -> bool:
            # A node that is down is checked once it is back.
            is_whole = not self._down_since_ns.keys() & ledger.placement.nodes
            key = f"{ledger.name} {ledger.part.state} {is_whole}"
            is_new, recent[key] = key not in recent, recent.get(key, now_ns)
            return is_new

        failures = repair.repair(self._store, lost, is_due)
        if not failures:
            self._scrubbed_ns = recent
        return failures

    def _follow_state(self) -> None:
        member = self._roster.member(self.member.name)
        if member and member.id == self.member.id:
            self.member = member

    def _admit(self, secret: str, node: str, action: str, ledger: str) -> None:
        if not secrets.compare_digest(secret.encode(), self._cluster.secret.encode()):
            raise OperationalError("the cluster's secret is wrong")
        if node != self.member.id:
            raise OperationalError("another bookie has its address")
        if not _LEDGER.fullmatch(ledger):
            raise OperationalError("this is not the name of a ledger")
        allowed = [NodeState.ONLINE] + [NodeState.READ_ONLY] * (action not in _WRITES)
        if self.member.state not in allowed:
            # It may have been brought online this very moment.
            self._follow_state()
        if self.member.state not in allowed:
            raise OperationalError(f"it is {self.member.state}")

    def _perform(
        self, action: str, ledger: str, numbers: Sequence[int], entries: Sequence[Entry]
    ) -> Any:
        node = self._node
        actions: dict[str, Callable[[], Any]] = {
            "create": lambda: node.create(ledger),
            "add": lambda: node.add(ledger, entries),
            "mend": lambda: node.add(ledger, entries, recovery=True),
            "confirm": lambda: node.confirm(ledger, max(numbers, default=-1)),
            "progress": lambda: list(node.progress(ledger)),
            "fence": lambda: node.fence(ledger),
            "read": lambda: node.read(ledger, numbers),
            "heads": lambda: node.read(ledger, numbers, body=False),
            "check": lambda: node.check(ledger, numbers),
            "delete": lambda: node.delete(ledger),
        }
        if action not in actions:
            raise OperationalError("it knows no such call")
        return actions[action]()
