"""A home that format version 1 wrote must open whole, in every later release."""

import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import opsql
from opsql.engine.engine import Engine
from opsql.engine.flows import Flow
from opsql.interfaces.server.tokens import Caller, Tokens
from opsql.storage import inspection
from opsql.storage.consumers import Consumer
from opsql.storage.store import Store
from tests.support.services import eventually

START = datetime(2024, 3, 1, tzinfo=UTC)
SEALED, CLOSED, OPEN = 5000, 20, 10
TOKEN = "reader.XA7fPLKbUUZOexBRBu5s7hg75BZmvJdr6cD8H8wcIWw"


def event(n):
    return {
        "ts": START + timedelta(seconds=n),
        "n": n,
        "host": f"web-{n % 3}",
        "message": f"request a{n:07x} {'timed out' if n % 7 == 0 else 'done'} 日志",
        "http": {"status": 200 + n % 2},
        "tags": ["a", "b"][: n % 3],
    }


EVENTS = list(map(event, range(SEALED + CLOSED + OPEN)))


@pytest.fixture
def home(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "home")


def test_every_row_is_there_and_the_indexes_are_used_as_they_are(home):
    indexes = {file: file.read_bytes() for file in home.rglob("*.index")}
    with opsql.connect(home) as conn:
        for _ in ("as it was left", "after another write"):
            found = conn.execute("SELECT * FROM logs ORDER BY _position").fetch_arrow_table()
            assert found.to_pylist() == EVENTS
            for words, count in (('"timed out"', 719), ("a0000fff", 1), ("志 host=web-1", 1677)):
                assert conn.execute(f"source=logs {words} | stats count()").fetchall() == [(count,)]
            conn.append("logs", [])
        assert conn.execute("SELECT count(*) FROM slow").fetchall() == [(719,)]
        assert conn.execute("SELECT f0, f299 FROM wide WHERE f299 > 0").fetchall() == [(None, 299)]
    with Store(home / "store") as store:
        assert [
            damage for name in store.tables() for damage in inspection.verify(store, name)
        ] == []
    assert indexes == {file: file.read_bytes() for file in indexes}


def test_positions_and_tokens_are_remembered(home):
    with Store(home / "store") as store, Consumer(store, "wide", group="alerts") as consumer:
        assert consumer.poll() is None
    with Engine(home) as engine, Flow(engine, "copy"):
        engine.append("wide", [{"f0": 1}])
        eventually(lambda: len(engine.read_table("copy")) > 300)
        assert len(engine.read_table("copy")) == 301
    tokens = Tokens.of_home(home)
    assert tokens.find(TOKEN) == Caller("reader", "read", ["logs"])
    tokens.close()
