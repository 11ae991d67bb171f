"""A cluster on which the real code runs, with a fake clock, network and etcd, and simulated disks.

Every call to etcd or to a bookie is a step, before and after which a rule may fail it, hold it
back for later, or let other processes run while the caller is paused.
"""

import random
import shutil
import warnings
from collections import defaultdict
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from pyarrow import fs

from opsql.errors import OperationalError
from opsql.storage.cluster import repair, wire
from opsql.storage.cluster.leases import ExpiredError, LeasedLocks
from opsql.storage.cluster.node import Node
from opsql.storage.cluster.roster import NodeState, Roster, name_of
from opsql.storage.cluster.service import BookieService
from opsql.storage.disk import Clock, Disk
from opsql.storage.entries import Head, Producer
from opsql.storage.ledgers.journal import BLOCK_BYTES
from opsql.storage.manifest import Part, State
from opsql.storage.metadata import ABSENT, Record
from opsql.storage.objects import Objects
from opsql.storage.settings import Bucket, Cluster, Quorums, Settings
from opsql.storage.site import Site
from opsql.storage.store import Store
from tests.support.ledgers import events, flip_byte, numbers
from tests.support.simulation import Killed, Machine, Process, SimulatedDisk, SimulatedMetadata

BATCH = 2
SECRET = "known to all nodes"
LOST, LATE = "lost", "late"
"""What a rule's action may return. A late message is delivered by `World.deliver`."""


@cache
def batch_of(sequence):
    return events(range(sequence * BATCH, (sequence + 1) * BATCH))


@contextmanager
def failing_quietly():
    with suppress(Killed, OperationalError), warnings.catch_warnings(action="ignore"):
        yield


@dataclass
class Rule:
    kind: str | None
    action: object
    client: object
    node: str | None
    skip: int
    times: float


class World(Clock):
    def __init__(self, folder, quorums=(3, 3, 2), hosts=None, seed=0, **settings):
        self.folder, self.random, self.quorums = folder, random.Random(seed), Quorums(*quorums)
        self.time_ns = 1_700_000_000 * 10**9
        self.settings = Settings(
            background=False,
            patience_seconds=0.002,
            cluster=Cluster(("etcd",), SECRET, quorums=self.quorums),
            bucket=Bucket(str(folder / "bucket")),
            **settings,
        )
        self.records, self.revision, self.leases, self.leased = {}, 0, {}, {}
        self.clients, self.running, self.rules, self.late = [], [], [], []
        self.hosts, self.unreachable = {}, set()
        self.votes, self.fences, self.entry_of = defaultdict(set), set(), {}
        self.acknowledged = 0
        folder.mkdir(exist_ok=True)
        for name in hosts or "abcdefg"[: quorums[0]]:
            self.add_host(name)

    def now_ns(self):
        return self.time_ns

    def sleep(self, seconds):
        """Each process that is not paused gets on with its lease."""
        self.time_ns += int(seconds * 1e9)
        paused = [client for client in self.running if client is not self.running[-1]]
        for client in list(self.clients):
            if client not in paused:
                with self.undisturbed():
                    client.locks.tick()
        for lease, deadline in list(self.leases.items()):
            if deadline < self.time_ns:
                self.expire(lease)

    def expire(self, lease):
        self.leases.pop(lease, None)
        for key in [key for key, held in self.leased.items() if held == lease]:
            del self.records[key], self.leased[key]

    @contextmanager
    def undisturbed(self):
        rules, self.rules = self.rules, []
        try:
            yield
        finally:
            self.rules += rules

    def add_host(self, name, address=None, state=NodeState.ONLINE):
        host = self.hosts[address or name] = Host(self, name, address or name)
        host.start()
        if state is NodeState.ONLINE:
            host.client.roster.move(name, state)
        return host

    def client(self, **settings):
        return Client(self, replace(self.settings, **settings))

    def on(self, kind, action=LOST, *, client=None, node=None, skip=0, times=1):
        """`kind` is a bookie's call, "get" or "swap", or one of those with " done"."""
        self.rules.append(Rule(kind, action, client, node, skip, times))

    def step(self, client, kind, node=None):
        if not client.alive:
            raise Killed
        client.steps += 1
        for rule in self.rules:
            if rule.kind in (None, kind) and rule.client in (None, client):
                rule.skip -= rule.node in (None, node)
                if rule.node in (None, node) and rule.skip < 0 < rule.times:
                    rule.times -= 1
                    with self.undisturbed():
                        outcome = rule.action() if callable(rule.action) else rule.action
                    if not client.alive:
                        raise Killed
                    return outcome
        return None

    def call(self, client, kind, node, perform):
        outcome = self.step(client, kind, node)
        if outcome == LATE:
            self.late.append(perform)
        if outcome not in (LOST, LATE):
            answer = perform()
            if self.step(client, f"{kind} done", node) not in (LOST, LATE):
                return answer
        raise OperationalError(f"no answer from {node or 'etcd'}")

    def deliver(self):
        late, self.late = self.late, []
        for perform in self.random.sample(late, len(late)):
            with self.undisturbed(), suppress(OperationalError):
                perform()

    def parts(self, *states):
        keys = (key for key in self.records if key.startswith("data/") and key[-1].isdigit())
        parts = (Part.decode(self.records[key].value) for key in keys)
        return [part for part in parts if part.placement and part.state in states]

    def ensemble(self):
        (ledger,) = self.parts(State.OPEN)
        return [name_of(node) for node in ledger.placement.ensemble]

    def check_change(self, key, value):
        """Invariants 2 and 4, as the metadata changes."""
        if not (key.startswith("data/") and key[-1].isdigit() and value):
            return
        new, old = Part.decode(value), key in self.records and Part.decode(self.records[key].value)
        if old and old.state is State.CLOSED:
            assert new.state is State.DELETED or new.last_entry == old.last_entry
        if new.placement:
            starts = [first for first, _ in new.placement.fragments]
            assert starts == sorted(set(starts))
        if new.state is State.CLOSED:
            for entry in range(new.last_entry + 1):
                self.check_votes(key.removeprefix("data/"), new, entry)

    def check_votes(self, ledger, part, entry):
        holders = self.votes[ledger, entry].intersection(part.placement.write_set(entry))
        assert len(holders) >= self.quorums.ack_quorum, f"entry {entry} is on too few nodes"

    def check_acknowledgement(self, sequence):
        for ledger, entry in self.entry_of[sequence][-1:]:
            record = self.records.get(f"data/{ledger}")
            if record and (part := Part.decode(record.value)).state is State.OPEN:
                self.check_votes(ledger, part, entry)

    def heal(self):
        self.rules, self.unreachable = [], set()
        self.deliver()
        for host in self.hosts.values():
            if not host.is_up:
                host.start()
            host.process.on_step = lambda kind: None
        self.sleep(6)
        self.sleep(0.1)

    def cut_power(self, keep=None):
        for host in self.hosts.values():
            host.cut_power(keep)
            host.start()

    def check(self, at_most=None):
        """A new process finds each acknowledged row once, in order, with offsets to match."""
        client = self.client()
        found = client.numbers()
        assert found == list(range(len(found)))
        assert self.acknowledged <= len(found) // BATCH <= (at_most or self.acknowledged)
        assert int(client.store.offsets("logs").get("source", 0)) == len(found) // BATCH
        client.kill()

    def check_copies(self, lost=()):
        client = self.client()
        with client.turn():
            assert repair.repair(client.store, lost) == []
            for ledger in repair.ledgers(client.store):
                assert repair.missing_copies(ledger, lost, scrubs=True) == {}
        client.kill()


class Client:
    """A process with the cluster's store open."""

    def __init__(self, world, settings):
        self.world, self.alive, self.steps, self.links = world, True, 0, {}
        metadata = SimulatedEtcd(self)
        with world.undisturbed():
            self.locks = LeasedLocks(metadata, world)
            self.roster = Roster(metadata, world, world.quorums, self.link)
            self.roster.chance = world.random
            folder = world.folder / f"home{world.revision}"
            site = Site(folder, settings, _Roomy(), world, metadata, self.locks, self.roster, True)
        site.objects = _FolderObjects(settings.bucket, fs.LocalFileSystem())
        self.store = Store(site)
        world.clients.append(self)

    def link(self, node):
        return self.links.setdefault(node, Link(self, node))

    @contextmanager
    def turn(self):
        self.world.running.append(self)
        try:
            yield self.store
        finally:
            self.world.running.pop()

    def send(self, sequence=None, epoch=0, **options):
        world = self.world
        sequence = world.acknowledged if sequence is None else sequence
        with self.turn() as store:
            positions = store.append(
                "logs",
                batch_of(sequence),
                offsets={"source": b"%d" % (sequence + 1)},
                producer=Producer("p", epoch, sequence),
                **options,
            )
        assert positions in (range(sequence * BATCH, (sequence + 1) * BATCH), None)
        if sequence == world.acknowledged:
            world.check_acknowledgement(sequence)
            world.acknowledged += 1
        return self

    def numbers(self):
        with self.turn() as store:
            return numbers(store)

    def run(self, work, *arguments):
        with self.turn() as store:
            return work(store, *arguments)

    def kill(self):
        """Its lease lives on for a while."""
        if self.alive:
            self.alive = False
            self.world.clients.remove(self)


class Host:
    def __init__(self, world, name, address):
        self.world, self.name, self.address = world, name, address
        self.machine = Machine(world.folder / f"host-{name}", world.random.random())
        self.process = self.client = self.service = None

    @property
    def is_up(self):
        return bool(self.process and self.process.alive)

    def start(self):
        self.kill()
        process = Process(self.machine)
        self.machine.processes.append(process)
        self.client, catalog = self.world.client(), SimulatedMetadata(process)
        node = Node(self.machine.folder / "node", SimulatedDisk(process), catalog, 2**20)
        with self.world.undisturbed():
            member = self.client.roster.enrol(self.name, self.address, catalog)
            self.service = BookieService(self.client.store, node, member)
            self.service.stay_known()
        self.process = process

    def kill(self):
        self.machine.kill_all()
        if self.client and self.client.alive:
            self.client.kill()
            self.world.expire(self.client.locks._lease)

    def cut_power(self, keep=None):
        self.kill()
        self.machine.cut_power(keep)

    def wipe(self):
        self.kill()
        shutil.rmtree(self.machine.folder)
        self.machine = Machine(self.machine.folder)

    def files(self):
        return self.machine.files(folder="node")

    def rot(self, path, offset=None):
        """Below the mark, where it can be told from a torn tail."""
        self.machine.write_back(path)
        synced = int.from_bytes(path.read_bytes()[512:520], "little")
        if BLOCK_BYTES < synced <= path.stat().st_size:
            flip_byte(path, offset or self.world.random.randrange(BLOCK_BYTES, synced))
            self.machine.durable[path] = bytearray(path.read_bytes())

    def answer(self, action, request):
        if not self.is_up:
            raise OperationalError(f"{self.name} is down")
        try:
            with self.world.undisturbed():
                reply = self.service.answer(action, request)
        except Killed:
            self.kill()
            raise OperationalError(f"{self.name} has died") from None
        if "error" not in wire.decode(reply)[0]:
            self.note(action, *wire.decode(request))
        return reply

    def note(self, action, fields, entries):
        """Invariant 5, and the votes for invariant 4."""
        world, node, ledger = self.world, self.service.member.id, fields["ledger"]
        assert action != "add" or (node, ledger) not in world.fences, "a fence was passed"
        if action == "fence":
            world.fences.add((node, ledger))
        for entry in entries:
            world.votes[ledger, entry.number].add(node)
            if producer := Head.decode(entry.head).producer:
                places = world.entry_of.setdefault(producer.sequence, [])
                places += [(ledger, entry.number)] * ((ledger, entry.number) not in places)


class Link(wire.RemoteBookie):
    def __init__(self, client, node):
        super().__init__(node, SECRET)
        self.client, self.world = client, client.world
        self.address = None

    def _exchange(self, action, request):
        world, name = self.world, name_of(self._node)
        with world.undisturbed():
            self.address = self.address or self.client.roster.member(name).address

        def perform():
            if name in world.unreachable:
                raise OperationalError(f"no answer from {name}")
            return world.hosts[self.address].answer(action, request)

        return world.call(self.client, action, name, perform)


class SimulatedEtcd:
    def __init__(self, client):
        self.client, self.world = client, client.world

    def _call(self, kind, perform):
        return self.world.call(self.client, kind, None, perform)

    def version(self, key):
        return (self.get(key) or Record(ABSENT, b"")).version

    def get(self, key):
        return self._call("get", lambda: self.world.records.get(key))

    def scan(self, prefix):
        pairs = self.world.records.items()
        return self._call("get", lambda: dict(sorted(p for p in pairs if p[0].startswith(prefix))))

    def swap(self, expected, changes):
        return bool(self.swap_leased(expected, changes, 0))

    def swap_leased(self, expected, changes, lease):
        world = self.world

        def perform():
            if any(world.records.get(k, (ABSENT,))[0] != v for k, v in expected.items()):
                return ABSENT
            if lease and lease not in world.leases:
                raise ExpiredError("no such lease")
            world.revision += 1
            for key, value in changes.items():
                world.check_change(key, value)
                world.records.pop(key, None)
                world.leased.pop(key, None)
                if value is not None:
                    world.records[key] = Record(world.revision, value)
                    world.leased |= {key: lease} if lease else {}
            return world.revision

        is_lock = all(key.startswith(("lock/", "pin/")) for key in changes)
        return self._call("lock" if is_lock else "swap", perform)

    def grant(self, seconds):
        self.world.revision += 1
        self.world.leases[self.world.revision] = self.world.time_ns + seconds * 10**9
        return self.world.revision

    def keep_alive(self, lease):
        if lease in self.world.leases:
            self.world.leases[lease] = self.world.time_ns + 5 * 10**9
        return lease in self.world.leases

    def revoke(self, lease):
        self.world.expire(lease)

    def close(self):
        self.client.kill()


class _Roomy(Disk):
    """A client's disk holds only copies, so nothing rests on its fsyncs."""

    def sync(self, path):
        pass

    def free_bytes(self, folder):
        return 2**40


class _FolderObjects(Objects):
    def put(self, key, data):
        Path(key).parent.mkdir(parents=True, exist_ok=True)
        super().put(key, data)
