import pytest

import opsql
from tests.support.memory_source import MemorySource
from tests.support.random_queries import Reference, make_hosts, make_logs


@pytest.fixture
def connect(tmp_path):
    """Opens a home with this opsql.toml. Its catalog `mem` has the tables `logs` and `hosts`."""
    connections = []

    def open_home(config="", source=None, **options):
        (tmp_path / "opsql.toml").write_text(config)
        connections.append(opsql.connect(tmp_path, **options))
        connections[-1].engine.attach("mem", source or MemorySource(sample_tables()))
        return connections[-1]

    yield open_home
    for connection in connections:
        connection.close()


def sample_tables():
    return {"logs": make_logs(), "hosts": make_hosts()}


@pytest.fixture
def source():
    return MemorySource(sample_tables())


@pytest.fixture
def conn(connect, source):
    return connect(source=source)


@pytest.fixture(scope="session")
def reference():
    return Reference(**sample_tables())
