from dataclasses import dataclass

import pytest

import opsql
from opsql.interfaces.cli.main import main
from tests.support.services_trino import CATALOGS, Trino, trino_server

PREFIX = "on-trino"


@dataclass
class Setting:
    trino: Trino
    config: str


@pytest.fixture(scope="session")
def setting(s3, opensearch, clickhouse, tmp_path_factory):
    """A coordinator and a worker, with the catalog files that opsql writes."""
    home = tmp_path_factory.mktemp("catalogs")
    config = s3.config(PREFIX) + "".join(
        f'[catalogs.{name}]\ntype = "{source.settings["type"]}"\nurl = "{source.url}"\n'
        for name, source in (("es", opensearch), ("ch", clickhouse))
    )
    (home / "opsql.toml").write_text(config)
    assert main(["--home", str(home), "trino", str(home / "catalog")]) == 0
    written = {
        file.stem: dict(line.split("=", 1) for line in file.read_text().splitlines())
        for file in (home / "catalog").iterdir()
    }
    with trino_server("2g", CATALOGS | written, workers=1) as url:
        yield Setting(Trino(url), f'{config}[catalogs.far]\ntype = "trino"\nurl = "{url}"\n')


@pytest.fixture
def home(setting, tmp_path):
    (tmp_path / "opsql.toml").write_text(setting.config)
    return tmp_path


@pytest.fixture
def here(home):
    with opsql.connect(home) as connection:
        yield connection


@pytest.fixture
def there(home):
    with opsql.connect(home, engine="trino") as connection:
        yield connection
