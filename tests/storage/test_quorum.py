"""The protocol with more than one bookie, each a folder that can be put out of reach."""

import pytest

from opsql.errors import OperationalError
from opsql.storage.disk import Disk
from opsql.storage.ledgers.bookie import Entry, FencedError
from opsql.storage.ledgers.local import LocalBookie
from opsql.storage.ledgers.quorum import Placement, Quorum


class Unreachable:
    def __getattr__(self, call):
        raise OperationalError("no answer")


class LosesOneFence:
    def __init__(self, bookie):
        self.bookie, self.lost = bookie, False

    def __getattr__(self, call):
        if call == "fence" and not self.lost:
            self.lost = True
            raise OperationalError("no answer")
        return getattr(self.bookie, call)


def entry(number):
    return Entry(number, b"head", b"body %d" % number)


@pytest.fixture
def connect(tmp_path):
    def connect_to(quorums, down=""):
        ensemble, write, ack = quorums
        nodes, bookies = "abcde"[:ensemble], {}
        for node in nodes:
            (tmp_path / node).mkdir(exist_ok=True)
            bookies[node] = Unreachable() if node in down else LocalBookie(tmp_path / node, Disk())
        return Quorum("1", Placement(write, ack, [(0, nodes)]), bookies), bookies

    return connect_to


@pytest.mark.parametrize(
    ("quorums", "down"), [((1, 1, 1), ""), ((3, 2, 2), ""), ((3, 3, 2), "a"), ((5, 3, 2), "c")]
)
def test_recovery_keeps_what_was_acknowledged_and_stops_the_writer(connect, quorums, down):
    writer, _ = connect(quorums)
    writer.create()
    writer.add([entry(number) for number in range(7)])
    writer.confirm(2)
    other, _ = connect(quorums, down)
    assert other.progress() == (2, True)
    assert other.recover() == 6
    assert [other.read(number) for number in range(7)] == [entry(number) for number in range(7)]
    with pytest.raises(FencedError):
        writer.add([entry(7)])


def test_recovery_copies_an_entry_that_only_one_node_has(connect):
    writer, bookies = connect((3, 3, 2))
    writer.create()
    bookies["a"].add("1", [entry(0)])
    assert connect((3, 3, 2))[0].recover() == 0
    assert connect((3, 3, 2), down="a")[0].read(0) == entry(0)


def test_silence_is_not_a_denial(connect):
    connect((3, 3, 2))[0].create()
    with pytest.raises(OperationalError, match="no answer"):
        connect((3, 3, 2), down="ab")[0].recover()


def test_unfenced_recovery_read(connect):
    writer, writers_bookies = connect((3, 3, 2))
    writer.create()
    other, bookies = connect((3, 3, 2))
    bookies["c"] = LosesOneFence(bookies["c"])
    assert other.recover() == -1
    with pytest.raises(FencedError):
        writers_bookies["c"].add("1", [entry(0)])
