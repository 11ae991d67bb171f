import re
from pathlib import Path

import opsql

GUIDE = Path(__file__).parents[2] / "docs/connectors.md"


def test_the_connector_in_the_guide_works_once_installed(tmp_path, monkeypatch):
    code = re.search(r"```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)[1]
    (tmp_path / "opsql_racks.py").write_text(code)
    (package := tmp_path / "opsql_racks-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: opsql-racks\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[opsql.connectors]\nracks = opsql_racks:Connector\n")
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "opsql.toml").write_text(
        '[catalogs.site]\ntype = "racks"\nracks = { web-1 = "a", web-2 = "a", db-1 = "b" }'
    )
    with opsql.connect(tmp_path) as conn:
        sql = "SELECT rack, count(*) FROM site.racks WHERE host LIKE 'web%' GROUP BY 1"
        assert conn.execute(sql).fetchall() == [("a", 2)]
