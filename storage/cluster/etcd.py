"""Metadata in etcd, through its JSON gateway."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from typing import Any

import orjson
import urllib3
from urllib3.exceptions import ConnectTimeoutError, HTTPError

from opsql.errors import InterfaceError, NotSupportedError, OperationalError
from opsql.storage.cluster.leases import ExpiredError
from opsql.storage.metadata import ABSENT, FORMAT_VERSION, Record, after_all
from opsql.storage.settings import Cluster

_TIMEOUT = urllib3.Timeout(connect=2, read=4)
# etcd allows 128 operations, which a nested transaction shares with the one around it.
_NESTED_OPERATIONS = 64
_NOT_FOUND, _UNAVAILABLE, _UNAUTHENTICATED = 5, 14, 16


class EtcdMetadata:
    """A version is the revision that last changed the key. All reads are linearizable."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._root = f"/{cluster.name}/"
        self._urls = list(cluster.etcd)
        self._token: dict[str, str] = {}
        self._is_closed = False
        self._http = urllib3.PoolManager(
            maxsize=32,
            retries=False,
            timeout=_TIMEOUT,
            ca_certs=cluster.ca_file,
            cert_file=cluster.client_cert_file,
            key_file=cluster.client_key_file,
        )
        found = self.get("format")
        if found is None:
            self.swap({"format": ABSENT}, {"format": b"%d" % FORMAT_VERSION})
        elif int(found.value) > FORMAT_VERSION:
            raise NotSupportedError(f"the cluster has format {int(found.value)}; upgrade opsql")

    def version(self, key: str) -> int:
        found = self._range(key=self._key(key), keys_only=True)
        return found[key].version if found else ABSENT

    def get(self, key: str) -> Record | None:
        return self._range(key=self._key(key)).get(key)

    def scan(self, prefix: str) -> dict[str, Record]:
        return self._range(key=self._key(prefix), range_end=self._key(after_all(prefix)))

    def swap(self, expected: Mapping[str, int], changes: Mapping[str, bytes | None]) -> bool:
        return bool(self.swap_leased(expected, changes, 0))

    def swap_leased(
        self, expected: Mapping[str, int], changes: Mapping[str, bytes | None], lease: int
    ) -> int:
        tests = [
            {"key": self._key(key), "target": "MOD", "result": "EQUAL", "mod_revision": version}
            for key, version in expected.items()
        ]
        steps: list[Any] = [
            {"request_delete_range": {"key": self._key(key)}}
            if value is None
            else {"request_put": {"key": self._key(key), "value": _text(value), "lease": lease}}
            for key, value in changes.items()
        ]
        if len(steps) > _NESTED_OPERATIONS:
            starts = range(0, len(steps), _NESTED_OPERATIONS)
            steps = [{"request_txn": {"success": steps[n:][:_NESTED_OPERATIONS]}} for n in starts]
        reply = self._call("kv/txn", {"compare": tests, "success": steps}, is_repeatable=False)
        return int(reply["header"]["revision"]) if reply.get("succeeded") else ABSENT

    def grant(self, seconds: int) -> int:
        return int(self._call("lease/grant", {"TTL": seconds})["ID"])

    def keep_alive(self, lease: int) -> bool:
        return int(self._call("lease/keepalive", {"ID": lease})["result"].get("TTL", 0)) > 0

    def revoke(self, lease: int) -> None:
        self._call("lease/revoke", {"ID": lease})

    def close(self) -> None:
        self._is_closed = True
        self._http.clear()

    def _key(self, key: str) -> str:
        return _text((self._root + key).encode())

    def _range(self, **request: Any) -> dict[str, Record]:
        return {
            b64decode(pair["key"]).decode().removeprefix(self._root): Record(
                int(pair["mod_revision"]), b64decode(pair.get("value", ""))
            )
            for pair in self._call("kv/range", request).get("kvs", ())
        }

    def _call(self, path: str, request: Any, *, is_repeatable: bool = True) -> Any:
        """A swap that may have landed is not sent again: its "no" would then be a lie."""
        if self._is_closed:
            raise InterfaceError("the store is closed")
        urls = self._urls
        for tried, url in enumerate(urls, 1):
            try:
                reply = self._signed_in(url, path, request)
            except (HTTPError, orjson.JSONDecodeError) as error:
                cause = f"no answer from etcd at {url}: {error.__cause__ or error}"
                is_unsent = isinstance(error, ConnectTimeoutError)
            else:
                # A streaming call wraps its failure.
                failure = reply["error"] if isinstance(reply.get("error"), dict) else reply
                if not (code := failure.get("code") or failure.get("grpc_code")):
                    return reply
                cause, is_unsent = f"etcd at {url} says: {failure.get('message')}", False
                if code != _UNAVAILABLE:
                    raise (ExpiredError if code == _NOT_FOUND else OperationalError)(cause)
            self._urls = urls[tried:] + urls[:tried]
            if not (is_repeatable or is_unsent):
                break
        raise OperationalError(cause)

    def _signed_in(self, url: str, path: str, request: Any) -> Any:
        user, password = self._cluster.etcd_user, self._cluster.etcd_password
        if self._token or not user:
            reply = self._post(url, path, request, self._token)
            if not user or reply.get("code") != _UNAUTHENTICATED:
                return reply
        reply = self._post(url, "auth/authenticate", {"name": user, "password": password}, {})
        if "token" not in reply:
            return reply
        self._token = {"Authorization": reply["token"]}
        return self._post(url, path, request, self._token)

    def _post(self, url: str, path: str, request: Any, headers: dict[str, str]) -> Any:
        body = orjson.dumps(request)
        return orjson.loads(
            self._http.urlopen(
                "POST", f"{url}/v3/{path}", body=body, headers=headers, redirect=False
            ).data
        )


def _text(data: bytes) -> str:
    return b64encode(data).decode()
