import pytest

from tests.support.brokers import kafka, pulsar_broker
from tests.support.flows import home

__all__ = ["home", "kafka", "pulsar_broker"]


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr("opsql.engine.flows.script.SETTLE_SECONDS", 0.05)
    monkeypatch.setattr("opsql.engine.flows.files.POLL_SECONDS", 0.02)
    monkeypatch.setattr("opsql.engine.flows.flow._RETRY_SECONDS", (0.02, 0.2))
