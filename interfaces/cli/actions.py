"""For the commands that have actions of their own, as `opsql store verify` does."""

import argparse
from collections.abc import Callable
from pathlib import Path

Action = Callable[..., int]


def action_adder(
    parser: argparse.ArgumentParser, default: Action
) -> Callable[[str, Action, str], argparse.ArgumentParser]:
    actions = parser.add_subparsers(metavar="ACTION")
    parser.set_defaults(action=default)

    def add(name: str, action: Action, summary: str) -> argparse.ArgumentParser:
        command = actions.add_parser(name, help=summary, description=summary)
        command.add_argument("--home", type=Path, default=argparse.SUPPRESS, help=argparse.SUPPRESS)
        command.set_defaults(action=action)
        return command

    return add
