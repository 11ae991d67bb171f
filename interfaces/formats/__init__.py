"""Writes a result as a table, JSON, CSV or Parquet, a batch at a time."""

from collections.abc import Callable
from typing import BinaryIO

from opsql.engine.result import Result
from opsql.interfaces.formats.data import write_csv, write_json, write_jsonl, write_parquet
from opsql.interfaces.formats.table import write_table, write_vertical

FORMATS: dict[str, Callable[[Result, BinaryIO], None]] = {
    "table": write_table,
    "vertical": write_vertical,
    "jsonl": write_jsonl,
    "json": write_json,
    "csv": write_csv,
    "parquet": write_parquet,
}
