"""Pipelines from and to a real Kafka broker."""

import json
from uuid import uuid4

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from opsql.errors import OperationalError
from tests.support.flows import Home, eventually, numbered

pytestmark = pytest.mark.services


class Topic:
    def __init__(self, broker):
        self.name, self.servers = uuid4().hex, {"bootstrap.servers": broker.address}
        self.admin, self.producer = AdminClient(self.servers), Producer(self.servers)
        self.settings = f"type = 'kafka', brokers = '{broker.address}'"
        self.source = (
            f"source = {{ {self.settings}, topics = '{self.name}', group = '{self.name}' }}\n"
        )
        self.create()

    def create(self):
        self.admin.create_topics([NewTopic(self.name, 2)])[self.name].result()

    def write(self, numbers):
        for n in numbers:
            self.producer.produce(self.name, json.dumps({"n": n}), f"key{n}", n % 2)
        assert not self.producer.flush(60)

    def committed(self):
        with Consumer(self.servers | {"group.id": self.name}) as consumer:
            found = consumer.committed([TopicPartition(self.name, n) for n in range(2)], 60)
        return sum(max(partition.offset, 0) for partition in found)

    def read(self):
        with Consumer(self.servers | {"group.id": "reader"}) as consumer:
            places, messages = [TopicPartition(self.name, n, 0) for n in range(2)], []
            total = sum(consumer.get_watermark_offsets(place, 60)[1] for place in places)
            consumer.assign(places)
            eventually(
                lambda: messages.extend(consumer.consume(1000, 0.1)) or len(messages) >= total
            )
        return messages


@pytest.fixture
def topic(kafka):
    return Topic(kafka)


@pytest.mark.parametrize("kills", [2, pytest.param(20, marks=pytest.mark.long)])
def test_each_message_is_stored_once_through_kills(home, topic, kills):
    home.configure(topic.source)
    written = home.write_through_kills(topic, kills)
    home.start()
    eventually(lambda: topic.committed() == written)
    stored = home.values("n", written)
    assert [[n for n in stored if n % 2 == odd] for odd in (0, 1)] == [
        list(range(odd, written, 2)) for odd in (0, 1)
    ]
    assert {(row["__topic__"], row["__key__"]) for row in home.rows()} == {
        (topic.name, f"key{n}") for n in stored
    }


def test_the_group_hears_of_messages_only_once_they_are_durable(home, topic, monkeypatch):
    def refuse(*_, **__):
        raise OperationalError("down")

    home.configure(topic.source)
    topic.write(range(4))
    with monkeypatch.context() as patch:
        patch.setattr(home.engine.store.store, "append", refuse)
        with home.start():
            home.await_report("down")
    assert topic.committed() == 0
    topic.write([4])
    with home.start():
        eventually(lambda: topic.committed() == 5)
    assert sorted(home.values("n", 5)) == list(range(5))


def test_a_topic_that_is_made_again_is_read_from_its_start(home, topic):
    home.configure(topic.source)
    topic.write(range(2))
    with home.start():
        home.values("n", 2)
    topic.admin.delete_topics([topic.name])[topic.name].result()
    topic.create()
    topic.producer = Producer(topic.servers)
    topic.write(range(2, 8))
    home.start()
    assert sorted(home.values("n", 8)) == list(range(8))


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_two_homes_share_a_group(home, topic, tmp_path_factory, protocol):
    source = topic.source.replace(" }", f", options.group.protocol = '{protocol}' }}")
    other = Home(tmp_path_factory.mktemp("other"), home.stack)
    home.configure(source)
    other.configure(source)
    topic.write(range(4))
    home.start()
    eventually(lambda: topic.committed() == 4)
    other.start()

    def shared():
        (group,) = topic.admin.describe_consumer_groups([topic.name]).values()
        return [len(m.assignment.topic_partitions) for m in group.result().members] == [1, 1]

    eventually(shared)
    topic.write([4, 5])
    assert sorted(other.values("n", 1) + home.values("n", 5)) == list(range(6))


def test_a_broker_that_is_killed_delays_both_ways_and_loses_nothing(home, topic, kafka):
    target = f"targets.default = {{ {topic.settings}, topic = '{topic.name}', key = 'n' }}"
    reader = Home(home.folder / "reader", home.stack)
    reader.folder.mkdir()
    reader.configure(topic.source)
    reader.start()
    home.configure("source = { type = 'files', paths = 'in.log' }\n" + target)
    home.write(numbered(range(100)) + f'{{"n": -1, "pad": "{"x" * 2**20}"}}\n')
    flow = home.start()
    assert "too large" in home.values("reason", 1, "_errors")[0]
    reader.values("n", 100)
    kafka.kill()
    home.write(numbered(range(100, 200)))
    try:
        home.await_report("target default will be tried again: Kafka at")
        reader.await_report("source will be tried again: Kafka at")
    finally:
        kafka.start()
    eventually(lambda: flow.delivered["default"] == 200)
    messages = topic.read()
    assert sorted(int(message.key()) for message in messages) == list(range(200))
    assert len({dict(message.headers())["opsql-id"] for message in messages}) == 200
    assert sorted(reader.values("n", 200)) == list(range(200))


def test_a_topic_that_does_not_exist_is_named_and_waited_for(home, topic):
    topic.admin.delete_topics([topic.name])[topic.name].result()
    home.configure(topic.source)
    home.start()
    home.await_report(topic.name)
    topic.create()
    topic.write([0])
    assert home.values("n", 1) == [0]
