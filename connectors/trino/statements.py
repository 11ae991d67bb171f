"""Runs a statement page by page. It is complete only when a page names no next one."""

from collections.abc import Generator
from contextlib import suppress
from typing import Any

import requests
from trino import constants
from trino.auth import Authentication, BasicAuthentication, JWTAuthentication
from trino.client import ClientSession, TrinoRequest, TrinoStatus
from trino.exceptions import Error, HttpError, TrinoQueryError

from opsql.connectors.settings import CONNECT_SECONDS, Settings
from opsql.errors import OperationalError, SourceError


class RefusalError(SourceError):
    """Trino failed the statement."""

    error_name: str | None


class _InlineRequest(TrinoRequest):
    """Without this header, rows come in the pages, and not by way of an object store."""

    @property
    def http_headers(self) -> Any:
        headers = super().http_headers
        headers.pop(constants.HEADER_ENCODING, None)
        return headers


class Cluster:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.address = address = settings.address()
        self._user = address.user or "opsql"
        self._auth: Authentication | None = None
        if token := settings.get("token"):
            self._auth = JWTAuthentication(token)
        elif address.password:
            self._auth = BasicAuthentication(self._user, address.password)
        if self._auth and address.scheme != "https":
            raise settings.mistake("Trino takes a password or a token only over https")
        if address.path:
            raise settings.mistake("'url' cannot have a path; 'schema' names the default schema")
        self._http = requests.Session()
        # The environment's own bundle would otherwise take the place of 'ca_file'.
        self._http.trust_env = False
        self._http.verify = settings.get("ca_file", True)
        if certificate := settings.get("client_cert_file"):
            self._http.cert = (certificate, settings.get("client_key_file", certificate))

    def request(self, zone: str = "UTC") -> TrinoRequest:
        host = self.address.host
        return _InlineRequest(
            f"[{host}]" if ":" in host else host,
            self.address.port,
            ClientSession(self._user, source="opsql", timezone=zone),
            http_session=self._http,
            http_scheme=self.address.scheme,
            auth=self._auth,
            request_timeout=(CONNECT_SECONDS, self.settings.timeout_seconds),
        )

    def close(self) -> None:
        self._http.close()


class Statement:
    def __init__(self, cluster: Cluster, sql: str, zone: str = "UTC") -> None:
        self._cluster = cluster
        self._request = cluster.request(zone)
        self._sql = sql
        self._is_cancelled = False

    def pages(self) -> Generator[TrinoStatus]:
        request, settings = self._request, self._cluster.settings
        try:
            page = request.process(request.post(self._sql))
            while not self._is_cancelled:
                yield page
                if page.next_uri is None:
                    return
                page = request.process(request.get(page.next_uri))
            raise OperationalError("the query was cancelled")
        except TrinoQueryError as error:
            refusal = RefusalError(
                settings.catalog, settings.safe(f"{error.message} ({error.error_name})")
            )
            refusal.error_name = error.error_name
            raise refusal from None
        except HttpError as error:
            is_sign_in = str(error).startswith("error 401")
            raise settings.failure(f"{'sign-in failed: ' * is_sign_in}{error}") from None
        except ValueError, KeyError:
            raise settings.failure(f"{self._cluster.address} is not Trino") from None
        except (Error, OSError) as error:
            raise settings.unreachable(self._cluster.address, error) from None
        finally:
            self.cancel()

    def cancel(self) -> None:
        """From any thread."""
        self._is_cancelled = True
        if following := self._request.next_uri:
            with suppress(OSError):
                self._cluster.request().delete(following)
