import pytest

from opsql.errors import OperationalError, ProgrammingError
from opsql.storage import streams
from opsql.storage.consumers import Consumer
from tests.support.ledgers import events


def flat(batches):
    return [n for batch in batches for n in batch["n"].to_pylist()]


def drain(consumer):
    return flat(iter(consumer.poll, None))


def fill(store, numbers):
    for n in numbers:
        store.append("logs", events([n]), partition=n // 2 % 2)


def test_reading_from_a_position_or_a_time_keeps_the_order_across_partitions(store):
    fill(store, range(8))
    store.seal("logs")
    fill(store, range(8, 12))
    for start in range(13):
        expected = list(range(start, 12))
        assert flat(streams.read(store, "logs", position=start)) == expected
        since_ns = (1_704_067_200 + start) * 10**9
        assert flat(streams.read(store, "logs", since_ns=since_ns)) == expected


def test_a_tail_gets_each_new_row_once_through_sealing_and_ends_with_its_table(store, open_store):
    fill(store, [0])
    reader = open_store()
    tail = streams.read(reader, "logs", position=streams.end_position(reader, "logs"), follow=True)
    assert next(tail).num_rows == 0
    for n in (1, 2, 3):
        fill(store, [n])
        store.compact("logs")
        assert flat([next(tail)]) == [n]
        assert next(tail).num_rows == 0
    store.drop_table("logs")
    fill(store, [0])
    with pytest.raises(OperationalError, match="was dropped"):
        next(tail)


def test_an_unknown_table_is_named(store):
    with pytest.raises(ProgrammingError, match="unknown table 'logs'"):
        Consumer(store, "logs", "alerts")


def test_a_group_goes_on_from_its_last_commit_across_compaction(store, open_store):
    fill(store, range(5))
    with Consumer(store, "logs", "alerts") as consumer:
        assert drain(consumer) == list(range(5))
        consumer.commit()
        fill(store, [5])
        assert drain(consumer) == [5]
    fill(store, [6])
    store.compact("logs")
    other = open_store()
    with Consumer(other, "logs", "alerts") as again, Consumer(other, "logs", "audit") as fresh:
        assert (drain(again), drain(fresh)) == ([5, 6], list(range(7)))


def test_members_share_partitions_and_inherit_those_of_one_that_left(store, open_store):
    fill(store, range(4))
    with Consumer(store, "logs", "g") as first:
        assert drain(first) == [0, 1, 2, 3]
        first.commit()
        with Consumer(open_store(), "logs", "g") as second:
            fill(store, range(4, 8))
            assert drain(second) == []
            assert (drain(first), drain(second)) == ([4, 5], [6, 7])
            assert (first.partitions, second.partitions) == ([0], [1])
        assert drain(first) == [6, 7]


def test_healthy_loss(open_store):
    """No fault at all, but tiny ledgers, segments and reads, and a new member each time."""
    store, seen = open_store(ledger_entries=2, segment_rows=4, cache_bytes=1), []
    for n in range(16):
        fill(store, [n])
        with Consumer(store, "logs", "g") as consumer:
            seen += flat([consumer.poll()])
            consumer.commit()
    assert seen == list(range(16))
