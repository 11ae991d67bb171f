"""One seeded run of a simulated cluster: random work and faults, and then the invariants."""

from functools import partial

from opsql.errors import ProgrammingError
from opsql.storage import streams
from opsql.storage.cluster import repair
from opsql.storage.cluster.roster import NodeState
from opsql.storage.store import Store
from tests.support.cluster_simulation import BATCH, LATE, LOST, World, failing_quietly
from tests.support.simulation import disk_broken, disk_full

QUORUMS = [(1, 1, 1), (3, 2, 2), (3, 3, 2), (5, 3, 2)]
_ROUNDS = 14
_STEPS = [None, None, "add", "add done", "confirm", "swap", "swap done", "lock", "lock done"]
_STEPS += ["fence", "create", "mend"]


class Chaos:
    def __init__(self, folder, seed):
        quorums = QUORUMS[seed % len(QUORUMS)]
        hosts = "abcdefg"[: quorums[0] + seed // 4 % 2]
        self.world = World(folder, quorums, hosts, seed, ledger_entries=5, segment_rows=40)
        self.chance, self.clients, self.tailed = self.world.random, [], []
        self.losses_left, self.lost = quorums[2] - 1, set()

    def run(self):
        world = self.world
        world.client().run(Store.create_table, "logs")
        for _ in range(_ROUNDS):
            self.round()
        world.heal()
        world.client().send().kill()
        world.cut_power()
        world.check(world.acknowledged + 1)
        world.sleep(6)
        world.check_copies(self.lost)
        world.check(world.acknowledged + 1)

    def round(self):
        world, chance = self.world, self.chance
        self.clients = [client for client in self.clients if client.alive]
        self.clients += [world.client() for _ in range(3 - len(self.clients))]
        writer, rival, reader = self.clients
        if chance.random() < 0.3:
            writer, rival, reader = self.clients = chance.sample(self.clients, 3)
        for _ in range(chance.choice([0, 1, 1, 2, 3])):
            kind = chance.choice(_STEPS)
            fault = chance.choice(self.faults(writer, rival))
            world.on(kind, fault, client=writer, skip=chance.randrange(3 if kind else 40))
        with failing_quietly():
            if chance.random() < 0.85:
                writer.send(world.acknowledged)
            else:
                self.administer(writer)
        world.rules = []
        if chance.random() < 0.4:
            world.deliver()
        for host in world.hosts.values():
            if not host.is_up and chance.random() < 0.6:
                host.start()
        world.unreachable = {name for name in sorted(world.unreachable) if chance.random() < 0.5}
        with failing_quietly():
            self.tail(reader)

    def tail(self, reader):
        acknowledged = self.world.acknowledged
        with reader.turn() as store:
            for batch in streams.read(store, "logs", position=len(self.tailed)):
                self.tailed += batch["n"].to_pylist()
        assert self.tailed == list(range(len(self.tailed)))
        assert len(self.tailed) >= acknowledged * BATCH

    def administer(self, client):
        name = self.chance.choice([host.name for host in self.world.hosts.values()])
        works = [
            partial(client.run, Store.seal, "logs"),
            partial(client.run, repair.repair, self.lost),
            partial(client.run, repair.drain, name),
            partial(client.roster.move, name, NodeState.ONLINE),
        ]
        try:
            self.chance.choice(works)()
        except ProgrammingError as refusal:
            if "bring another online" not in str(refusal):
                raise

    def faults(self, writer, rival):
        world, chance = self.world, self.chance
        host = chance.choice(list(world.hosts.values()))

        def meanwhile(work, pause=0):
            with rival.turn(), failing_quietly():
                world.sleep(pause)
                work()

        def on_disk(fault):
            if host.is_up:
                host.process.at(None, fault, skip=chance.randrange(8))

        def restart():
            if host in world.hosts.values():
                host.cut_power()
                host.start()

        return [
            *(LOST, LOST, LATE, LATE, writer.kill, host.kill, restart, world.cut_power),
            world.deliver,
            lambda: world.unreachable.add(host.name),
            lambda: on_disk(chance.choice([disk_full, disk_broken, host.process.kill])),
            lambda: meanwhile(rival.send, pause=chance.choice([0, 6])),
            lambda: meanwhile(rival.send, pause=chance.choice([0, 6])),
            lambda: meanwhile(rival.numbers, pause=6),
            lambda: meanwhile(partial(self.administer, rival)),
            lambda: world.expire(writer.locks._lease),
            lambda: setattr(world, "time_ns", world.time_ns + chance.choice([-1, 1]) * 10**12),
            lambda: self.lose_data(host),
        ]

    def lose_data(self, host):
        """Within the budget: on one node, and not at an ack quorum of one."""
        if not (self.losses_left and host.files()):
            return
        self.losses_left -= 1
        if self.chance.random() < 0.6:
            host.rot(self.chance.choice(host.files()))
        else:
            self.lost.add(host.service.member.id)
            host.wipe()
            self.world.add_host("new", host.address)
