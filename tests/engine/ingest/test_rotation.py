import gzip
import random
import shutil
import time

import pytest

given_as = pytest.mark.parametrize("name", ["app.log", "app.log*"])


def pack(path):
    path.with_name(path.name + ".gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()


def rotate(home, way):
    """As logrotate does it."""
    # File times move in ticks of a few milliseconds.
    time.sleep(0.012)
    for old in sorted(home.logs.glob("app.log.*"), key=lambda p: -int(p.name.split(".")[2])):
        parts = old.name.split(".")
        old.rename(old.with_name(".".join([*parts[:2], str(int(parts[2]) + 1), *parts[3:]])))
    live, first = home.logs / "app.log", home.logs / "app.log.1"
    shutil.copyfile(live, first) if "copy" in way else live.rename(first)
    if "gzip" in way:
        pack(first)
    home.write("app.log", "", "wb")


WAYS = ["rename", "copy", "rename and gzip", "copy and gzip"]


def test_a_second_run_adds_only_what_is_new(home):
    home.write("app.log", "one\ntwo\n")
    assert home.ingest("app.log").rows["t"] == 2
    assert home.ingest("app.log", "./app.log").rows["t"] == 0
    home.write("app.log", "three\n")
    assert home.ingest("app.log").rows["t"] == 1
    assert home.lines() == ["one", "two", "three"]


@given_as
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("banner", [[], ["started"]])
def test_rotation_neither_doubles_nor_skips(home, name, way, banner):
    written = []

    def log(*lines):
        written.extend(lines)
        home.write("app.log", "".join(f"{line}\n" for line in lines))

    log(*banner)
    home.ingest(name)
    log("before the first rotation")
    rotate(home, way)
    log(*banner, "b")
    home.ingest(name)
    log("before the second")
    rotate(home, way)
    log(*banner, "in a file that no run saw under its first name")
    rotate(home, way)
    log(*banner, "d")
    home.ingest(name)
    assert home.ingest("app.log*").rows["t"] == 0
    assert sorted(home.lines()) == sorted(written)


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(1, 60))]
)
def test_any_history_of_writes_rotations_and_runs(home, seed):
    rng, written = random.Random(seed), []
    home.write("app.log", "")
    home.ingest("app.log")
    for _ in range(40):
        action = rng.choice(["write", "write", "half", "rotate", "run", "run"])
        if action in ("write", "half"):
            lines = [f"line {len(written) + n} {'x' * 40}" for n in range(rng.choice([1, 2, 150]))]
            written += lines
            text = "\n".join(lines) + "\n"
            cut = rng.randrange(len(text)) if action == "half" else 0
            if cut:
                home.write("app.log", text[:cut])
                home.ingest("app.log")
            home.write("app.log", text[cut:])
        elif action == "rotate":
            rotate(home, rng.choice(WAYS))
        else:
            home.ingest(rng.choice(["app.log", "app.log*"]))
    home.ingest("app.log")
    assert sorted(home.lines()) == sorted(written)


def test_a_renamed_file_that_is_still_written_is_still_read(home):
    home.write("app.log", "one\n")
    home.ingest("app.log")
    (home.logs / "app.log").rename(home.logs / "old")
    home.write("app.log", "two\n")
    home.ingest("app.log")
    home.write("old", "late\n")
    home.ingest("app.log")
    assert home.lines() == ["one", "two", "late"]


def test_rotations_from_before_the_first_run_are_left_alone(home):
    home.write("app.log", "old\n")
    rotate(home, "rename")
    home.write("app.log", "one\n")
    home.write("app2.log", "one\nanother program\n")
    home.ingest("app.log")
    rotate(home, "rename")
    home.write("app.log", "two\n")
    home.ingest("app.log")
    assert home.lines() == ["one", "two"]


@pytest.mark.parametrize("copied", ["one\n", "one\ntwo\n"])
def test_a_run_between_the_copy_and_the_truncation(home, copied):
    """The copy may be unfinished, or lack lines that were written and read after it."""
    home.write("app.log", "one\ntwo\n")
    home.ingest("app.log*")
    home.write("app.log.1", copied)
    home.ingest("app.log*")
    home.write("app.log", "three\n", "wb")
    home.ingest("app.log*")
    assert home.lines() == ["one", "two", "three"]


def test_a_run_while_a_rotated_file_is_being_compressed(home):
    lines = [f"line {n}" for n in range(500)]
    packed = gzip.compress(home.write("app.log.1", "\n".join(lines) + "\n").read_bytes())
    for part in (packed[:100], packed[100:]):
        home.write("app.log.1.gz", part)
        home.ingest("app.log*")
    (home.logs / "app.log.1").unlink()
    home.ingest("app.log*")
    assert home.lines() == lines


def test_a_writer_that_keeps_its_offset_after_truncation(home):
    with (home.logs / "app.log").open("wb", buffering=0) as file:
        file.write(b'{"n":1}\n' * 3)
        home.ingest("app.log")
        rotate(home, "copy")
        file.write(b'{"n":2}\n')
        home.ingest("app.log")
    assert home.rows() == [{"n": 1}] * 3 + [{"n": 2}]


@pytest.mark.parametrize("shared_lines", [1, 20_000])
@pytest.mark.parametrize("ending", ["", "more\n"])
def test_files_that_begin_alike_are_two_files(home, shared_lines, ending):
    home.write("a.log", "same\n" * shared_lines)
    home.ingest("a.log")
    home.write("b.log", "same\n" * shared_lines + ending)
    assert home.ingest("b.log").rows["t"] == shared_lines + bool(ending)
    assert home.ingest("*.log").rows["t"] == 0


def test_a_file_that_is_moved_away_or_replaced_by_a_longer_copy(home):
    text = "".join(f"line {n}\n" for n in range(1000))
    home.write("a.log", text)
    home.ingest("a.log")
    home.write("new", text + "last\n").replace(home.logs / "a.log")
    assert home.ingest("a.log").rows["t"] == 1
    home.write("archive.gz", gzip.compress((home.logs / "a.log").read_bytes()))
    (home.logs / "a.log").unlink()
    assert home.ingest("archive.gz").rows["t"] == 0


def test_a_file_that_is_written_anew_is_loaded_anew(home):
    for text in ("one\n", "two\n", "one\n"):
        home.write("a.log", text, "wb")
        home.ingest("a.log")
    assert home.lines() == ["one", "two", "one"]


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        (["one\ntw", "o", "\nthree"], [{"message": m} for m in ("one", "two", "three")]),
        (["one", "\r", "\ntwo\r\n"], [{"message": "one"}, {"message": "two"}]),
        (['{"n":1}\n{"n"', ":2}\n"], [{"n": 1}, {"n": 2}]),
        ([b"caf\xc3", b"\xa9\n"], [{"message": "café"}]),
        (["x\n", "\tat a.B(C)\n", "y\n"], [{"message": "x\n\tat a.B(C)"}, {"message": "y"}]),
    ],
)
def test_an_event_that_is_finished_later_is_stored_whole(home, parts, expected):
    for part in parts:
        home.write("app.log", part)
        home.ingest("app.log")
    assert home.rows() == expected


def test_each_table_has_its_own_marks_and_a_drop_forgets_them(home):
    home.write("app.log", "one\n")
    home.ingest("app.log")
    home.ingest("app.log", table="other")
    home.connector.store.drop_table("t")
    home.ingest("app.log")
    assert home.lines() == home.lines("other") == ["one"]
