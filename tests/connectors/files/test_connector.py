from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import opsql
from opsql.errors import ProgrammingError, SourceError

CONFIG = """
[catalogs.files]
type = "files"
path = "lookups"
types = { "hosts.rack" = "keyword" }
time_fields = { deploys = "at" }
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "opsql.toml").write_text(CONFIG)
    folder = tmp_path / "lookups"
    folder.mkdir()
    (folder / "hosts.csv").write_text("\ufeffhost;rack;cores\r\nweb;1.10;8\r\ndb;2;\r\n")
    (folder / "deploys.json").write_text('[{"at": "2024-03-01 12:00", "to": {"rack": "1.10"}}]')
    pq.write_table(pa.table({"rack": ["1.10", "2"], "room": ["A", "B"]}), folder / "racks.parquet")
    (folder / "notes.txt").write_text("not a table")
    return folder


@pytest.fixture
def ask(folder):
    with opsql.connect(folder.parent) as connection:
        connection.append("logs", [{"host": "web"}, {"host": "web"}, {"host": "db"}])
        yield lambda text: connection.cursor().execute(text).fetchall()


def test_files_join_the_store_and_each_other(ask):
    assert ask("SHOW TABLES FROM files.default") == [("deploys",), ("hosts",), ("racks",)]
    assert ask(
        "SELECT room, count(*), max(cores) FROM logs JOIN files.hosts USING (host)"
        " JOIN files.racks USING (rack) GROUP BY room ORDER BY room"
    ) == [("A", 2, 8), ("B", 1, None)]
    assert ask("SELECT * FROM files.hosts WHERE cores > 1 ORDER BY host LIMIT 1") == [
        ("web", "1.10", 8)
    ]


def test_the_time_field_is_the_configured_one(ask):
    noon = datetime(2024, 3, 1, 12, tzinfo=UTC)
    assert ask('SELECT _time, "to.rack" FROM files.deploys') == [(noon, "1.10")]
    with pytest.raises(ProgrammingError, match="time"):
        ask("source=files.hosts earliest=-1h")


def test_a_changed_file_is_read_again(ask, folder):
    assert ask("SELECT count(*) FROM files.hosts") == [(2,)]
    (folder / "hosts.csv").write_text("host,owner\nweb,ops\n")
    assert ask("SELECT owner FROM files.hosts") == [("ops",)]


def test_only_the_folders_own_files_are_tables(ask, folder):
    (folder.parent / "secret.csv").write_text("a\nb\n")
    with pytest.raises(ProgrammingError, match="unknown table"):
        ask('SELECT * FROM files."../secret"')


def test_a_bad_file_is_named(ask, folder):
    (folder / "racks.parquet").write_text("PAR1")
    with pytest.raises(SourceError, match=r"catalog files: .*racks\.parquet: it is damaged"):
        ask("SELECT * FROM files.racks")
