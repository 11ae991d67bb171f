"""JSON in a field, and JMESPath over it."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Annotated, Any

import orjson

from opsql.engine.pipeline.arguments import shown
from opsql.errors import DataError, ProgrammingError

LONG_NUMBER = "[0-9]{19}"
"""orjson rounds an integer that 64 bits cannot hold."""

_has_long_number = re.compile(LONG_NUMBER).search


def load(text: str) -> Any:
    if not _has_long_number(text):
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(text)
    try:
        return json.loads(text, strict=False)
    except ValueError, RecursionError:
        raise DataError(f"{shown(text)} is not JSON") from None


def load_or_none(text: str | None) -> Any:
    try:
        return load(text) if text else None
    except DataError:
        return None


@lru_cache(256)
def _compile_path(path: Any) -> Callable[[Any], Any] | None:
    import jmespath

    if not isinstance(path, str):
        return path if callable(path) else _compile_path(str(path))
    try:
        return jmespath.compile(path).search if path else None
    except (jmespath.exceptions.JMESPathError, RecursionError) as error:
        raise ProgrammingError(f"bad JMESPath: {str(error).splitlines()[0].rstrip(':')}") from None


JmesPath = Annotated[Callable[[Any], Any], _compile_path]
