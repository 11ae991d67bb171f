from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = [
    "tests.support.services_fixtures",
    "tests.support.services_trino",
    "tests.support.search_examples",
    "tests.support.server",
    "tests.support.cluster",
    "tests.support.installing",
]

# The same examples on every run, and no failure from a busy machine.
settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")


@pytest.fixture(scope="session")
def shared():
    """Outside samples and conformance cases, which are kept beside the checkout."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("../shared is absent")
    return folder
