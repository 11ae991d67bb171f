import pytest

from tests.support import services_events as events
from tests.support.services import clickhouse_server
from tests.support.services_fixtures import ClickHouse

SERVED = [pytest.param(name, marks=pytest.mark.services) for name in ("es", "ch", "chdb", "trino")]


@pytest.fixture(scope="package", params=SERVED)
def catalog(request, tmp_path_factory):
    """The settings of a catalog whose default schema has the table `contract_events`."""
    name = "contract_events"
    match request.param:
        case "es":
            server = request.getfixturevalue("opensearch")
            events.load_opensearch(server, name)
        case "ch":
            server = request.getfixturevalue("clickhouse")
            events.load_clickhouse(server, name)
        case "trino":
            server = request.getfixturevalue("trino")
            events.load_trino(server, name)
        case "chdb":
            folder = tmp_path_factory.mktemp("chdb")
            with clickhouse_server(folder) as url:
                events.load_clickhouse(ClickHouse(url), name)
            return {"type": "clickhouse", "url": f"chdb://{folder}"}
    return server.settings
