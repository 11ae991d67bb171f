"""Removes one safeguard from the product's code, to show that a scenario depends on it."""

import inspect
import textwrap

import pytest

from opsql.errors import Error

BROKEN = (AssertionError, Error, pytest.fail.Exception)
"""How a scenario notices."""


def remove(monkeypatch, function, old, new):
    """Give the function the code that it would have with one piece of its text replaced."""
    function = inspect.unwrap(function)
    source = textwrap.dedent(inspect.getsource(function))
    if old not in source:
        raise LookupError(f"{function.__qualname__} no longer says {old!r}")
    changed = {}
    exec(source[source.index("def ") :].replace(old, new), function.__globals__, changed)
    monkeypatch.setattr(function, "__code__", changed[function.__name__].__code__)
