"""How every outside catalog connects, and what it says when it cannot."""

import traceback
from contextlib import closing
from importlib import import_module

import pytest

from opsql.errors import ProgrammingError, SourceError
from tests.support.services import free_ports
from tests.support.services_proxy import proxy, self_signed

SECRET = "hunter2-secret"
SERVERS = {"elasticsearch": "opensearch", "clickhouse": "clickhouse", "trino": "trino"}

pytestmark = pytest.mark.parametrize("kind", SERVERS)


def list_tables(kind, **settings):
    with closing(import_module(f"opsql.connectors.{kind}").Connector("prod", settings)) as source:
        return source.list_tables(source.default_schema)


def failure(kind, of=SourceError, **settings):
    with pytest.raises(of, match=r"^catalog prod: ") as caught:
        list_tables(kind, **settings)
    assert SECRET not in "".join(traceback.format_exception(caught.value))
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_a_source_that_is_down_is_named(kind):
    (port,) = free_ports(1)
    message = failure(kind, url=f"https://ann:{SECRET}@127.0.0.1:{port}")
    assert message.endswith(f"no answer from https://127.0.0.1:{port}: Connection refused")


def test_a_secret_that_the_server_repeats_is_masked(kind, tmp_path):
    file = self_signed(tmp_path / "server.pem")
    with proxy("", lambda _: (403, f"bad password {SECRET}".encode()), certificate=file) as url:
        assert "bad password ***" in failure(kind, url=url, ca_file=file, user="a", password=SECRET)


def test_another_kind_of_server(kind):
    with proxy("", lambda _: (200, b"<html>Welcome</html>")) as url:
        assert url in failure(kind, url=url)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({}, "'url' must look like"),
        ({"url": "127.0.0.1:9"}, "'url' must look like"),
        ({"url": f"http://a:1/{SECRET}@127.0.0.1:9"}, "set 'password' apart"),
        ({"pasword": SECRET}, "did you mean 'password'"),
        ({"timeout_seconds": "5"}, "must be a whole number"),
        ({"ca_file": "absent.pem"}, "not a file"),
    ],
)
def test_a_mistake_in_the_settings(kind, settings, reason):
    assert reason in failure(kind, ProgrammingError, **settings)


def test_a_certificate_must_be_trusted_and_for_this_host(kind, tmp_path):
    with proxy("", certificate=self_signed(tmp_path / "server.pem")) as url:
        assert "certificate is not trusted" in failure(kind, url=url)
    other = self_signed(tmp_path / "other.pem", "127.0.0.2")
    with proxy("", certificate=other) as url:
        assert "match" in failure(kind, url=url, ca_file=other)


@pytest.mark.services
def test_tls_with_a_client_certificate(kind, request, tmp_path):
    upstream = request.getfixturevalue(SERVERS[kind]).url
    server, client = (self_signed(tmp_path / name) for name in ("server.pem", "client.pem"))
    with proxy(upstream, certificate=server, client_ca=client) as url:
        assert isinstance(list_tables(kind, url=url, ca_file=server, client_cert_file=client), list)
        failure(kind, url=url, ca_file=server)
