"""Trino's catalog files for the store, and for the sources that opsql.toml names."""

import re
from collections.abc import Callable, Iterator

from opsql.connectors.settings import Address, Settings
from opsql.engine.config import Config
from opsql.engine.sections import Section
from opsql.errors import ProgrammingError

Properties = dict[str, object]


def catalog_files(config: Config) -> Iterator[tuple[str, str | ProgrammingError]]:
    """Each catalog's name, with its file's text or the reason that it has none."""
    if config.store.bucket:
        yield config.trino.iceberg_catalog, _text(_store(config))
    for name, section in config.catalogs.items():
        if write := _WRITERS.get(section.required_text("type")):
            try:
                if not re.fullmatch(r"[a-z0-9_-]+", name) or name == config.trino.iceberg_catalog:
                    raise section.error("Trino cannot have a catalog of this name")
                address = Settings(name, _known(section, "url", "user")).address()
                yield name, _text(write(section, address))
            except ProgrammingError as refusal:
                yield name, refusal


def _known(section: Section, *keys: str) -> dict[str, str]:
    return {key: value for key in keys if (value := section.text(key))}


def _secret(section: Section, key: str) -> str | None:
    """One that opsql takes from the environment stays out of the file too."""
    return re.sub(r"^\$\{(\w+)\}$", r"${ENV:\1}", section.get(key, str) or "") or None


def _store(config: Config) -> Properties:
    bucket = config.store.bucket
    assert bucket is not None
    return {
        "connector.name": "iceberg",
        # Its tables last for one query, so a folder in the bucket is all the catalog they need.
        "iceberg.catalog.type": "TESTING_FILE_METASTORE",
        "hive.metastore.catalog.dir": f"s3://{bucket.path}/trino/metastore",
        "iceberg.register-table-procedure.enabled": "true",
        "fs.native-s3.enabled": "true",
        "s3.region": bucket.region,
        "s3.endpoint": bucket.endpoint,
        "s3.path-style-access": bucket.endpoint and "true",
        "s3.aws-access-key": _secret(config.objects, "access_key"),
        "s3.aws-secret-key": _secret(config.objects, "secret_key"),
    }


def _elasticsearch(section: Section, address: Address) -> Properties:
    if "api_key" in section.values or address.path:
        raise section.error("Trino's connector takes neither an API key nor a URL with a path")
    return {
        "connector.name": "elasticsearch",
        "elasticsearch.host": address.host,
        "elasticsearch.port": address.port,
        "elasticsearch.ignore-publish-address": "true",
        "elasticsearch.tls.enabled": "true" if address.scheme == "https" else None,
        "elasticsearch.tls.truststore-path": section.text("ca_file"),
        "elasticsearch.security": address.user and "PASSWORD",
        "elasticsearch.auth.user": address.user,
        "elasticsearch.auth.password": _secret(section, "password") or address.password,
    }


def _clickhouse(section: Section, address: Address) -> Properties:
    place = str(address).partition("://")[2]
    return {
        "connector.name": "clickhouse",
        "connection-url": f"jdbc:clickhouse://{place}/{'?ssl=true' * (address.scheme == 'https')}",
        "connection-user": address.user or "default",
        "connection-password": _secret(section, "password") or address.password,
        "clickhouse.map-string-as-varchar": "true",
    }


def _text(properties: Properties) -> str:
    def escaped(value: object) -> str:
        units = re.findall("....", str(value).encode("utf-16-be").hex())
        return "".join(
            chr(n) if 32 < (n := int(u, 16)) < 127 and n != 92 else rf"\u{u}" for u in units
        )

    return "".join(f"{key}={escaped(value)}\n" for key, value in properties.items() if value)


_WRITERS: dict[str, Callable[[Section, Address], Properties]] = {
    "clickhouse": _clickhouse,
    "elasticsearch": _elasticsearch,
}
