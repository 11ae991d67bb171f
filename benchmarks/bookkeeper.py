"""A real Apache BookKeeper on loopback: ZooKeeper and three bookies, with fsync on."""

import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import orjson

from tests.support.maven import class_path
from tests.support.services import eventually, free_ports

VERSION = "4.18.2"

_ARTIFACTS = (
    ("org.apache.bookkeeper", "bookkeeper-server", VERSION),
    # ZooKeeper's server needs these, and leaves them to whoever runs it.
    ("io.dropwizard.metrics", "metrics-core", "4.1.12.1"),
    ("org.xerial.snappy", "snappy-java", "1.1.10.5"),
)
_OPENED = [f"--add-opens=java.base/{name}=ALL-UNNAMED" for name in ("java.io", "java.nio")]

Appends = Callable[[Path, int, int, int], list[float]]
"""Given lines, a batch's size, how many at once and in all: the seconds in all, and for each."""


@contextmanager
def bookkeeper(folder: Path) -> Iterator[Appends]:
    listed = "".join(
        f"<dependency><groupId>{group}</groupId><artifactId>{name}</artifactId>"
        f"<version>{version}</version></dependency>"
        for group, name, version in _ARTIFACTS
    )
    jars = class_path(f"bookkeeper-{VERSION}", f"<dependencies>{listed}</dependencies>")
    java = ["java", "-Xmx2g", "-Djava.net.preferIPv4Stack=true", *_OPENED, "-cp", jars]
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=folder)))

        def configured(name: str, **settings: object) -> Path:
            (scratch / name).write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
            return scratch / name

        def start(port: int, *arguments: str | Path) -> None:
            log = stack.enter_context((scratch / f"{port}.log").open("w"))
            process = stack.enter_context(
                subprocess.Popen([*java, *arguments], stdout=log, stderr=log)
            )
            stack.callback(process.kill)
            eventually(lambda: _is_listening(port) or process.poll() is not None)
            if process.poll() is not None:
                raise SystemExit(Path(log.name).read_text()[-3000:])

        first, *ports = free_ports(4)
        uri = f"zk+hierarchical://127.0.0.1:{first}/ledgers"
        own = configured(
            "zk", dataDir=scratch / "zk-data", clientPortAddress="127.0.0.1", clientPort=first
        )
        start(
            first,
            "-Dzookeeper.admin.enableServer=false",
            "org.apache.zookeeper.server.ZooKeeperServerMain",
            own,
        )
        for port in ports:
            own = configured(
                str(port),
                metadataServiceUri=uri,
                bookiePort=port,
                listeningInterface="lo",
                advertisedAddress="127.0.0.1",
                allowLoopback="true",
                journalDirectories=scratch / f"journal{port}",
                ledgerDirectories=scratch / f"ledgers{port}",
                ledgerStorageClass="org.apache.bookkeeper.bookie.storage.ldb.DbLedgerStorage",
            )
            if port == ports[0]:
                shell = ["org.apache.bookkeeper.bookie.BookieShell", "-conf", str(own)]
                subprocess.run([*java, *shell, "initnewcluster"], check=True, capture_output=True)
            start(port, "org.apache.bookkeeper.server.Main", "--conf", own)

        def append(lines: Path, size: int, at_once: int, count: int) -> list[float]:
            program = Path(__file__).with_name("BookKeeperAppends.java")
            command = [*java, program, uri, lines, *map(str, (size, at_once, count))]
            said = subprocess.check_output(command).splitlines()
            return list(orjson.loads(next(line for line in said if line.startswith(b"["))))

        yield append


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
