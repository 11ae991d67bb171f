"""The fault matrix on a simulated cluster. Each scenario fails without its safeguard."""

from itertools import count

import pytest

from opsql.connectors.contract import Scan
from opsql.connectors.predicates import In, Match
from opsql.connectors.store import StoreConnector, masks
from opsql.errors import IntegrityError, OperationalError, ProgrammingError
from opsql.storage import recovery, streams
from opsql.storage.cluster import repair
from opsql.storage.cluster.leases import LeasedLocks
from opsql.storage.cluster.node import Node
from opsql.storage.cluster.roster import NodeState, Roster
from opsql.storage.cluster.service import BookieService
from opsql.storage.entries import Producer, TableState
from opsql.storage.ledgers.journal import BLOCK_BYTES, Journal
from opsql.storage.ledgers.quorum import Quorum
from opsql.storage.manifest import ManifestStore, State
from opsql.storage.open_ledgers import OpenLedgers, UnknownOutcomeError
from opsql.storage.settings import Retention
from opsql.storage.store import Store
from opsql.storage.turns import Turns
from opsql.storage.writer import Writer
from opsql.tokens import Phrase
from tests.support import safeguards
from tests.support.cluster_simulation import LATE, World, failing_quietly
from tests.support.ledgers import events
from tests.support.simulation import Killed, disk_broken, disk_full

SCENARIOS = {}
ALWAYS = float("inf")


def scenario(function, old, new, **world):
    """The safeguard is the text `old` in `function`."""

    def register(play):
        SCENARIOS[play.__name__] = play, (function, old, new), world
        return play

    return register


def recover(client):
    client.run(lambda store: recovery.recover_all(store.table("logs")))


def acknowledged_but_unconfirmed(world, missing_on=None):
    """The confirmation of the last entry reached only the pages that a power cut takes back."""
    writer = world.client().send()
    if missing_on:
        world.on("add", node=missing_on)
    writer.send()
    world.cut_power(keep=0)
    return writer


def on_each_step(world, fault):
    """Yields a world after a fault at the first step of a life's work, then at the second..."""
    for step in count(0, 3):
        world = World(world.folder.parent / str(step), (3, 3, 2), "abcd", step)
        client = world.client()
        world.on(None, lambda: fault(world, client), client=client, skip=step)  # noqa: B023
        with failing_quietly():
            client.send().send()
            client.run(Store.seal, "logs")
            client.send()
            client.run(repair.drain, world.random.choice("abcd"))
            client.run(repair.repair, ())
        if client.steps <= step:
            assert step > 200
            return
        world.heal()
        yield world


def settle(world):
    world.heal()
    world.client().send()
    world.cut_power()
    world.check()
    world.check_copies()


@scenario(Quorum._seek, "if node not in fenced:", "if False:")
def unfenced_recovery_read(world):
    writer, other = world.client().send(), world.client()
    # In the order in which entry 1 is sent.
    (third, first, second), ((ledger, _),) = world.ensemble(), world.votes

    def recover_meanwhile():
        """The first node has the entry and is silent. The third misses the fence."""
        world.on("fence", client=other, node=third)
        world.on("read", client=other, node=first)
        recover(other)

    world.on("add", client=writer, node=second)
    world.on("add", recover_meanwhile, client=writer, node=third)
    writer.send()
    assert len(world.votes[ledger, 1]) == 1, "the node that denied the entry has taken it"
    settle(world)


@scenario(
    Quorum.recover,
    "max(*fenced.values(), first - 1)",
    "max(fenced.values())",
    quorums=(2, 2, 2),
    hosts="abcde",
)
def empty_last_fragment(world):
    writer = world.client().send().send()
    world.unreachable = set(world.ensemble())
    world.on("add done", writer.kill, client=writer)
    with pytest.raises(Killed):
        writer.send()
    world.unreachable = set()
    # The rewrite loses a node too, and recovery changes the ensemble again.
    world.on("mend", node=world.ensemble()[1])
    recover(world.client())
    (ledger,) = world.parts(State.CLOSED)
    assert [first for first, _ in ledger.placement.fragments] == [0, 2]
    settle(world)


@scenario(Quorum._change_ensemble, "publish(placement)", "pass", quorums=(2, 2, 2), hosts="abcd")
def ack_before_fragment_cas(world):
    writer = world.client().send()
    for node in world.ensemble():
        world.unreachable = {node}
        writer.send()
    writer.run(Store.close)
    world.heal()
    writer = world.client().send()
    world.on("swap", LATE, client=writer, times=ALWAYS)
    world.on("add", node=world.ensemble()[0])
    with pytest.raises(OperationalError):
        writer.send()
    settle(world)


@scenario(Node.create, "if self._journal_count(ledger) is not None:", "if False:")
def forgotten_fence(world):
    """Requests to create a ledger come after its fence, and after a restart."""
    writer = world.client()
    world.on("create", LATE, node="c")
    writer.send()
    recover(world.client())
    world.cut_power(keep=0)
    world.deliver()
    ((node, ledger),) = [fence for fence in world.fences if fence[0].startswith("c")]
    entries = writer.link(min(world.fences)[0]).read(ledger, [0])
    with pytest.raises(OperationalError, match="fenced"):
        writer.link(node).add(ledger, entries)
    settle(world)


@scenario(Node._find, "if damage:", "if False:")
def false_denial(world):
    """Of an entry's two copies, one file is lost and the other's node is silent."""
    acknowledged_but_unconfirmed(world, missing_on="c")
    host = world.hosts["a"]
    world.on("read", lambda: host.files()[0].unlink() or host.start(), node="a")
    world.on("read", node="b")
    with pytest.raises(OperationalError):
        recover(world.client())
    settle(world)


@scenario(BookieService._admit, "if node != self.member.id:", "if False:")
def same_address_new_disk(world):
    acknowledged_but_unconfirmed(world, missing_on="c")
    old = world.hosts["a"]
    lost = old.service.member.id
    old.wipe()
    with pytest.raises(ProgrammingError, match="does not hold the data of bookie a"):
        old.start()
    world.add_host("new", address="a")
    world.unreachable = {"b"}
    with pytest.raises(OperationalError):
        recover(world.client())
    world.heal()
    world.check()
    world.check_copies([lost])


@scenario(Node._stop_writer, "self._writable.pop(ledger, None)", "pass")
def write_after_seal(world):
    writer = world.client().send()
    world.on("add", lambda: world.client().run(Store.seal, "logs"), client=writer)
    writer.send()
    world.check()


@scenario(Quorum._seek, "len(answers) >= self.placement.veto", "len(answers) >= 1")
def hung_node(world):
    acknowledged_but_unconfirmed(world, missing_on="c")
    for node in "ab":
        world.on("read", node=node)
    with pytest.raises(OperationalError, match="no answer"):
        recover(world.client())
    world.unreachable = {"a"}
    recover(world.client())
    world.check()


@scenario(Quorum._change_ensemble, "in self.failed_nodes:", "in list(self._failed):", hosts="abcde")
def replaced_twice(world):
    writer = world.client().send()
    world.on("add", LATE, node=world.ensemble()[0])
    writer.send().send()
    world.deliver()
    writer.send().send()
    (ledger,) = world.parts(State.OPEN)
    assert [first for first, _ in ledger.placement.fragments] == [0, 2]
    settle(world)


@scenario(repair._copy, "recovery=True", "recovery=False")
def repair_meets_fence(world):
    writer = world.client().send()
    world.on("add", node="c")
    writer.send()
    recover(world.client())
    world.check_copies()
    world.unreachable = {"a", "b"}
    world.check()


@scenario(repair.deleted_among, "int(number) not in manifest.parts", "True", hosts="abcd")
def repair_meets_cleanup(world):
    """The target sweeps between the copy and the swap that names it."""
    world.client().send()
    old, client = world.ensemble(), world.client()
    (target,) = set(world.hosts) - set(old)
    world.on("mend done", lambda: world.sleep(6) or world.hosts[target].service.tend())
    client.run(repair.drain, old[0])
    world.unreachable = set(old)
    world.check()


@scenario(Turns.taking, "if self.is_in_doubt:", "if False:")
def roll_without_close(world):
    """One node has an entry that the next writer does not see, and it is sent again."""
    writer, other = world.client().send(), world.client().send()
    for node in "bc":
        world.on("add", client=writer, node=node)
    world.on("swap", client=writer)
    with pytest.raises(UnknownOutcomeError):
        writer.send()
    world.unreachable = {"a"}
    other.run(lambda store: store.append("logs", events([-1])))
    world.heal()
    recover(other)
    found = other.numbers()
    assert sorted(found) == [-1, 0, 1, 2, 3], found


@scenario(TableState.is_repeat, "if seen and epoch < seen.epoch:", "if False:")
def retry_under_new_epoch(world):
    world.client().send().kill()
    client = world.client().send(0)
    client.run(lambda store: store.append("logs", events([2]), producer=Producer("p", 1, 0)))
    with pytest.raises(IntegrityError, match="moved from epoch 0 to 1"):
        client.send(0)
    assert client.numbers() == [0, 1, 2]


@scenario(
    recovery.close,
    "checkpoint=state",
    "checkpoint=replace(state, producers={})",
    retention={"logs": Retention(60)},
)
def retry_after_retention(world):
    world.client().send().run(Store.seal, "logs")
    world.sleep(61)
    assert world.client().numbers() == []
    assert world.client().send(0).send(1).numbers() == [2, 3]


@scenario(LeasedLocks.take, "is_leased=not firmly", "is_leased=True")
def shifting_offsets(world):
    """A writer is paused past its lease, and another stores other rows meanwhile."""
    other = world.client().send()
    paused = world.client().send()

    def meanwhile():
        with other.turn() as store:
            world.expire(paused.locks._lease)
            assert store.append("logs", events([-1])) == range(4, 5)

    world.on("add", meanwhile, client=paused)
    assert paused.run(lambda store: store.append("logs", events([-2]))) == range(5, 6)
    assert world.client().numbers() == [0, 1, 2, 3, -1, -2]


@scenario(Quorum.progress, "answer.confirmed for", "answer.last for")
def aborted_read(world):
    writer, reader, seen = world.client().send(), world.client(), []
    _, *others = world.ensemble()
    world.on("add", lambda: seen.extend(reader.numbers()) or LATE, client=writer, node=others[0])
    world.on("add", client=writer, node=others[1])
    world.on("create", client=writer, times=ALWAYS)
    with pytest.raises(OperationalError):
        writer.send()
    world.heal()
    assert seen == reader.numbers() == [0, 1]


@scenario(
    Writer._admit, "request.position = state.position_of(request.producer)", "request.position = 0"
)
def zero_offset(world):
    writer = world.client().send()
    world.on("confirm", times=3)
    world.on("swap")
    with pytest.raises(UnknownOutcomeError):
        writer.send()
    writer.send().send()
    world.check()


@scenario(LeasedLocks._acquire, "hold.users = 0", "pass")
def stuck_client(world):
    """Each call for a lock in turn times out after it has landed."""
    for skip in range(4):
        client = world.client()
        world.on("lock done", client=client, skip=skip)
        with failing_quietly(), client.turn() as store, store.lock("ingest", wait=False):
            client.send()
        world.heal()
        with client.turn() as store, store.lock("ingest", wait=False):
            client.send()
    world.check()


@scenario(streams._batches_from, "head.position + head.rows)", "head.position)", ledger_entries=3)
def healthy_loss(world):
    writers, reader, seen = [world.client(), world.client()], world.client(), []
    for sequence in range(9):
        writers[sequence % 2].send()
        for _ in range(2):
            with reader.turn() as store:
                first = list(streams.read(store, "logs", position=len(seen)))[:1]
            seen += [batch["n"][0].as_py() for batch in first]
    assert seen == list(range(18))


@scenario(Node.add, "entry.number <= writable.last]", "False]")
def late_commit(world):
    writer = world.client().send()
    world.on("add done", node="a")
    writer.send()
    ((ledger, _), *_), link = world.votes, writer.link(world.hosts["b"].service.member.id)
    early = link.read(ledger, [0])
    writer.send()
    link.add(ledger, early)
    world.hosts["b"].start()
    world.unreachable = {"c"}
    assert link.progress(ledger).last == 2
    settle(world)


@scenario(Journal.add, "self._file.sync()", "pass")
def lazy_fsync(world):
    acknowledged_but_unconfirmed(world)
    world.unreachable = {"a"}
    world.check()


@scenario(Journal.read, "or self._checksum(rest) == frame.body_checksum", "or True")
def minority_bit_flip(world):
    world.client().send().send()
    recover(world.client())
    host = world.hosts[world.parts(State.CLOSED)[0].placement.ensemble[0].partition("@")[0]]
    (path,) = host.files()
    host.rot(path, path.read_bytes().index(b"event number1"))
    client = world.client()
    assert (
        client.run(lambda store: next(streams.read(store, "logs")))["message"][1].as_py()
        == "event number1"
    )
    world.check_copies()
    world.unreachable = set(world.hosts) - {host.name}
    world.check()


@scenario(Journal._raise_unless_torn, "if offset < self._read_mark().synced_bytes:", "if False:")
def bad_frame_mid_log(world):
    writer = world.client().send()
    world.on("add", node="c")
    world.on("confirm", writer.kill)
    with pytest.raises(Killed):
        writer.send()
    host = world.hosts["a"]
    host.rot(host.files()[0], 2 * BLOCK_BYTES + 2)
    host.start()
    world.unreachable = {"b"}
    with pytest.raises(OperationalError):
        recover(world.client())
    world.heal()
    assert world.client().numbers() == [0, 1, 2, 3]


@scenario(Journal.progress, "if size < mark.synced_bytes:", "if False:")
def truncated_file(world):
    world.client().send().send()
    host = world.hosts["a"]
    (path,) = host.files()
    path.write_bytes(path.read_bytes()[: 2 * BLOCK_BYTES])
    host.start()
    ((ledger, _), *_), link = world.votes, world.client().link(host.service.member.id)
    with pytest.raises(OperationalError, match="ends at byte"):
        link.progress(ledger)
    settle(world)


@scenario(repair.deleted_among, "bool(store.site.metadata.version(GONE_PREFIX + table_id))", "True")
def false_orphan(world):
    world.client().send()
    kept = {key: world.records.pop(key) for key in list(world.records) if "logs" in key}
    world.sleep(6)
    for host in world.hosts.values():
        host.service.tend()
    world.records |= kept
    world.check()
    world.unreachable = {"c"}
    world.client().run(Store.drop_table, "logs")
    world.heal()
    world.hosts["c"].service.tend()
    assert [host.files() for host in world.hosts.values()] == [[], [], []]


@scenario(ManifestStore.swap, " | self._bookies.conditions(sorted(placed))", "", hosts="abcd")
def drain_in_partition(world):
    """A writer chooses its bookies, and is cut off while each in turn is drained."""
    admin = world.client()
    admin.run(Store.create_table, "logs")
    for name in "abcd":
        writer = world.client()
        world.on("swap", lambda name=name: admin.run(repair.drain, name), client=writer)
        writer.send()
        assert not any(
            node.startswith(name) for p in world.parts(State.OPEN) for node in p.placement.nodes
        )
        writer.run(Store.seal, "logs")
        admin.roster.move(name, NodeState.ONLINE)
    world.check()


@scenario(Roster.online, "if m.state is NodeState.ONLINE", "")
def writes_before_readers(world):
    draft, writer = world.add_host("d", state=NodeState.DRAFT), world.client()
    with pytest.raises(OperationalError, match="it is draft"):
        writer.link(draft.service.member.id).create("0" * 16 + "/1")
    with pytest.raises(ProgrammingError, match="bring another online"):
        writer.roster.move("a", NodeState.READ_ONLY)
    writer.send().roster.move("d", NodeState.ONLINE)
    writer.roster.move("a", NodeState.READ_ONLY)
    world.hosts["a"].service.stay_known()
    world.sleep(2)
    writer.send().send()
    assert sorted(world.ensemble()) == ["b", "c", "d"]
    world.check()


@scenario(Quorum.recover, "if tail:", "if False:", quorums=(1, 1, 1))
def fsync_retry(world):
    """The entry is recovered from the warm cache of a disk that does not have it."""
    writer, host = world.client().send(), world.hosts["a"]
    host.process.at("sync", disk_broken)
    world.on("add done", writer.kill)
    with pytest.raises(Killed):
        writer.send()
    host.start()
    world.sleep(6)
    assert world.client().numbers() == [0, 1, 2, 3]
    world.cut_power(keep=0)
    assert world.client().numbers() == [0, 1, 2, 3]


@scenario(
    Journal._raise_unless_torn,
    "if offset < self._read_mark().synced_bytes:",
    "if True:",
    quorums=(1, 1, 1),
)
def torn_group(world):
    host = world.hosts["a"]
    for _ in range(12):
        writer = world.client().send()
        host.process.at("sync", host.process.kill)
        with pytest.raises(OperationalError):
            writer.send()
        world.cut_power(keep=0.7)
    settle(world)


@scenario(
    masks.all_of,
    "def all_of(outcomes: Iterable[Outcome]) -> Outcome:",
    "def all_of(outcomes):\n    outcomes = list(outcomes)[:1]",
)
def index_intersection(world):
    chance, words, client = world.random, ["red", "green", "blue", "black", "white"], world.client()
    rows = [(chance.choice(words), " ".join(chance.sample(words, 2))) for _ in range(400)]
    tags, texts = zip(*rows, strict=True)
    client.store.append("logs", events(range(400), tag=list(tags), message=list(texts)))
    client.store.seal("logs")
    table = StoreConnector(world.client().store.site).open_table("default", "logs")
    for _ in range(30):
        tag, *wanted = chance.choices(words, k=3)
        tests = [In("tag", (tag,)), *(Match(("message",), Phrase(word)) for word in wanted)]
        found = [
            n for batch in table.read(Scan(("n",), tuple(tests))) for n in batch["n"].to_pylist()
        ]
        assert found == [
            n for n, row in enumerate(rows) if row[0] == tag and set(wanted) <= set(row[1].split())
        ]


@scenario(Journal.create, "disk.sync(path.parent)", "pass")
def crash_at_every_step(world):
    def crash(world, client):
        client.kill()
        world.cut_power()

    for each in on_each_step(world, crash):
        settle(each)


@scenario(Quorum._send, ">= needed", ">= 1")
def full_at_every_write(world):
    def fill(world, _):
        for host in world.random.sample(list(world.hosts.values()), 3):
            host.process.at("write", disk_full, skip=world.random.randrange(4))

    for each in on_each_step(world, fill):
        each.cut_power()
        settle(each)


@scenario(Turns._leave_behind, "recovery.fenced(manifest.unclosed)", "()")
def duelling_owners(world):
    def rival(world, _):
        other = world.client()
        with other.turn():
            world.time_ns += world.random.choice([-1, 0, 1]) * 10**12
            other.send().send()

    for each in on_each_step(world, rival):
        each.check()


@scenario(OpenLedgers._rejected, "raise self.unknown(error) from error", "is_closed = True")
def lost_cas_reply(world):
    """The writer cannot tell whether it closed the ledger before the entry."""
    for kind in ("swap", "swap done"):
        writer = world.client().send()
        world.on("add done", client=writer, times=2)
        world.on(kind, client=writer)
        with pytest.raises(UnknownOutcomeError):
            writer.send()
        writer.send()
    world.check()


def play(folder, name):
    steps, _, options = SCENARIOS[name]
    steps(World(folder / "world", **options))


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(tmp_path, name):
    play(tmp_path, name)


@pytest.mark.parametrize("name", SCENARIOS)
def test_it_fails_without_its_safeguard(tmp_path, monkeypatch, name):
    safeguards.remove(monkeypatch, *SCENARIOS[name][1])
    with pytest.raises(safeguards.BROKEN):
        play(tmp_path, name)
