import json
from datetime import UTC, datetime

import pytest

NOON = datetime(2024, 3, 1, 12, tzinfo=UTC)

JAVA = """2024-03-01 12:00:00,000 ERROR request failed
java.lang.IllegalStateException: closed
\tat com.example.Pool.take(Pool.java:10)
Caused by: java.io.IOException: reset
\tat com.example.Socket.read(Socket.java:5)
\t... 3 more"""
PYTHON = """ERROR:root:request failed
Traceback (most recent call last):
  File "app.py", line 3, in <module>
    main()
KeyError: 'a'
During handling of the above exception, another exception occurred:
Traceback (most recent call last):
  File "app.py", line 5, in <module>
    raise Stop
app.Stop"""
GO = """panic: runtime error: index out of range
goroutine 1 [running]:
main.(*Pool).take(0x1, {0x2, 0x3})
\t/src/pool.go:12 +0x1d
created by main.main in goroutine 1
\t/src/main.go:8 +0x25"""
NODE = """TypeError: x is not a function
    at take (/src/pool.js:1:2)
    at main (/src/main.js:3:4)"""
BARE_JAVA = "java.lang.Error: again\n\tat a.B.c(B.java:1)"


@pytest.mark.parametrize("in_blocks", [False, True])
def test_a_stack_trace_stays_one_event(home, in_blocks, request):
    if in_blocks:
        request.getfixturevalue("small_blocks")
    events = ["before", "  merely indented", JAVA, BARE_JAVA, PYTHON, "after", GO, NODE, "last"]
    home.write("a.log", "\r\n".join("\n".join(events).split("\n")))
    home.ingest("a.log")
    assert home.lines() == events


@pytest.mark.parametrize(
    ("line", "fields"),
    [
        (
            "<34>1 2024-03-01T12:00:00Z web sshd 42 - - login failed",
            {"host": "web", "program": "sshd", "pid": 42, "severity": "crit"},
        ),
        ("2024-03-01T13:00:00+01:00 web cron[7]: started", {"host": "web", "program": "cron"}),
        (
            '10.0.0.1 - - [01/Mar/2024:13:00:00 +0100] "GET /a HTTP/1.1" 404 12 "-" "curl/8"',
            {"client": "10.0.0.1", "method": "GET", "path": "/a", "status": 404, "bytes": 12},
        ),
        ("2024/03/01 13:00:00 [error] 9#9: *1 open() failed", {"level": "error", "pid": 9}),
        ("[Fri Mar 01 13:00:00 2024] [notice] resuming", {"level": "notice"}),
        ('time=2024-03-01T12:00:00Z level=warn msg="too slow"', {"msg": "too slow"}),
        ("2024-03-01 13:00:00,000 INFO [main] a.B: started", {}),
        ("2024-03-01T12:00:00Z INFO server: started", {"host": None}),
        ("[worker 1] Mar 1, 2024 1:00:00 PM started", {}),
    ],
)
def test_common_formats_get_their_time_and_fields(home, line, fields):
    home.write("a.log", f"{line}\n{line}\nnot like the others\n")
    home.ingest("a.log", zone="Europe/Paris")
    first, _, odd = home.rows("t", "_time")
    expected = {"message": line, "_time": NOON, **fields}
    assert {name: first.get(name) for name in expected} == expected
    assert odd.keys() == {"message", "_time"}


def cri(text, whole=True):
    return f"2024-03-01T12:00:00.000000000Z stderr {'F' if whole else 'P'} {text}"


def docker(text, whole=True):
    event = {"log": text + "\n" * whole, "stream": "stderr", "time": "2024-03-01T12:00:00Z"}
    return json.dumps(event, separators=(",", ":"))


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("wrap", [cri, docker])
def test_container_logs_are_unwrapped_and_joined(home, wrap):
    lines = [wrap("a lo", False), wrap("ng line"), *map(wrap, JAVA.split("\n")), "stray"]
    home.write("a.log", "\n".join(lines))
    home.ingest("a.log")
    own = {"time": NOON, "stream": "stderr"}
    events = [own | {"message": "a long line"}, own | {"message": JAVA}, {"message": "stray"}]
    assert home.rows() == events


def test_json_within_a_container_log_gets_its_fields(home):
    texts = ['{"message":"slow","http":{"status":500},"stream":7}', "{not JSON}", "text", "end"]
    home.write("a.log", "".join(cri(text) + "\n" for text in texts))
    home.ingest("a.log")
    own = {"time": NOON, "stream": "stderr"}
    assert home.rows()[0] == own | {"message": "slow", "http.status": 500, "message.stream": 7}
    assert home.lines()[1:] == texts[1:]
