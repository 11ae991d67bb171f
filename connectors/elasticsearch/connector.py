"""An Elasticsearch catalog. Its one schema holds indices, aliases, data streams and patterns."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from threading import Lock
from typing import Any

from cachetools import LRUCache

from opsql.connectors.elasticsearch.client import Client, RefusalError, Requests
from opsql.connectors.elasticsearch.index_set import IndexSet, describe, most_hits
from opsql.connectors.elasticsearch.searches import hits_of, index_path, search
from opsql.connectors.elasticsearch.table import ElasticsearchTable
from opsql.connectors.settings import Settings

_SCHEMA = "default"
_SAMPLED_DOCUMENTS = 200
_SAMPLE_SECONDS = 60
_LARGE_MAPPINGS_BYTES = 2**18
# These would name one of the cluster's own endpoints, or nothing at all.
_NOT_A_NAME = re.compile(r"^\.*$|(^|,)[_<]|/")


@dataclass(frozen=True)
class _Known:
    indices: IndexSet
    definitions: bytes
    identities: bytes | None
    """Set if the definitions are too large to fetch for every query."""
    expiry: float


class ElasticsearchConnector:
    def __init__(self, catalog: str, settings: Mapping[str, Any]) -> None:
        self._settings = Settings(
            catalog,
            settings,
            api_key=str,
            cloud_id=str,
            array_fields=list,
            search_fields=list,
            use_index_analyzers=bool,
        )
        self.client = Client(self._settings)
        self._known: LRUCache[str, _Known] = LRUCache(64)
        self._lock = Lock()

    @property
    def default_schema(self) -> str:
        return _SCHEMA

    def list_schemas(self) -> list[str]:
        return [_SCHEMA]

    def list_tables(self, schema: str) -> list[str]:
        if schema != _SCHEMA:
            return []
        requests = Requests(self.client)
        found = requests.parse(requests.send("GET", "/_resolve/index/*"))
        entries = [
            e for kind in ("indices", "aliases", "data_streams") for e in found.get(kind, ())
        ]
        return sorted(e["name"] for e in entries if not e["name"].startswith("."))

    def open_table(self, schema: str, name: str) -> ElasticsearchTable | None:
        if schema != _SCHEMA or _NOT_A_NAME.search(name):
            return None
        with self._lock:
            known = self._known.get(name)
        try:
            known = self._refreshed(name, known)
        except RefusalError as refusal:
            if refusal.cause_type in ("index_not_found_exception", "invalid_index_name_exception"):
                return None
            raise
        if known is None:
            return None
        with self._lock:
            self._known[name] = known
        return ElasticsearchTable(self.client, known.indices)

    def recall_table(self, schema: str, name: str) -> ElasticsearchTable | None:
        with self._lock:
            known = self._known.get(name) if schema == _SCHEMA else None
        is_recent = known and time.monotonic() < known.expiry
        return ElasticsearchTable(self.client, known.indices) if known and is_recent else None

    def close(self) -> None:
        self.client.close()

    def _refreshed(self, name: str, known: _Known | None) -> _Known | None:
        requests, path, now = Requests(self.client), index_path(name), time.monotonic()

        def identities() -> bytes:
            return requests.send("GET", f"{path}/_settings/index.uuid")

        is_recent = known is not None and now < known.expiry
        if known and is_recent and known.identities and known.identities == identities():
            return known
        definitions = requests.send("GET", path)
        if known and is_recent and known.definitions == definitions:
            return known
        if not (indices := requests.parse(definitions)):
            return None
        if not all(isinstance(index, dict) and "mappings" in index for index in indices.values()):
            raise self._settings.failure(f"{self.client.address} is not Elasticsearch")
        size = min(_SAMPLED_DOCUMENTS, most_hits(indices))
        body = {"size": size, "sort": ["_doc"], "track_total_hits": False}
        hits = hits_of(search(requests, name, body, ["hits.hits._source", "hits.hits.sort"]))
        sample = [hit.get("_source", {}) for hit in hits]
        described = describe(name, indices, sample, self._settings)
        if known and known.indices.schema == described.schema:
            described = replace(described, schema=known.indices.schema)
        is_large = len(definitions) > _LARGE_MAPPINGS_BYTES
        # An index that is still small is soon sampled again, since any document may be its first
        # to hold an array.
        expiry = now + (_SAMPLE_SECONDS if is_large or len(sample) == size else 0)
        return _Known(described, definitions, identities() if is_large else None, expiry)
