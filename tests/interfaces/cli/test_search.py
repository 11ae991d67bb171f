import gzip
import json
import random
import re
import subprocess
import sys
from contextlib import contextmanager

import pytest

from opsql.interfaces.cli.main import main
from opsql.interfaces.cli.search import plain_words

OPSQL = [sys.executable, "-c", f"from {main.__module__} import main; raise SystemExit(main())"]
LINES = [
    "2024-03-01 12:00:02 WARN Timeout again\n\tat a.B.c(B.java:1)",
    "2024-03-01 12:00:00 ERROR timeout",
    "2024-03-01 12:00:03 INFO timeouts are rare",
    "2024-03-01 12:00:01 INFO read-timeout",
]


@pytest.fixture
def opsql(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPSQL_HOME", str(tmp_path / "home"))

    def run(*arguments, status=0, **files):
        for name, text in files.items():
            (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        assert main(arguments) == status
        captured = capsys.readouterr()
        return captured.err if status else captured.out

    return run


@pytest.mark.parametrize("text", ["timeout", "timeout | head 9", "(timeout OR nowhere)"])
def test_lines_of_a_file_come_newest_first_with_no_set_up(opsql, tmp_path, text):
    found = opsql("search", text, "a", a="\n".join(LINES))
    assert found == f"{LINES[0]}\n{LINES[3]}\n{LINES[1]}\n"
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize("text", ["x", "x | head 9"])
def test_without_times_a_later_line_is_newer(opsql, text):
    assert opsql("search", text, "a", a="x 1\nx 2\ny\nx 3") == "x 3\nx 2\nx 1\n"


def test_a_time_that_cannot_be_read_is_named(tmp_path):
    (tmp_path / "a.csv").write_text("time,message\n45352.5,slow\n")
    done = subprocess.run([*OPSQL, "search", "slow", "a.csv"], cwd=tmp_path, capture_output=True)
    assert b"slow" in done.stdout
    assert b"'45352.5' in 'time' is not a time" in done.stderr


@pytest.mark.parametrize("text", ["slow", "slow | head 9"])
def test_several_files_are_merged_and_named(opsql, text):
    event = {"ts": "2024-03-01T12:00:01.5Z", "msg": "slow", "n": 1, "who": 'a "b"'}
    text_line = "2024-03-01 13:00:02 slow"
    found = opsql(
        *("search", text, "*", "--tz", "Europe/Paris"),
        slow=json.dumps(event),
        b=gzip.compress(f"{text_line}\n2024-03-01 13:00:03 fast\n".encode()),
    )
    assert found.splitlines() == [
        f"b: 2024-03-01T13:00:02.000+01:00 {text_line}",
        'slow: 2024-03-01T13:00:01.500+01:00 slow n=1 who="a \\"b\\""',
    ]


def test_pipes_see_the_fields_of_a_recognised_format(opsql):
    hosts = ["a", "b", "b", "c"]
    log = "".join(f"Mar  1 12:00:00 {h} app[1]: {'ok' if h == 'c' else 'timeout'}\n" for h in hosts)
    found = opsql("search", "timeout | top 5 host", "a", "--format", "csv", a=log)
    assert found.split() == ["host,count", "b,2", "a,1"]


def test_a_word_that_only_a_field_holds_is_found(opsql):
    log = "<11>Mar  1 12:00:00 web app: one\n<14>Mar  1 12:00:00 web app: two\n"
    assert opsql("search", "err", "a", a=log) == "<11>Mar  1 12:00:00 web app: one\n"


def test_a_field_of_skipped_events_is_null_and_a_mistake_is_named(opsql):
    log = '{"m":"x"}\n' * 500 + '{"m":"y","rare":1}\n' + '{"m":"x"}\n' * 5
    assert opsql("search", "nowhere rare=1", "a", a=log) == ""
    assert "did you mean 'rare'" in opsql("search", "rar=1", "a", status=1)
    assert "unknown command" in opsql("search", "x | tpo m", "a", status=1)
    assert "unknown file 'b'" in opsql("search", "x", "b", status=1)


def test_a_file_that_cannot_be_read_fails_the_search_but_hides_no_other(opsql, capsys):
    opsql("search", "x", "a", a="x\n", b="x\n".encode("utf-16"))
    with pytest.warns(UserWarning, match="b: it is UTF-16"):
        assert main(["search", "x", "b", "a"]) == 1
    assert capsys.readouterr().out == "a: x\n"


def test_control_characters_cannot_drive_the_terminal(opsql):
    event = {"message": "x \x1b[2J\r\x9b\u202e\t\nforged", "k\x07": "\x1b]0;\n"}
    found = opsql("search", "x", "a", a=json.dumps({"time": "2024-03-01"} | event))
    assert found == (
        "2024-03-01T00:00:00.000Z x \\u001b[2J\\r\\u009b\\u202e\t\n"
        "  forged k\\u0007=\\u001b]0;\\n\n"
    )


def test_only_the_words_are_highlighted(opsql):
    found = opsql("search", 'tim* "a b"', "a", "--color", "always", a="Time time atim (a-B) a bc")
    assert re.findall("\x1b\\[1;31m(.*?)\x1b\\[0m", found) == ["Time", "time", "a-B"]


def test_a_table_is_searched_too(opsql):
    opsql("ingest", "a", "--table", "logs", a="\n".join(LINES))
    found = opsql("search", "source=logs timeout").splitlines()
    assert found[2:] == [f"2024-03-01T12:00:0{n}.000Z {LINES[at]}" for n, at in ((1, 3), (0, 1))]
    assert opsql("search", "timeout").splitlines() == found


@pytest.mark.parametrize("text", ["a OR b", "not a", "a=1", "a | head", "-a", "/a/", "(a)", 'a"b"'])
def test_anything_but_words_goes_to_the_engine(text):
    assert plain_words(text) is None


@pytest.mark.parametrize("spelling", ["text", "json", "escaped json"])
def test_skipping_loses_no_match(opsql, monkeypatch, spelling):
    monkeypatch.setattr("opsql.engine.ingest.file_search._SCAN_BYTES", 2**14)
    monkeypatch.setattr("opsql.engine.ingest.file_search._TASK_BYTES", 2**15)
    rng = random.Random(1)
    words = {
        "kiss": ["KISS", "\u212aiſs"],
        "éclair": ["ÉCLAIR"],
        "超时": ["超时"],
        "often": ["often"],
    }
    events, holders = [], {word: [] for word in words}
    for number in range(4000):
        word = rng.choices([*words, None], [1, 1, 1, 300 * (number < 400), 400])[0]
        said = rng.choice(words[word]) if word else "kissed"[number % 2 * 3 :]
        frames = "\n\tat a.B" * rng.choice([0, 0, 0, 1, 300 * (word == "kiss")])
        events.append(f"#{number} {'.' * rng.randrange(60)}{frames} {said}{frames}")
        holders.get(word, []).append(str(number))
    if spelling != "text":
        events = [json.dumps({"log": e}, ensure_ascii=spelling != "json") for e in events]
    opsql("search", "a", "a", a=(text := "\n".join(events)), z=gzip.compress(text.encode()))
    for word, numbers in holders.items():
        for name in "az":
            assert re.findall(r"#(\d+)", opsql("search", word, name)) == numbers[::-1]


def test_matches_that_outgrow_memory_are_sorted_by_the_engine(opsql, monkeypatch):
    monkeypatch.setattr("opsql.connectors.files.table.MEMORY_BYTES", 0)
    assert opsql("search", "x", "a", a="x 1\ny\nx 2\n") == "x 2\nx 1\n"


def test_standard_input_and_a_reader_that_leaves():
    script = 'seq 200000 | sed "s/^/x /" | "$@" search x - | head -1'
    done = subprocess.run(["sh", "-c", script, "sh", *OPSQL], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("x 200000\n", "")


@contextmanager
def following(*arguments):
    command = ["timeout", "120", *OPSQL, "search", "--follow", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield lambda count: [process.stdout.readline().split()[-1] for _ in range(count)]
        finally:
            process.terminate()


@pytest.mark.long
@pytest.mark.parametrize("source", [["x", "a"], ["source=logs x"]])
def test_following_shows_the_latest_and_then_each_new_event_once(opsql, tmp_path, source):
    def log(name, *numbers):
        with (tmp_path / name).open("a") as file:
            file.writelines(
                f"2024-03-01 12:00:{n:02} x {n}\n2024-03-01 12:00:00 y\n" for n in numbers
            )
        opsql("ingest", "a", "--table", "logs")

    log("a", *range(12))
    with following(*source) as read:
        assert read(10) == [str(n) for n in range(2, 12)]
        log("a", *range(12, 30))
        assert read(18) == [str(n) for n in range(12, 30)]
        (tmp_path / "a").rename(tmp_path / "a.1")
        log("a", 30)
        assert read(1) == ["30"]
