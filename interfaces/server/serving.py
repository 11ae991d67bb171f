"""Listens, until a signal says to stop."""

import asyncio
import signal
import socket
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import uvicorn
import uvloop

from opsql.engine.engine import Engine
from opsql.errors import Error, OperationalError, ProgrammingError
from opsql.interfaces.hosts import is_loopback
from opsql.interfaces.server.app import make_app
from opsql.interfaces.server.service import Service
from opsql.interfaces.server.tokens import Caller, Tokens
from opsql.interfaces.terminal import say

_GRACE_SECONDS = 10
# Longer than the time for which shippers and load balancers keep an idle connection.
_KEEP_ALIVE_SECONDS = 120


@dataclass(frozen=True)
class Listening:
    host: str
    port: int
    needs_token: bool = True
    certificate: Path | None = None
    key: Path | None = None
    first_page: str = "/"


def serve(engine: Engine, listening: Listening) -> None:
    if not (listening.needs_token or is_loopback(listening.host)):
        raise ProgrammingError("--no-auth works only on a loopback address, such as 127.0.0.1")
    if listening.key and not listening.certificate:
        raise ProgrammingError("--tls-key goes with --tls-cert")
    cluster = engine.config.store.cluster
    with _bound(listening) as listener, closing(Tokens.of_home(engine.home, cluster)) as tokens:
        service = Service(engine, tokens if listening.needs_token else None, say)
        uvloop.run(_run(service, listener, listening))


def _bound(listening: Listening) -> socket.socket:
    family = socket.AF_INET6 if ":" in listening.host else socket.AF_INET
    try:
        return socket.create_server((listening.host, listening.port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        place = f"{listening.host}:{listening.port}"
        raise OperationalError(f"cannot listen on {place}: {error}") from None


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn would raise the signal again, before the pipelines and the store are closed."""
        yield


async def _run(service: Service, listener: socket.socket, listening: Listening) -> None:
    config = uvicorn.Config(
        make_app(service),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_GRACE_SECONDS,
        ssl_certfile=listening.certificate,
        ssl_keyfile=listening.key,
    )
    try:
        config.load()
    except (ssl.SSLError, OSError) as error:
        raise ProgrammingError(f"the TLS certificate or key cannot be used: {error}") from None
    server, loop = _Server(config), asyncio.get_running_loop()
    tasks = {asyncio.create_task(service.do_chores())}

    def stop() -> None:
        service.is_stopping = server.should_exit = True

    def reload() -> None:
        tasks.add(task := asyncio.create_task(_reload(service)))
        task.add_done_callback(tasks.discard)

    for number, handler in {
        signal.SIGINT: stop,
        signal.SIGTERM: stop,
        signal.SIGHUP: reload,
    }.items():
        loop.add_signal_handler(number, handler)
    try:
        service.start()
        _announce(service.tokens, listener, listening)
        await server.serve([listener])
    finally:
        for task in list(tasks):
            task.cancel()
        await service.close()


async def _reload(service: Service) -> None:
    try:
        await service.reload()
    except (Error, OSError) as error:
        say(f"opsql.toml is refused, and the old settings stay: {error}")


def _announce(tokens: Tokens | None, listener: socket.socket, listening: Listening) -> None:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(listening.host, listening.host)
    scheme, host = (
        "https" if listening.certificate else "http",
        f"[{host}]" if ":" in host else host,
    )
    link = f"{scheme}://{host}:{listener.getsockname()[1]}{listening.first_page}"
    if not (listening.certificate or is_loopback(listening.host)):
        say("without --tls-cert, tokens and logs cross the network unencrypted")
    if tokens and not tokens.were_ever_made:
        say("made the token 'admin'; it is in this link, and is not shown again")
        link += f"#token={tokens.create(Caller('admin', 'admin'))}"
    say(f"serving {link}")
