import pytest

from opsql.connectors.contract import Scan
from opsql.connectors.store import StoreConnector
from opsql.engine.ingest import ingest
from opsql.types import without_absent_members


class Home:
    """A store, and a folder of logs to load into it."""

    def __init__(self, folder, settings=None):
        self.connector = StoreConnector(folder / "store", settings)
        self.logs = folder / "logs"
        self.logs.mkdir()

    def write(self, name, data, mode="ab"):
        with (self.logs / name).open(mode) as file:
            file.write(data.encode() if isinstance(data, str) else data)
        return self.logs / name

    def ingest(self, *names, table="t", script=None, **options):
        if script is not None:
            from opsql.engine.pipeline import Pipeline

            options["pipeline"] = Pipeline(script)
        return ingest(self.connector, [self.logs / name for name in names], table, **options)

    def rows(self, table="t", *hidden):
        """In the order of arrival."""
        if (opened := self.connector.open_table("default", table)) is None:
            return []
        try:
            names = [field.name for field in opened.schema.fields if not field.hidden]
            batches = opened.read(Scan((*names, *hidden, "_position")))
            rows = [row for batch in batches for row in batch.to_pylist()]
        finally:
            opened.close()
        placed = sorted((row.pop("_position"), row) for row in rows)
        return [without_absent_members(row) for _, row in placed]

    def lines(self, table="t"):
        return [row["message"] for row in self.rows(table)]


@pytest.fixture
def home(tmp_path, request):
    home = Home(tmp_path, getattr(request, "param", None))
    yield home
    home.connector.close()


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("opsql.connectors.files.blocks.BLOCK_BYTES", 200)
