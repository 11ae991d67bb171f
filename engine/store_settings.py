"""The sections of opsql.toml that say where the store is and what it keeps."""

import re
from dataclasses import replace
from pathlib import Path

from opsql.engine.sections import Section
from opsql.storage.settings import Bucket, Cluster, Quorums, Retention, Settings

_SHORTEST_SECRET = 16
# With two waits for a turn, writes resume within ten seconds of losing a writer.
_CLUSTER_PATIENCE_SECONDS = 4


def read_store_settings(store: Section, cluster: Section) -> Settings:
    store.allow("retention", "reserved_disk", "objects")
    objects, defaults, retention = store.section("objects"), Settings(), {}
    for table, limits in store.section("retention").sections().items():
        limits.allow("max_age", "max_size", "local_age")
        # Capping the size of `_errors` must not make it keep its rows for ever.
        max_age = limits.seconds("max_age") or defaults.retention_of(table).max_age_seconds
        if "local_age" in limits.values and not objects.values:
            raise limits.error("needs [store.objects], where older segments are kept", "local_age")
        retention[table] = Retention(
            max_age, limits.size_bytes("max_size"), limits.seconds("local_age")
        )
    settings = Settings(
        retention=retention,
        reserved_bytes=store.size_bytes("reserved_disk") or defaults.reserved_bytes,
        bucket=_bucket(objects) if objects.values else None,
        local_bytes=objects.size_bytes("local_size") or defaults.local_bytes,
    )
    if not cluster.values:
        return settings
    if settings.bucket is None:
        raise cluster.error("a cluster keeps its segments in object storage; set [store.objects]")
    return replace(settings, cluster=_cluster(cluster), patience_seconds=_CLUSTER_PATIENCE_SECONDS)


def _bucket(section: Section) -> Bucket:
    section.allow("url", "endpoint", "region", "access_key", "secret_key", "ca_file", "local_size")
    found = re.fullmatch(r"s3://([\w.-]+(?:/[\w.=-]+)*)/?", section.required_text("url"), re.ASCII)
    if not found:
        raise section.error('must look like "s3://bucket/prefix"', "url")
    keys = section.text("access_key"), section.text("secret_key")
    if any(keys) and not all(keys):
        raise section.error("'access_key' and 'secret_key' go together")
    endpoint = section.text("endpoint")
    return Bucket(
        found[1],
        endpoint and _url(section, "endpoint", endpoint),
        section.text("region") or Bucket.region,
        *keys,
        _file(section, "ca_file"),
    )


def _cluster(section: Section) -> Cluster:
    files = ("ca_file", "client_cert_file", "client_key_file")
    texts = ("name", "secret", "etcd_user", "etcd_password")
    section.allow("etcd", "lost_after", *texts, *files, *Quorums._fields)
    if not section.get("etcd", list):
        raise section.error("'etcd' must list the URLs of etcd's members")
    secret, name = section.required_text("secret"), section.text("name") or Cluster.name
    if len(secret) < _SHORTEST_SECRET:
        raise section.error(f"must have at least {_SHORTEST_SECRET} characters", "secret")
    if not re.fullmatch(r"[\w-]+", name, re.ASCII):
        raise section.error("must be letters, digits, '-' and '_'", "name")
    quorums = Quorums(*(section.count(key) or n for key, n in Quorums()._asdict().items()))
    if list(quorums) != sorted(quorums, reverse=True):
        raise section.error("needs ensemble >= write_quorum >= ack_quorum")
    return Cluster(
        tuple(_url(section, "etcd", url) for url in section.expanded()["etcd"]),
        secret,
        name,
        quorums,
        section.seconds("lost_after") or Cluster.lost_after_seconds,
        section.text("etcd_user"),
        section.text("etcd_password"),
        *(_file(section, key) for key in files),
    )


def _url(section: Section, key: str, url: object) -> str:
    if not (found := re.fullmatch(r"(https?://[\w.:\[\]-]+)/?", str(url), re.ASCII)):
        raise section.error('must look like "https://host:port"', key)
    return found[1]


def _file(section: Section, key: str) -> str | None:
    if not (name := section.text(key)):
        return None
    path = section.file.parent / Path(name).expanduser()
    if not path.is_file():
        raise section.error(f"{path} is not a file", key)
    return str(path)
