"""Pipelines from and to a real Pulsar broker."""

import json
from uuid import uuid4

import pytest
import urllib3

from opsql.connectors.pulsar.clients import Service
from opsql.errors import OperationalError
from tests.support.flows import Home, eventually, numbered

pytestmark = pytest.mark.services


class Topic:
    def __init__(self, broker):
        self.name = uuid4().hex
        self.admin = f"{broker.admin}/persistent/public/default/{self.name}"
        assert urllib3.request("PUT", f"{self.admin}/partitions", json=2, timeout=60).status == 204
        self.settings = f"type = 'pulsar', url = '{broker.address}'"
        self.source = f"source = {{ {self.settings}, topics = '{self.name}' }}\n"
        self.client = Service(broker.address).connect()
        self.producer = self.client.create_producer(self.name, batching_enabled=True)

    def write(self, numbers):
        for n in numbers:
            self.producer.send_async(json.dumps({"n": n}).encode(), None, partition_key=f"key{n}")
        self.producer.flush()

    def backlog(self):
        url = f"{self.admin}/partitioned-stats?getPreciseBacklog=true"
        return urllib3.request("GET", url).json()["subscriptions"]["opsql-p"]["msgBacklog"]


@pytest.fixture
def topic(pulsar_broker):
    topic = Topic(pulsar_broker)
    yield topic
    topic.client.close()


@pytest.mark.parametrize("kills", [2, pytest.param(20, marks=pytest.mark.long)])
def test_each_message_is_stored_once_through_kills(home, topic, kills):
    home.configure(topic.source)
    written = home.write_through_kills(topic, kills)
    home.start()
    home.values("n", written)
    eventually(lambda: not topic.backlog())
    assert sorted(home.values("n", written)) == list(range(written))
    assert all(row["__key__"] == f"key{row['n']}" for row in home.rows())


def test_messages_are_acknowledged_only_once_they_are_durable(home, topic, monkeypatch):
    def refuse(*_, **__):
        raise OperationalError("down")

    home.configure(topic.source)
    for n in range(4):
        topic.write([n])
    with monkeypatch.context() as patch:
        patch.setattr(home.engine.store.store, "append", refuse)
        with home.start():
            home.await_report("down")
    assert topic.backlog() == 4
    with home.start():
        eventually(lambda: not topic.backlog())
    assert sorted(home.values("n", 4)) == list(range(4))


def test_a_broker_that_is_killed_delays_both_ways_and_loses_nothing(home, topic, pulsar_broker):
    target = f"targets.default = {{ {topic.settings}, topic = '{topic.name}', key = 'n' }}"
    reader = Home(home.folder / "reader", home.stack)
    reader.folder.mkdir()
    reader.configure(topic.source)
    reader.start()
    home.configure("source = { type = 'files', paths = 'in.log' }\n" + target)
    noise = "".join(uuid4().hex for _ in range(2**18))
    home.write(numbered(range(100)) + f'{{"n": -1, "pad": "{noise}"}}\n')
    flow = home.start()
    assert home.values("reason", 1, "_errors") == ["MessageTooBig"]
    reader.values("n", 100)
    pulsar_broker.kill()
    home.write(numbered(range(100, 200)))
    try:
        home.await_report("target default will be tried again: Pulsar at")
        reader.await_report("source will be tried again: Pulsar at")
    finally:
        pulsar_broker.start()
    eventually(lambda: flow.delivered["default"] == 200)
    reader.values("n", 200)
    eventually(lambda: not topic.backlog())
    assert sorted(map(int, reader.values("__key__", 200))) == list(range(200))
