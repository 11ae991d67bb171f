"""A real cluster as its admins and users meet it."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import opsql
from opsql.engine.access import Access
from opsql.engine.engine import Engine
from opsql.engine.intake.intake import Intake
from opsql.engine.intake.recent_ids import RecentIds
from opsql.errors import OperationalError
from opsql.storage.cluster.etcd import EtcdMetadata
from opsql.storage.cluster.leases import ExpiredError
from opsql.storage.metadata import ABSENT, MOST_CHANGES
from opsql.storage.settings import Cluster as Settings
from tests.support.cluster import SECRET, etcd_server
from tests.support.ledgers import events, numbers
from tests.support.server import serving
from tests.support.services import SERVICES, free_ports

pytestmark = pytest.mark.cluster


def bulk(server, ids):
    lines = (b'{"create":{"_id":"%d"}}\n{"n":%d,"message":"sent in bulk"}\n' % (n, n) for n in ids)
    return server.post("/logs/_bulk", b"".join(lines))


def test_any_server_takes_writes_and_queries(new_cluster):
    cluster = new_cluster()
    with serving(cluster.home("one")) as one, serving(cluster.home("two"), token=one.token) as two:
        assert "#token" not in two.link

        def send(server):
            for start in range(0, 3000, 100):
                bulk(server, range(start, start + 100))
                other = two if server is one else one
                assert other.rows(f"source=logs n={start} | stats count()") == [(1,)]

        with ThreadPoolExecutor() as pool:
            list(pool.map(send, (one, two)))
        one.connect().execute("CREATE VIEW low AS SELECT n FROM logs WHERE n < 10")
        reader = one.new_token("reader")
        for _ in ("in ledgers", "in segments"):
            assert two.rows("source=logs bulk | stats count(), dc(n)") == [(3000, 3000)]
            assert two.connect(reader).execute("SELECT count(*) FROM low").fetchall() == [(10,)]
            cluster.command("store", "compact", "logs")
        two.connect().execute("DELETE FROM logs WHERE n >= 5")
        assert one.rows("SELECT count(*) FROM low") == [(5,)]
        one.command("token", "revoke", "reader")
        assert two.request("GET", "/api/v1/queries", token=reader).status == 401
        two.connect().execute("DROP TABLE logs")
        one.append("logs", [{"n": 7}])
        assert two.rows("SELECT n FROM logs") == [(7,)]
    assert cluster.s3.keys(cluster.name) == []


def test_a_retried_id_is_stored_once_even_if_the_lock_lapses(new_cluster, monkeypatch):
    cluster, among = new_cluster(), RecentIds.among
    rows, ids = events([1, 2]).select(["n"]), events([1, 2])["n"].cast("string")
    with Engine(cluster.home("one")) as one, Engine(cluster.home("two")) as two:

        def paused_after_looking(recent, wanted):
            found = among(recent, wanted)
            monkeypatch.undo()
            one.store.store.site.locks.abandon("user/ids logs")
            Intake(two, {}).store("logs", [rows[:1]], Access(), ids=ids[:1])
            return found

        monkeypatch.setattr(RecentIds, "among", paused_after_looking)
        assert Intake(one, {}).store("logs", [rows], Access(), ids=ids).repeated == {"1"}
        assert one.read_table("logs")["n"].to_pylist() == [1, 2]


def test_a_bookie_serves_only_once_it_is_online_and_only_with_the_secret(new_cluster):
    cluster = new_cluster("ab")
    cluster.add("c", online=False)
    assert "until `opsql cluster online c`" in cluster.bookies["c"].log.read_text()
    with cluster.store() as store:
        with pytest.raises(OperationalError, match="needs 3 online bookies, and the cluster has 2"):
            store.append("logs", events([0]))
        cluster.command("cluster", "online", "c")
        store.append("logs", events([0]))
    assert "unknown bookie 'x'" in cluster.command("cluster", "online", "x", fails=True)
    cluster.bookies["c"].process.terminate()
    assert cluster.bookies["c"].process.wait(30) == 0
    status = [line.split() for line in cluster.command("cluster", "status").splitlines()]
    assert [line[:3] for line in status[1:4]] == [
        ["a", "online", "up"],
        ["b", "online", "up"],
        ["c", "online", "down"],
    ]
    assert (status[5][-3:], status[7][0], status[7][-1]) == (["1", "of", "1"], "logs", "c")
    twin = cluster.command("bookie", "--name", "a", "--port", "0", home="a", fails=True)
    assert "another bookie is using" in twin
    cluster.config = cluster.config.replace(SECRET, "not what the others know")
    refusal = cluster.command("query", "source=logs", home="stranger", fails=True)
    assert "secret is wrong" in refusal
    assert "what the others know" not in refusal


def test_bookies_use_tls(new_cluster, tmp_path):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=bookie -days 2".split()
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([*make, *names], check=True, capture_output=True)
    trust = f'ca_file = "{certificate}"'
    cluster = new_cluster("", settings=trust)
    cluster.add("abc", "--tls-cert", certificate, "--tls-key", key)
    with cluster.store() as store:
        store.append("logs", events([0]))
        assert numbers(store) == [0]
    assert cluster.command("cluster", "status").count("grpc+tls://") == 3
    cluster.config = cluster.config.replace(trust, "")
    refusal = cluster.command("query", "source=logs", home="wary", fails=True)
    assert "no answer from bookie" in refusal


def test_a_home_moves_into_a_cluster_and_a_backup_comes_out(new_cluster, tmp_path):
    cluster, log = new_cluster(), tmp_path / "app.log"
    (config := cluster.home("old") / "opsql.toml").unlink()
    log.write_text("one\ntwo\n")
    cluster.command("ingest", log, "--table", "logs", home="old")
    token = cluster.command("token", "create", "reader", "--role", "read", home="old").strip()
    with opsql.connect(config.parent) as connection:
        connection.append("logs", [{"message": "three"}])
        connection.execute("CREATE VIEW lines AS SELECT message FROM logs ORDER BY _position")
        config.write_text(cluster.config)
        assert "another process" in cluster.command("cluster", "import", home="old", fails=True)
    assert "cluster import" in cluster.command("query", "source=logs", home="old", fails=True)
    cluster.command("cluster", "import", home="old")
    log.write_text("one\ntwo\nfour\n")
    cluster.command("ingest", log, "--table", "logs", home="old")
    expected = [("one",), ("two",), ("three",), ("four",)]
    with serving(cluster.home("new"), token=token) as server:
        assert server.rows("SELECT * FROM lines") == expected
    cluster.command("store", "backup", tmp_path / "backup", home="elsewhere")
    (cluster.home("single") / "opsql.toml").unlink()
    cluster.command("store", "restore", tmp_path / "backup", home="single")
    with serving(cluster.home("single"), token=token) as server:
        assert server.rows("SELECT * FROM lines") == expected


def test_etcd_keeps_the_contract_of_the_metadata(etcd):
    (unused,) = free_ports(1)
    metadata = EtcdMetadata(Settings((f"http://127.0.0.1:{unused}", etcd.url), SECRET, "contract"))
    many = {f"data/{n}": bytes(600 * (n % 2)) for n in range(2 * MOST_CHANGES)}
    assert metadata.swap({"data/0": ABSENT}, many | {"data0": b"beside", "日志": b"x"})
    assert {key: record.value for key, record in metadata.scan("data/").items()} == many
    version = metadata.version("data/0")
    assert not metadata.swap({"data/0": ABSENT}, {"data/1": None})
    assert metadata.swap({"data/0": version}, dict.fromkeys(many))
    assert not metadata.swap({"data/0": version}, {"data/0": b""})
    assert (metadata.scan("data/"), metadata.get("日志").value) == ({}, b"x")
    lease = metadata.grant(5)
    assert metadata.swap_leased({}, {"leased": b""}, lease) == metadata.version("leased") > version
    assert metadata.keep_alive(lease)
    metadata.revoke(lease)
    assert (metadata.keep_alive(lease), metadata.get("leased")) == (False, None)
    with pytest.raises(ExpiredError):
        metadata.swap_leased({}, {"leased": b""}, lease)


def test_etcd_may_ask_for_a_password():
    with etcd_server() as etcd:
        for step in ("user add root:hunter2", "user grant-role root root", "auth enable"):
            control = [SERVICES / "etcd/bin/etcdctl", f"--endpoints={etcd.url}"]
            subprocess.run([*control, *step.split()], check=True, capture_output=True)
        settings = Settings((etcd.url,), SECRET, etcd_user="root", etcd_password="hunter2")
        metadata = EtcdMetadata(settings)
        assert metadata.keep_alive(metadata.grant(5))
        metadata._token = {"Authorization": "expired.1"}
        assert metadata.swap({"key": ABSENT}, {"key": b""})
        with pytest.raises(OperationalError, match="authentication failed"):
            EtcdMetadata(replace(settings, etcd_password="wrong"))
