"""The bookies that the metadata names, and the states that an admin moves them through."""

import random
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import asdict, dataclass, replace
from enum import StrEnum

import orjson

from opsql.errors import OperationalError, ProgrammingError, unknown_name
from opsql.storage.cluster.leases import LOCK_PREFIX
from opsql.storage.disk import Clock
from opsql.storage.ledgers.bookie import Bookie
from opsql.storage.ledgers.bookies import Bookies, NotOnlineError
from opsql.storage.ledgers.placement import Placement
from opsql.storage.metadata import ABSENT, Metadata
from opsql.storage.settings import Quorums
from opsql.storage.site import random_id

ALIVE_PREFIX = "bookie/"
"""With a node's id, the lock that it holds while it runs."""

_NODE_PREFIX = "node/"
_COOKIE = "cookie"
_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,63}", re.ASCII)
_SPARE_LOOKUP_NS = 10**9


class NodeState(StrEnum):
    DRAFT = "draft"
    ONLINE = "online"
    READ_ONLY = "read-only"
    OFFLINE = "offline"


_STATES_BEFORE = {
    NodeState.ONLINE: (NodeState.DRAFT, NodeState.READ_ONLY, NodeState.OFFLINE),
    NodeState.READ_ONLY: (NodeState.ONLINE,),
    NodeState.OFFLINE: (NodeState.DRAFT, NodeState.READ_ONLY),
}


@dataclass(frozen=True)
class Member:
    name: str
    incarnation: str
    """Made with the data folder, so that an empty disk at an old address is a stranger."""
    address: str
    state: NodeState
    version: int = ABSENT

    @property
    def id(self) -> str:
        return f"{self.name}@{self.incarnation}"


def name_of(node: str) -> str:
    return node.partition("@")[0]


class Roster(Bookies):
    sweeps = True

    def __init__(
        self, metadata: Metadata, clock: Clock, quorums: Quorums, connect: Callable[[str], Bookie]
    ) -> None:
        self.quorums = quorums
        self.chance = random.Random()
        self._metadata = metadata
        self._clock = clock
        self._connect = connect
        self._spares: tuple[int, list[str]] = (0, [])

    def __getitem__(self, node: str) -> Bookie:
        return self._connect(node)

    def members(self) -> dict[str, Member]:
        """By name."""
        records = self._metadata.scan(_NODE_PREFIX).values()
        members = (_member(*record) for record in records)
        return {member.name: member for member in members}

    def member(self, name: str) -> Member | None:
        record = self._metadata.get(_NODE_PREFIX + name)
        return _member(*record) if record else None

    def living(self) -> set[str]:
        prefix = LOCK_PREFIX + ALIVE_PREFIX
        return {key.removeprefix(prefix) for key in self._metadata.scan(prefix)}

    def online(self) -> list[str]:
        return [m.id for m in self.members().values() if m.state is NodeState.ONLINE]

    def new_placement(self) -> Placement:
        """Nodes that are down fill up the ensemble if they must, and are repaired later."""
        size, write_quorum, ack_quorum = self.quorums
        nodes, living = self.online(), self.living()
        if len(nodes) < size:
            raise OperationalError(
                f"a ledger needs {size} online bookies, and the cluster has {len(nodes)};"
                " see `opsql cluster status`"
            )
        self.chance.shuffle(nodes)
        nodes.sort(key=lambda node: (node not in living, self.is_suspect(node)))
        return Placement(write_quorum, ack_quorum, [(0, nodes[:size])])

    def spare(self, excluded: Collection[str]) -> str | None:
        # A writer that is short of a node asks with every append.
        looked_ns, nodes = self._spares
        if abs(self._clock.now_ns() - looked_ns) > _SPARE_LOOKUP_NS:
            nodes = list(filter(self.living().__contains__, self.online()))
            self._spares = self._clock.now_ns(), nodes
        others = [node for node in nodes if node not in excluded]
        return self.chance.choice(others) if others else None

    def conditions(self, nodes: Iterable[str]) -> dict[str, int]:
        versions = {}
        for node in nodes:
            member = self.member(name_of(node))
            if not (member and member.id == node and member.state is NodeState.ONLINE):
                self._spares = 0, []
                raise NotOnlineError(f"bookie {name_of(node)} is not online")
            versions[_NODE_PREFIX + member.name] = member.version
        return versions

    def move(self, name: str, state: NodeState, only_if: Member | None = None) -> Member:
        """The caller makes sure that no ledger names a node that goes offline."""
        self._spares = 0, []
        while True:
            members = self.members()
            if name not in members:
                raise ProgrammingError(unknown_name("bookie", name, members))
            member = members[name]
            if member.state is state:
                return member
            if only_if and member != only_if:
                raise OperationalError(f"bookie {name} was changed meanwhile; try again")
            if member.state not in _STATES_BEFORE[state]:
                raise ProgrammingError(f"bookie {name} cannot go from {member.state} to {state}")
            usable = self.living().intersection(self.online()) - {member.id}
            others = [other for other in members.values() if other.id in usable]
            if member.state is NodeState.ONLINE and len(others) < self.quorums.ensemble:
                raise ProgrammingError(
                    f"writes need {self.quorums.ensemble} bookies that are online and up;"
                    f" bring another online before {name} leaves"
                )
            self._put(replace(member, state=state), [member, *others[: self.quorums.ensemble]])

    def enrol(self, name: str, address: str, catalog: Metadata) -> Member:
        """Match a data folder with its record, or record a new one as a draft."""
        if not _NAME.fullmatch(name):
            raise ProgrammingError("a bookie's name is up to 64 letters, digits, '.', '-' and '_'")
        if not catalog.version(_COOKIE):
            catalog.swap({}, {_COOKIE: orjson.dumps([name, random_id(), False])})
        owner, incarnation, is_enrolled = orjson.loads(catalog.scan(_COOKIE)[_COOKIE].value)
        if owner != name:
            raise ProgrammingError(f"this folder belongs to bookie {owner}")
        while True:
            member = self.member(name)
            if member and member.incarnation == incarnation:
                if member.address == address:
                    catalog.swap({}, {_COOKIE: orjson.dumps([name, incarnation, True])})
                    return member
                self._put(replace(member, address=address), [member])
            elif is_enrolled:
                raise ProgrammingError(
                    f"the cluster does not know this folder as bookie {name}: it is another"
                    " cluster's, it was replaced, or etcd has lost its data"
                )
            elif member and member.state in (NodeState.ONLINE, NodeState.READ_ONLY):
                raise ProgrammingError(
                    f"this folder does not hold the data of bookie {name}; if that is lost,"
                    f" start under a new name and then run `opsql cluster drain {name}`"
                )
            else:
                version = member.version if member else ABSENT
                draft = Member(name, incarnation, address, NodeState.DRAFT, version)
                self._put(draft, [draft])

    def _put(self, member: Member, unchanged: Iterable[Member]) -> None:
        fields = asdict(member)
        del fields["version"]
        expected = {_NODE_PREFIX + other.name: other.version for other in unchanged}
        self._metadata.swap(expected, {_NODE_PREFIX + member.name: orjson.dumps(fields)})


def _member(version: int, value: bytes) -> Member:
    fields = orjson.loads(value)
    return Member(**fields | {"state": NodeState(fields["state"])}, version=version)
