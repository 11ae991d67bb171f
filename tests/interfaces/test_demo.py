from opsql.interfaces.cli.main import main


def test_the_demo_finds_the_broken_rack_and_leaves_the_home_alone(capfd, tmp_path):
    assert main(["--home", str(tmp_path / "home"), "demo"]) == 0
    answer = capfd.readouterr().out
    assert answer.count("connection refused by db-2:5432") == 3
    assert answer.splitlines()[-4].startswith("rack-3")
    assert not (tmp_path / "home").exists()
