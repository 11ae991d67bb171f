import pytest

import opsql
from opsql.engine.config import load_config


def test_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", "secret")
    text = """
        [query]
        memory_limit = "1.5GiB"
        timeout = "2m"
        [store.retention.logs]
        max_age = "30d"
        [catalogs.es]
        type = "elasticsearch"
        api_key = "${KEY} $${KEY}"
    """
    (tmp_path / "opsql.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    config = load_config(tmp_path)
    assert (config.memory_limit_bytes, config.timeout_seconds) == (3 * 2**29, 120)
    assert config.store.retention_of("logs").max_age_seconds == 30 * 86_400
    assert config.catalogs["es"].expanded()["api_key"] == "secret ${KEY}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[query", "opsql.toml: .*end of document"),
        ("[catalog.es]", "did you mean 'catalogs'"),
        ("[query]\ntimeout = 30", "query.timeout: must be a positive amount with a unit"),
        ("[catalogs.es]\nurl = 'x'", "catalogs.es: 'type' is missing"),
        ("[catalogs.es]\ntype = 'elastic'", "did you mean 'elasticsearch'"),
        ("[catalogs.es]\ntype = 'trino'\nmax_rows = 0", "max_rows: must be at least 1"),
        ("[catalogs.es]\ntype = 'trino'\nurl = '${OPSQL_UNSET}'", "OPSQL_UNSET is not set"),
        ("[catalogs.ledger]\ntype = 'trino'", "built-in catalog"),
    ],
)
def test_mistake(connect, text, message):
    with pytest.raises(opsql.ProgrammingError, match=message):
        connect(text).execute("SHOW TABLES FROM es")


def test_a_broken_catalog_does_not_stop_the_others(connect):
    conn = connect("[catalogs.es]\ntype = 'elasticsearch'\nurl = '${OPSQL_UNSET}'")
    assert conn.execute("SELECT count(*) FROM mem.hosts").fetchall() == [(7,)]
