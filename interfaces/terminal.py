"""Lines for whoever runs a command."""

import sys


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
