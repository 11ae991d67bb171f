"""Real logs through their scripts, against counts taken from the raw files with plain Python."""

import re
from collections import Counter
from datetime import datetime
from pathlib import Path

import pytest

import opsql
from opsql.interfaces.cli.main import main

SCRIPTS = Path(__file__).parents[2] / "examples" / "loghub"

# Where each line has its time, how that is spelled, and a field with the text that it must equal.
LOGS = {
    "Apache": (r"\[(.*?)\]", "%a %b %d %H:%M:%S %Y", "level", r"\] \[(\w+)\]"),
    "HDFS": (r"(.{13})", "%y%m%d %H%M%S", "block", r"(blk_[-0-9]+)"),
    "Hadoop": (r"(.{23})", "%Y-%m-%d %H:%M:%S,%f", "level", r" ([A-Z]+) "),
    "Linux": (r"(.{15})", "%b %d %H:%M:%S", "host", r"^.{16}(\w+)"),
    "OpenSSH": (r"(.{15})", "%b %d %H:%M:%S", "pid", r"sshd\[(\d+)\]"),
    "OpenStack": (r" (.{23})", "%Y-%m-%d %H:%M:%S.%f", "status", r"status: (\d+)|$"),
    "Spark": (r"(.{17})", "%y/%m/%d %H:%M:%S", "logger", r" (\S+): "),
    "Zookeeper": (r"(.{23})", "%Y-%m-%d %H:%M:%S,%f", "level", r" - (\w+)"),
}


@pytest.mark.parametrize("name", LOGS)
def test_times_fields_and_counts_equal_those_of_the_raw_file(name, shared, tmp_path):
    log = shared / "samples" / "loghub" / f"{name}_2k.log"
    script = SCRIPTS / f"{name}.dsl"
    command = ["--home", tmp_path, "ingest", log, "--table", "logs", "--script", script]
    for _ in range(2):
        assert main(list(map(str, command))) == 0

    lines = log.read_text().splitlines()
    time_pattern, time_format, field, field_pattern = LOGS[name]
    held = Counter()
    for line in lines:
        words = re.findall("[a-z0-9]+", line.lower())
        held.update({" ".join(words[at : at + n]) for n in (1, 2, 3) for at in range(len(words))})
    phrases = sorted(held, key=lambda phrase: (-held[phrase], phrase))
    ranks = [*range(0, 120, 10), *range(120, len(phrases), len(phrases) // 12)]
    chosen = [phrases[rank] for rank in ranks]
    chosen += [" ".join(reversed(phrase.split())) for phrase in chosen[:8]]

    with opsql.connect(tmp_path) as connection:
        run = connection.cursor().execute
        rows = run(f"SELECT message, _time, {field} FROM logs ORDER BY _position").fetchall()
        counts = {p: run(f'source=logs "{p}" | stats count()').fetchone()[0] for p in chosen}
    assert counts == {phrase: held[phrase] for phrase in chosen}
    assert [message for message, _, _ in rows] == lines
    for line, time, value in rows:
        text, layout = re.search(time_pattern, line)[1], time_format
        if "%y" not in layout.lower():
            text, layout = f"{time.year} {text}", f"%Y {layout}"
        assert time.replace(tzinfo=None) == datetime.strptime(text, layout)  # noqa: DTZ007
        assert (value and str(value)) == re.search(field_pattern, line)[1]
