"""The shell, through a real terminal and through pipes."""

import json
import os
import subprocess
from contextlib import contextmanager, suppress

import pexpect
import pyte
import pytest

import opsql
from opsql.interfaces.shell.statements import is_complete, split
from tests.support.server import ENDLESS, OPSQL
from tests.support.services import eventually

EVENTS = [
    {"ts": f"2024-03-01T10:0{n % 5}:00Z", "hostname": "[red]web", "message": f"\x1b[2Jline {n}"}
    for n in range(60)
]


class Terminal:
    def __init__(self, child):
        self.child, self.screen = child, pyte.Screen(100, 40)
        self.stream = pyte.ByteStream(self.screen)
        self.screen.write_process_input = child.send

    def shows(self, words):
        with suppress(pexpect.TIMEOUT):
            self.stream.feed(self.child.read_nonblocking(2**16, 0))
        return words in "\n".join(line.rstrip() for line in self.screen.display) + "\n"

    def types(self, keys, words):
        self.child.send(keys)
        try:
            eventually(lambda: self.shows(words), 30)
        except AssertionError:
            pytest.fail("\n".join(self.screen.display))

    def runs(self, text, words):
        self.types(f"\x0c{text}\r", words)
        self.types("", "\nopsql>\n")


@contextmanager
def terminal(tmp_path, *arguments, **variables):
    variables |= {
        "TERM": "xterm-256color",
        "XDG_STATE_HOME": str(tmp_path),
        "PAGER": "sed s/^/paged:/",
    }
    command = [str(part) for part in (OPSQL, "shell", *arguments)]
    with pexpect.spawn(
        command[0], command[1:], env=os.environ | variables, dimensions=(40, 100)
    ) as child:
        shell = Terminal(child)
        shell.types("", "opsql>")
        yield shell
        child.sendeof()
        child.expect(pexpect.EOF)
    assert child.exitstatus == 0


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_session_in_a_terminal(tmp_path, is_remote, request):
    server = request.getfixturevalue("server") if is_remote else None
    with server.connect() if server else opsql.connect(tmp_path) as conn:
        conn.append("shell_logs", EVENTS)
    place = ("--url", server.url) if server else ("--home", tmp_path)
    with terminal(tmp_path, *place, OPSQL_TOKEN=server.token if server else "") as shell:
        shell.runs("source=shell_logs | head 1", r"│ [red]web │ \u001b[2Jline 0 │")
        assert shell.shows("1 row in ")
        shell.runs("SELECT count(*) + 1\rFROM shell_logs;", " 61 │")
        assert shell.screen.buffer[0][len("opsql> ")].fg != "default"
        shell.types("\x0c\x1b[A", "... FROM shell_logs;")
        shell.types("\x03", "\nopsql>\n")

        shell.types("\x0csource=shell_l", "shell_logs  table")
        shell.types("\t | top hostn", "hostname  varchar")
        shell.types("\t", "source=shell_logs | top hostname")
        shell.types(" \r", " 60 │")

        shell.runs("source=shell_logs | timechart span=1m count()", "12│████")
        shell.runs("source=shell_logs", "paged:")
        shell.runs("source=shell_logs | top hots", "did you mean")
        shell.runs("\\x\rsource=shell_logs | head 1", "hostname | [red]web")

        shell.types(f"\x0c{' '.join(ENDLESS.split())};\r", "Ctrl-C cancels")
        shell.types("\x03", "the query was cancelled")
        shell.runs("DELETE FROM shell_logs WHERE message = 'hunter2';", "0 rows changed")
    history = tmp_path / "opsql" / "history"
    assert history.stat().st_mode & 0o777 == 0o600
    assert "top hots" in history.read_text()
    assert "hunter2" not in history.read_text()


def test_a_script_stops_at_its_first_failure(tmp_path):
    script = "\ufeffCREATE TABLE t AS SELECT ';' AS a;\r\n-- a note\r\n"
    script += "source=t\r\n| fields a\r\nSELECT b;SELECT 2"
    command = [OPSQL, "shell", "--home", tmp_path, "--format", "jsonl"]
    done = subprocess.run(command, input=script.encode(), capture_output=True)
    assert (done.returncode, json.loads(done.stdout)) == (1, {"a": ";"})
    assert b"Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("text", "statements"),
    [
        ("SELECT 1;SELECT\n';' -- ;\n;", ["SELECT 1", "SELECT\n';' -- ;"]),
        (
            "source=a can't\nsource=b |\n head\n | top x",
            ["source=a can't", "source=b |\n head\n | top x"],
        ),
        (
            'source=a [\nsource=b "\\";\n"\n]\n\\d a\n',
            ['source=a [\nsource=b "\\";\n"\n]', "\\d a"],
        ),
        (" ; /* nothing */ ", []),
    ],
)
def test_splitting(text, statements):
    assert [statement for statement, _ in split(text)] == statements


def test_what_enter_runs():
    assert all(map(is_complete, ["", "source=a", "SELECT 1;", "SELECT 1\n", "SHOW TABLES", "\\q"]))
    assert not any(map(is_complete, ["SELECT 1", "source=a |", "source=a (x", "SELECT ';"]))
