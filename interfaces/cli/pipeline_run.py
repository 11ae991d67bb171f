"""`opsql pipeline run`: runs the pipelines of opsql.toml until it is interrupted."""

import argparse
import signal
import time
from contextlib import suppress

from opsql.errors import ProgrammingError
from opsql.interfaces.terminal import say

_WATCH_SECONDS = 0.2


def run(arguments: argparse.Namespace) -> int:
    from opsql.engine.config import FILE_NAME
    from opsql.engine.engine import Engine
    from opsql.engine.flows import running

    with Engine(arguments.home) as engine:
        if not engine.config.pipelines:
            raise ProgrammingError(f"{engine.home / FILE_NAME} declares no [pipelines.NAME]")
        with running(engine, arguments.names, say) as flows, suppress(KeyboardInterrupt):
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            say(f"running {', '.join(flow.name for flow in flows)}; Ctrl-C stops")
            # One that fails ends them all, so that a supervisor notices.
            while all(flow.is_running for flow in flows):
                time.sleep(_WATCH_SECONDS)
    for flow in flows:
        sent = ", ".join(f"{count:,} to {target}" for target, count in flow.delivered.items())
        waiting = f"; {flow.waiting_batches:,} batches wait for the next run"
        say(f"pipeline {flow.name}: sent {sent or 'nothing'}{waiting * bool(flow.waiting_batches)}")
    for flow in flows:
        if flow.failure:
            say(f"pipeline {flow.name} failed")
            raise flow.failure
    return 0
