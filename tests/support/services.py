"""Real servers for tests and benchmarks: installed from conda-forge, and run on loopback."""

import fcntl
import os
import pwd
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from urllib.parse import urlsplit

import urllib3

CHECKOUT = Path(__file__).parents[2]
SERVICES = CHECKOUT / ".services"
OPENSEARCH_VERSION = os.environ.get("OPSQL_TEST_OPENSEARCH_VERSION", "3.5")
START_SECONDS = 300


def install(name, *packages):
    """The folder `.services/<name>`, holding these conda-forge packages."""
    prefix = SERVICES / name
    SERVICES.mkdir(exist_ok=True)
    with (SERVICES / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        finished = prefix / ".installed"
        if not finished.exists():
            if shutil.which("micromamba") is None:
                raise RuntimeError(f"micromamba must be on PATH, to install {name} for the tests")
            shutil.rmtree(prefix, ignore_errors=True)
            create = ["micromamba", "create", "--yes", "--quiet", "--prefix", prefix]
            channel = ["--override-channels", "--channel", "conda-forge"]
            subprocess.run([*create, *channel, *packages], check=True)
            finished.touch()
    return prefix


def given_or_started(variable, start):
    url = os.environ.get(variable)
    if url and urlsplit(url).hostname not in ("127.0.0.1", "localhost", "::1"):
        raise RuntimeError(f"{variable} must name a server on loopback")
    return nullcontext(url) if url else start()


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in held]


@contextmanager
def running(command, *, ready_url, log, **popen):
    """Run a server until the block ends, which begins once `ready_url` answers 200."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **popen
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not _answers(ready_url):
            if process.poll() is not None or time.monotonic() > deadline:
                ending = log.read_text(errors="replace")[-4000:]
                raise RuntimeError(f"{command[0]} did not start:\n{ending}")
            time.sleep(0.2)
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(20)
        process.kill()
        process.wait()


def _answers(url):
    try:
        return urllib3.request("GET", url, timeout=5, retries=False).status == 200
    except urllib3.exceptions.HTTPError:
        return False


@contextmanager
def opensearch_server(heap="512m", version=OPENSEARCH_VERSION):
    """An empty single-node OpenSearch. Yields its URL."""
    prefix = install(f"opensearch-{version}", f"opensearch={version}")
    # OpenSearch refuses root, and `nobody` may be unable to reach the checkout or root's TMPDIR.
    as_root = os.geteuid() == 0
    with tempfile.TemporaryDirectory(
        prefix="opsql-opensearch-", dir="/tmp" if as_root else None
    ) as name:
        scratch = Path(name)
        if as_root:
            prefix = _mirror(prefix, scratch / "prefix")
        home = (prefix / "bin/opensearch").resolve().parents[1]
        for expected in ("plugins", "extensions"):
            (home / expected).mkdir(exist_ok=True)
        config = shutil.copytree(home / "config", scratch / "config")
        options = (config / "jvm.options").read_text().splitlines(keepends=True)
        (config / "jvm.options").write_text("".join(o for o in options if "logs/" not in o))
        (scratch / "tmp").mkdir()

        http_port, transport_port = free_ports(2)
        settings = {
            "discovery.type": "single-node",
            "network.host": "127.0.0.1",
            "http.port": http_port,
            "transport.port": transport_port,
            "path.data": scratch / "data",
            "path.logs": scratch / "logs",
            "cluster.routing.allocation.disk.threshold_enabled": "false",
        }
        url = f"http://127.0.0.1:{http_port}"
        with running(
            [home / "bin/opensearch", *(f"-E{key}={value}" for key, value in settings.items())],
            ready_url=f"{url}/_cluster/health?wait_for_status=yellow&timeout=1s",
            log=scratch / "output.log",
            cwd=scratch,
            env={
                "PATH": os.defpath,
                "OPENSEARCH_JAVA_HOME": prefix / "lib/jvm",
                "OPENSEARCH_JAVA_OPTS": f"-Xms{heap} -Xmx{heap}",
                "OPENSEARCH_PATH_CONF": config,
                "OPENSEARCH_TMPDIR": scratch / "tmp",
            },
            **(_hand_to_nobody(scratch) if as_root else {}),
        ):
            yield url


def _mirror(source, target):
    def link_or_copy(file, place):
        # A link shares its mode with the package cache, so only a readable file may be one.
        with suppress(OSError):
            if Path(file).stat().st_mode & 0o004:
                return os.link(file, place)
        return Path(shutil.copy(file, place)).chmod(0o755)

    return shutil.copytree(source, target, symlinks=True, copy_function=link_or_copy)


def _hand_to_nobody(scratch):
    nobody = pwd.getpwnam("nobody")
    folders = [folder for folder, _, _ in os.walk(scratch)]
    for path in [*folders, *(scratch / "config").iterdir()]:
        os.chown(path, nobody.pw_uid, nobody.pw_gid)
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


@contextmanager
def clickhouse_server(folder=None):
    """Embedded ClickHouse behind an HTTP front, with its data in `folder`. Yields its URL."""
    with tempfile.TemporaryDirectory(prefix="opsql-clickhouse-") as name:
        (port,) = free_ports(1)
        url = f"http://127.0.0.1:{port}"
        front = Path(__file__).with_name("services_clickhouse.py")
        with running(
            [sys.executable, "-P", front, str(port), folder or Path(name, "data")],
            ready_url=f"{url}/ping",
            log=Path(name, "output.log"),
        ):
            yield url


def eventually(condition, seconds=60):
    """Wait for what a server does in its own time."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.05)
