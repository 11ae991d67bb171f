"""JSON in a field, and JMESPath over it."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Annotated, Any

import orjson

from opsql.engine.pipeline.arguments import shown
from opsql.errors import DataError, ProgrammingError

_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_LONG_NUMBER = b"0" * 19


def load(text: str) -> Any:
    # orjson rounds an integer that 64 bits cannot hold. A regex would take longer than parsing.
    if _LONG_NUMBER not in text.encode(errors="replace").translate(_DIGITS_AS_ZEROS):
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
