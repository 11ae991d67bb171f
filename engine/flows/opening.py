"""Opens the source that opsql.toml names. A client is imported only if it is needed."""

import re
from typing import cast

from opsql.connectors.files.reading import DateOrder, Reading
from opsql.connectors.streaming import Feed
from opsql.engine.flows.definition import (
    Definition,
    beside,
    blamed_on,
    kafka_cluster,
    kind_of,
    pulsar_service,
    texts,
)
from opsql.engine.flows.files import FileSource
from opsql.engine.flows.messages import MessageSource
from opsql.engine.flows.source import Source
from opsql.engine.flows.tables import TableSource
from opsql.engine.sections import Section
from opsql.storage.outbox import Outbox
from opsql.storage.settings import ERRORS_TABLE
from opsql.storage.store import Store, require_valid_name

_ADDRESS = re.compile(r"(?:\[(.+)\]|([^:]+)):(\d{1,5})")


def open_source(definition: Definition, store: Store, outbox: Outbox) -> Source:
    section = definition.source
    kind = kind_of(section, "files", "kafka", "pulsar", "syslog", "table")
    with blamed_on(section):
        if kind == "files":
            return _files(definition)
        if kind == "table":
            table = section.allow("type", "table").required_text("table")
            require_valid_name("table", table)
            if table == ERRORS_TABLE:
                raise section.error("failed events may be unmasked, so no pipeline reads them")
            return TableSource(store, table)
        return MessageSource(_feed(kind, definition, outbox), kind, definition.zone)


def _files(definition: Definition) -> Source:
    section = definition.source.allow("type", "paths", "format", "encoding", "date_order")
    if (order := section.text("date_order")) not in (None, "dmy", "mdy"):
        raise section.error('must be "dmy" or "mdy"', "date_order")
    reading = Reading(
        section.text("format"),
        section.text("encoding") or "utf-8",
        cast(DateOrder | None, order),
        definition.time_field,
        definition.schema,
    )
    patterns = [str(beside(section, path)) for path in texts(section, "paths")]
    return FileSource(patterns, reading, definition.zone)


def _feed(kind: str, definition: Definition, outbox: Outbox) -> Feed:
    section, group = definition.source, f"opsql-{definition.name}"
    if kind == "kafka":
        from opsql.connectors.kafka.feed import KafkaFeed

        cluster = kafka_cluster(section, "topics", "group")
        group = section.text("group") or group
        return KafkaFeed(cluster, texts(section, "topics"), group, outbox.id, outbox.position)
    if kind == "pulsar":
        from opsql.connectors.pulsar.feed import PulsarFeed

        service = pulsar_service(section, "topics", "subscription")
        group = section.text("subscription") or group
        return PulsarFeed(service, texts(section, "topics"), group, outbox.position)
    from opsql.connectors.syslog.feed import SyslogFeed

    section.allow("type", "tcp", "udp")
    tcp, udp = _address(section, "tcp"), _address(section, "udp")
    if not (tcp or udp):
        raise section.error("give an address to listen on as 'tcp', 'udp' or both")
    return SyslogFeed(tcp, udp)


def _address(section: Section, key: str) -> tuple[str, int] | None:
    if (text := section.text(key)) is None:
        return None
    found = _ADDRESS.fullmatch(text)
    if not found or not 0 < int(found[3]) < 2**16:
        raise section.error('must be an address and a port, such as "127.0.0.1:5514"', key)
    return found[1] or found[2], int(found[3])
