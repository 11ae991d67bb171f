"""A home with pipelines, and ways to run them, wait for them and cut them off."""

import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from opsql.engine.engine import Engine
from opsql.engine.flows import Flow
from opsql.storage.segments import unpack_sparse


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return result


class Home:
    def __init__(self, folder, stack):
        self.folder, self.stack, self.reports, self.flows = folder, stack, [], []

    def configure(self, config, script=None):
        """The text follows `[pipelines.p]`."""
        named = "script = 'p.dsl'\n" if script else ""
        (self.folder / "opsql.toml").write_text(f"[pipelines.p]\n{named}{config}")
        if script:
            (self.folder / "p.dsl").write_text(script)
        self.engine = self.stack.enter_context(Engine(self.folder))

    def start(self):
        self.flows.append(self.stack.enter_context(Flow(self.engine, "p", self.reports.append)))
        return self.flows[-1]

    def write_through_kills(self, topic, kills):
        """Gives how many messages were written, the last of them after the last kill."""
        written = 0
        for _ in range(kills):
            runner, stored = self.spawn(), len(self.rows())
            while len(self.rows()) < stored + 100:
                topic.write(range(written, written := written + 10))
                time.sleep(0.03)
            runner.kill()
            runner.wait()
        topic.write(range(written, written := written + 10))
        return written

    def spawn(self):
        command = [
            Path(sys.executable).with_name("opsql"),
            "pipeline",
            "run",
            "--home",
            self.folder,
        ]
        runner = self.stack.enter_context(
            subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        )
        self.stack.callback(runner.kill)
        assert "running p" in (line := runner.stderr.readline()), line + runner.stderr.read()
        return runner

    def write(self, text, name="in.log"):
        with (self.folder / name).open("a") as file:
            file.write(text)

    def rows(self, table="p"):
        for flow in self.flows:
            assert flow.failure is None, repr(flow.failure)
        if (snapshot := self.engine.store.store.snapshot(table)) is None:
            return []
        with snapshot:
            sealed = [unpack_sparse(b) for segment in snapshot.segments for b in segment.batches()]
            rows = [row for batch in [*sealed, *snapshot.unsealed()] for row in batch.to_pylist()]
        return sorted(rows, key=lambda row: row["_position"])

    def values(self, field, count, table="p"):
        """Once the table has at least so many rows."""
        eventually(lambda: len(self.rows(table)) >= count)
        return [row.get(field) for row in self.rows(table)]

    def await_report(self, words):
        return eventually(lambda: next((line for line in self.reports if words in line), None))


@pytest.fixture
def home(tmp_path):
    with ExitStack() as stack:
        home = Home(tmp_path, stack)
        yield home
        print(*home.reports, *(flow.failure for flow in home.flows), sep="\n")


def numbered(numbers):
    return "".join(f'{{"n": {n}, "message": "event {n}"}}\n' for n in numbers)


class Relay:
    """Stands before a real server on loopback. While `is_down`, it hangs up on every client.

    After a request that holds `lose_reply_to`, the server does its work and is not heard.
    """

    def __init__(self, url):
        self.server_url, self.is_down, self.lose_reply_to, self.lost_replies = url, False, None, 0
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"

    def serve(self):
        with suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                threading.Thread(target=self.connect, args=[client], daemon=True).start()

    def connect(self, client):
        address, doomed = ("127.0.0.1", urlsplit(self.server_url).port), []
        with client, suppress(OSError), socket.create_connection(address) as server:
            threading.Thread(target=self.ask, args=[client, server, doomed], daemon=True).start()
            while (reply := server.recv(2**16)) and not self.is_down and not doomed:
                client.sendall(reply)
            self.lost_replies += bool(reply and doomed)
            client.shutdown(socket.SHUT_RDWR)

    def ask(self, client, server, doomed):
        with suppress(OSError):
            while (request := client.recv(2**16)) and not self.is_down:
                if (words := self.lose_reply_to) and words in request:
                    self.lose_reply_to = None
                    doomed.append(True)
                server.sendall(request)
            server.shutdown(socket.SHUT_RDWR)


@contextmanager
def relayed(url):
    relay = Relay(url)
    threading.Thread(target=relay.serve, daemon=True).start()
    with relay.listener:
        yield relay
        relay.listener.shutdown(socket.SHUT_RDWR)
