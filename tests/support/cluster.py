"""A real cluster on loopback: etcd, an S3 server, and bookies that are processes of their own."""

import os
import signal
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import pytest
from pyarrow import fs

from opsql.engine.config import load_config
from opsql.storage.store import Store
from tests.support.server import OPSQL
from tests.support.services import eventually, free_ports, install, running

ACCESS_KEY, SECRET_KEY, BUCKET = "tester", "a-test-password", "opsql"
SECRET = "known to every node"

# The keys are always given, and the AWS SDK must never look for a cloud's own.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


class Etcd:
    def __init__(self, folder):
        self.folder, (port, self._peer_port) = folder, free_ports(2)
        self.url, self._stack = f"http://127.0.0.1:{port}", ExitStack()

    def start(self):
        self.stop()
        peer = f"http://127.0.0.1:{self._peer_port}"
        options = {
            "data-dir": self.folder / "data",
            "listen-client-urls": self.url,
            "advertise-client-urls": self.url,
            "listen-peer-urls": peer,
            "initial-advertise-peer-urls": peer,
            "initial-cluster": f"default={peer}",
        }
        command = [
            install("etcd", "etcd") / "bin/etcd",
            *(f"--{k}={v}" for k, v in options.items()),
        ]
        self.process = self._stack.enter_context(
            running(command, ready_url=f"{self.url}/health", log=self.folder / "output.log")
        )

    def stop(self):
        self._stack.close()


@contextmanager
def etcd_server():
    with tempfile.TemporaryDirectory(prefix="opsql-etcd-") as name:
        server = Etcd(Path(name))
        try:
            server.start()
            yield server
        finally:
            server.stop()


@dataclass
class S3:
    url: str
    process: subprocess.Popen

    @property
    def system(self):
        keys = {"access_key": ACCESS_KEY, "secret_key": SECRET_KEY, "region": "us-east-1"}
        return fs.S3FileSystem(endpoint_override=self.url, allow_bucket_creation=True, **keys)

    def keys(self, prefix):
        chosen = fs.FileSelector(f"{BUCKET}/{prefix}", allow_not_found=True, recursive=True)
        return sorted(found.path for found in self.system.get_file_info(chosen) if found.is_file)

    def config(self, prefix):
        return (
            f'[store.objects]\nurl = "s3://{BUCKET}/{prefix}"\nendpoint = "{self.url}"\n'
            f'access_key = "{ACCESS_KEY}"\nsecret_key = "{SECRET_KEY}"\n'
        )


@contextmanager
def s3_server():
    with tempfile.TemporaryDirectory(prefix="opsql-s3-") as name:
        (port,) = free_ports(1)
        url, program = f"http://127.0.0.1:{port}", install("minio", "minio-server") / "bin/minio"
        with running(
            [program, "server", Path(name, "data"), "--address", f"127.0.0.1:{port}"],
            ready_url=f"{url}/minio/health/cluster",
            log=Path(name, "output.log"),
            env={
                "HOME": name,
                "PATH": os.defpath,
                "MINIO_ROOT_USER": ACCESS_KEY,
                "MINIO_ROOT_PASSWORD": SECRET_KEY,
                "MINIO_UPDATE": "off",
                "MINIO_BROWSER": "off",
            },
        ) as process:
            server = S3(url, process)
            server.system.create_dir(BUCKET)
            yield server


class Bookie:
    def __init__(self, cluster, name, *options, port=None):
        self.name, self.home, self.options = name, cluster.home(name), options
        self.port, self.process = port or free_ports(1)[0], None
        self.log = self.home / "output.log"

    def start(self):
        command = [OPSQL, "--home", self.home, "bookie", "--name", self.name, *self.options]
        with self.log.open("w") as output:
            self.process = subprocess.Popen([*command, "--port", str(self.port)], stderr=output)
        return self

    def ready(self):
        eventually(lambda: "serving" in self.log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def files(self):
        return sorted(self.home.glob("bookie/ledgers/*"))


class Cluster:
    def __init__(self, folder, etcd, s3, settings=""):
        self.folder, self.etcd, self.s3, self.name = folder, etcd, s3, uuid4().hex
        self.bookies = {}
        self.config = (
            f'[cluster]\nname = "{self.name}"\netcd = ["{etcd.url}"]\nsecret = "{SECRET}"\n'
            f"{settings}\n{s3.config(self.name)}"
        )

    def home(self, name="admin"):
        home = self.folder / name
        if not home.exists():
            home.mkdir(parents=True)
            (home / "opsql.toml").write_text(self.config)
        return home

    def store(self, name="admin"):
        return Store(self.home(name) / "store", load_config(self.home(name)).store)

    def add(self, names, *options, online=True, port=None):
        self.bookies |= {name: Bookie(self, name, *options, port=port).start() for name in names}
        for name in names:
            self.bookies[name].ready()
        if online:
            self.command("cluster", "online", *names)

    def command(self, *arguments, home="admin", fails=False):
        command = [OPSQL, "--home", self.home(home), *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert (done.returncode != 0) == fails, done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done.stderr if fails else done.stdout

    def close(self):
        for bookie in self.bookies.values():
            bookie.kill()


@contextmanager
def paused(process):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


@pytest.fixture(scope="session")
def etcd():
    with etcd_server() as server:
        yield server


@pytest.fixture(scope="session")
def s3():
    with s3_server() as server:
        yield server


@pytest.fixture
def new_cluster(tmp_path, etcd, s3):
    made = []

    def make(bookies="abc", settings=""):
        made.append(Cluster(tmp_path, etcd, s3, settings))
        if bookies:
            made[-1].add(bookies)
        return made[-1]

    yield make
    for cluster in made:
        cluster.close()
        assert not any("Traceback" in b.log.read_text() for b in cluster.bookies.values())
