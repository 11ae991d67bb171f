from contextlib import closing

import pytest

import opsql
from opsql.interfaces.cli.main import main
from opsql.interfaces.server.tokens import Caller, Tokens
from opsql.storage.consumers import Consumer
from opsql.storage.store import Store
from tests.support.ledgers import events, flip_byte, numbers


@pytest.fixture
def home(tmp_path):
    with Store(tmp_path / "home/store") as store:
        store.append("logs", events(range(3)))
        store.seal("logs")
        store.append("logs", events([3]))
        with Consumer(store, "logs", "alerts") as consumer:
            consumer.poll()
            consumer.commit()
    return tmp_path / "home"


@pytest.fixture
def run(home, capsys):
    def run(*words, home=home, status=0):
        assert main(["store", *map(str, words), "--home", str(home)]) == status
        out, err = capsys.readouterr()
        return err if status else [line.split() for line in out.splitlines()]

    return run


def test_tables_parts_and_groups_are_listed(run):
    assert run()[1][:4] == ["logs", "4", "1", "1"]
    shown = run("show", "logs")
    assert [(line[0], line[3], line[4]) for line in shown[1:3]] == [
        ("segment", "sealed", "3"),
        ("ledger", "closed", "1"),
    ]
    assert shown[-1] == ["alerts", "0", "3"]
    assert run("compact")[1][:4] == ["logs", "4", "1", "0"]


def test_damage_is_named_and_a_backup_restores(run, home, tmp_path):
    run("backup", tmp_path / "backup")
    assert run("verify") == [["logs:", "ok"]]
    (parquet,) = home.glob("store/tables/*/*.parquet")
    flip_byte(parquet, 30)
    assert parquet.name in run("verify", status=1)
    run("discard", "logs", parquet.stem)
    assert run()[1][:2] == ["logs", "1"]
    assert "not empty" in run("restore", tmp_path / "backup", status=1)
    run("restore", tmp_path / "backup", home=tmp_path / "new")
    with Store(tmp_path / "new/store") as store:
        assert numbers(store) == [0, 1, 2, 3]


def test_a_backup_holds_the_views_and_tokens(run, home, tmp_path):
    with opsql.connect(home) as connection, closing(Tokens.of_home(home)) as tokens:
        connection.execute("CREATE VIEW total AS SELECT sum(n) FROM logs")
        token = tokens.create(Caller("reader", "read"))
    run("backup", tmp_path / "backup")
    run("restore", tmp_path / "backup", home=(new := tmp_path / "new"))
    with opsql.connect(new) as connection, closing(Tokens.of_home(new)) as tokens:
        assert connection.execute("SELECT * FROM total").fetchall() == [(6,)]
        assert tokens.find(token) == Caller("reader", "read")


def test_mistakes_are_named(run, tmp_path):
    assert "did you mean 'logs'" in run("verify", "log", status=1)
    assert "no store yet" in run(home=tmp_path / "other", status=1)
    assert not (tmp_path / "other/store").exists()
