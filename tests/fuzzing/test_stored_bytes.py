"""Damage to a store's files gives the same answer or an error, and never another answer."""

import shutil

import pytest

import opsql
from opsql.errors import CorruptionError
from opsql.storage.cluster import wire
from opsql.storage.ledgers.bookie import Entry
from tests.support.cluster_simulation import SECRET, World
from tests.support.fuzzing import EFFORTS, Findings, mutated_bytes

pytestmark = pytest.mark.parametrize("effort", EFFORTS)

QUERIES = [
    "source=logs | sort n",
    'source=logs "event 7" | stats count()',
    "source=logs host=web-1 | stats count(), max(n) by host",
]


def answers(home):
    with opsql.connect(home) as connection:
        return [connection.execute(query).fetchall() for query in QUERIES]


@pytest.mark.parametrize("suffix", ["ledger", "index", "parquet"])
def test_a_damaged_file(tmp_path, suffix, effort):
    sound, home = tmp_path / "sound", tmp_path / "damaged"
    with opsql.connect(sound) as connection:
        for n in range(0, 300, 100):
            rows = [
                {"n": n + k, "host": f"web-{k % 3}", "message": f"event {k}"} for k in range(100)
            ]
            connection.append("logs", rows)
            if not n:
                connection.engine.store.store.seal("logs")
    (file,), expected = sound.rglob(f"*.{suffix}"), answers(sound)
    for data in mutated_bytes(file.read_bytes(), 25 * effort):
        shutil.rmtree(home, ignore_errors=True)
        shutil.copytree(sound, home)
        (home / file.relative_to(sound)).write_bytes(data)
        try:
            assert answers(home) == expected
        except CorruptionError:
            assert suffix != "index", "an index is rebuilt"


def test_calls_to_a_bookie(tmp_path, effort):
    world = World(tmp_path, (1, 1, 1))
    service, findings = world.hosts["a"].service, Findings()
    fields = {"secret": SECRET, "node": service.member.id, "ledger": "0" * 16 + "/1"}
    request = wire.encode(fields | {"numbers": [0, 1]}, [Entry(0, b"head", b"body")])
    for action in ("create", "add", "confirm", "read", "check", "mend"):
        for data in mutated_bytes(request, 100 * effort):
            with findings.trying((action, data)):
                assert "result" in wire.decode(service.answer(action, data))[0]
    findings.check()
