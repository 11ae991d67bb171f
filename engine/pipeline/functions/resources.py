"""Parameters, files and tables from outside the script. Each is read when the script compiles."""

import os
from typing import Any, Literal

import pyarrow as pa

from opsql import types
from opsql.engine.pipeline.arguments import Table
from opsql.engine.pipeline.events import Expression
from opsql.engine.pipeline.values import Constant
from opsql.engine.pipeline.words import Site, form
from opsql.errors import DataError, NotSupportedError, ProgrammingError

MAX_TABLE_ROWS = 1_000_000

_REQUIRED: Any = object()


@form()
def res_local(name: str, default: Any = _REQUIRED, *, site: Site) -> Expression:
    variable = f"OPSQL_PARAM_{name.upper()}"
    value = site.settings.parameters.get(name, os.environ.get(variable, default))
    # An absent key would otherwise make a masking function give None, and e_set keep the secret.
    if value is _REQUIRED:
        raise ProgrammingError(
            f"the parameter '{name}' is not set; set {variable} or give a default"
        )
    return Constant(value)


def _refresh_within(seconds: float, site: Site) -> None:
    if seconds > 0:
        site.declarations.refresh_seconds = min(site.declarations.refresh_seconds, seconds)


@form()
def res_file(
    path: str,
    format_: Literal["text", "binary"] = "text",
    refresh_interval: float = 0,
    *,
    site: Site,
) -> Expression:
    _refresh_within(refresh_interval, site)
    file = site.settings.folder / path
    try:
        return Constant(file.read_bytes() if format_ == "binary" else file.read_text("utf-8-sig"))
    except OSError as error:
        raise ProgrammingError(f"{file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise DataError(f"{file} must be saved as UTF-8") from None


@form()
def res_table(
    name: str, refresh_interval: float = 300, case_insensitive: bool = False, *, site: Site
) -> Expression:
    if site.settings.fetch_table is None:
        raise NotSupportedError("this pipeline was given no catalog to read tables from")
    _refresh_within(refresh_interval, site)
    table: pa.Table = site.settings.fetch_table(name)
    if len(table) > MAX_TABLE_ROWS:
        raise DataError(f"{name} has more than {MAX_TABLE_ROWS:,} rows; look up a narrower view")
    texts = (types.as_text(types.plain(column.combine_chunks())) for column in table.columns)
    columns = {name: text.to_pylist() for name, text in zip(table.column_names, texts, strict=True)}
    return Constant(Table(columns, case_insensitive))
