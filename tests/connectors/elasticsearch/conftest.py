from contextlib import ExitStack, closing

import pytest

from opsql.connectors.elasticsearch import Connector


@pytest.fixture
def connect(opensearch):
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(
            closing(Connector("es", opensearch.settings | settings))
        )


@pytest.fixture
def index(opensearch, connect):
    """Load the index `trap` and open it. A type alone stands for its mapping."""

    def load(documents, catalog=None, *, name="trap", options=None, **types):
        mapped = {field: {"type": of} if isinstance(of, str) else of for field, of in types.items()}
        opensearch.load(name, documents, mapped, **options or {})
        loaded.add(name)
        return connect(**catalog or {}).open_table("default", name)

    loaded = set()
    yield load
    for name in loaded:
        opensearch.request("DELETE", f"/{name}")
