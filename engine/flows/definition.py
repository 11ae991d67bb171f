"""One pipeline's section of opsql.toml."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opsql.engine.sections import Section
from opsql.errors import ProgrammingError, unknown_name
from opsql.storage.declared import check_declared
from opsql.timestamps import check_zone

if TYPE_CHECKING:
    from opsql.connectors.kafka.clients import Cluster
    from opsql.connectors.pulsar.clients import Service

_NAME = re.compile(r"[A-Za-z0-9][\w-]{0,63}", re.ASCII)


@dataclass(frozen=True)
class Definition:
    name: str
    source: Section
    targets: Section
    script: Path | None
    parameters: Mapping[str, Any]
    zone: str
    time_field: str | None
    schema: Mapping[str, str]

    @staticmethod
    def read(name: str, section: Section) -> Definition:
        section.allow("source", "targets", "script", "parameters", "zone", "time_field", "schema")
        if not _NAME.fullmatch(name):
            raise section.error("a pipeline's name is up to 64 letters, digits, '-' and '_'")
        script, zone = section.text("script"), section.text("zone") or "UTC"
        schema = dict(_flattened(section.section("schema").expanded()))
        with blamed_on(section):
            check_zone(zone)
            check_declared(schema)
        return Definition(
            name,
            section.section("source"),
            section.section("targets"),
            None if script is None else beside(section, script),
            section.section("parameters").expanded(),
            zone,
            section.text("time_field"),
            schema,
        )


@contextmanager
def blamed_on(section: Section, key: str | None = None) -> Iterator[None]:
    """For mistakes that are found by code which knows nothing of the file."""
    try:
        yield
    except ProgrammingError as error:
        if str(error).startswith(str(section.file)):
            raise
        raise section.error(str(error), key) from None
    except ModuleNotFoundError as error:
        extra = {"confluent_kafka": "kafka", "pulsar": "pulsar"}.get(error.name or "")
        if extra is None:
            raise
        raise section.error(f"this needs opsql[{extra}] to be installed", key) from None


def kind_of(section: Section, *known: str) -> str:
    if (kind := section.required_text("type")) not in known:
        raise section.error(unknown_name("type", kind, known), "type")
    return kind


def beside(section: Section, path: str) -> Path:
    return section.file.parent / Path(path).expanduser()


def texts(section: Section, key: str) -> list[str]:
    values = section.expanded().get(key)
    values = [values] if isinstance(values, str) else values
    if not (values and isinstance(values, list) and all(v and isinstance(v, str) for v in values)):
        raise section.error("must be a string, or an array of strings", key)
    return values


def kafka_cluster(section: Section, *own_keys: str) -> Cluster:
    from opsql.connectors.kafka.clients import Cluster

    section.allow("type", "brokers", "options", *own_keys)
    options = dict(_flattened(section.section("options").expanded()))
    return Cluster(",".join(texts(section, "brokers")), options)


def pulsar_service(section: Section, *own_keys: str) -> Service:
    from opsql.connectors.pulsar.clients import Service

    section.allow("type", "url", "token", "ca_file", *own_keys)
    ca_file = section.text("ca_file")
    return Service(
        section.required_text("url"),
        section.text("token"),
        ca_file and str(beside(section, ca_file)),
    )


def _flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads a dotted key without quotes as nested tables."""
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
