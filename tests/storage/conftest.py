import pytest

from opsql.storage.settings import Settings
from opsql.storage.store import Store


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def open_store(folder):
    """Each store that it opens is as separate from the others as one in another process."""
    opened = []

    def open_one(**settings):
        opened.append(Store(folder, Settings(**settings)))
        return opened[-1]

    yield open_one
    for store in opened:
        store.close()


@pytest.fixture
def store(open_store):
    return open_store()
