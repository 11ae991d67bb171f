"""Tells a file's format, and gives the reader for it."""

import codecs
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from opsql.connectors.files import blocks
from opsql.connectors.files.binary import BinaryReader, read_avro, read_parquet
from opsql.connectors.files.blocks import Block, Syntax
from opsql.connectors.files.content import Content
from opsql.connectors.files.delimited import Delimited
from opsql.connectors.files.json_documents import JsonDocuments, looks_like_documents
from opsql.connectors.files.names import unrotated
from opsql.connectors.files.reading import Reading
from opsql.errors import DataError

_MAGIC = {b"PAR1\x15": "parquet", b"Obj\x01": "avro"}
_SUFFIXES = {".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".parquet": "parquet", ".avro": "avro"}
_BINARY = {"parquet": read_parquet, "avro": read_avro}
_DELIMITERS = {"csv": ",", "tsv": "\t"}
_REFUSED = {
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "it is UTF-16 text; give --encoding utf-16",
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "it is an archive or a workbook; unpack it, or save CSV",
    (b"\xfd7zXZ",): "it is compressed with xz; pipe it through xzcat",
}
_LOOKED_AT_BYTES = 1024


class Reader(Protocol):
    def blocks(self, start: int = 0, stops: Collection[int] = ()) -> Iterator[Block]: ...

    def has_grown(self, start: int, end: int) -> bool:
        """Whether the open-ended piece that was read between these positions is longer now."""


@dataclass(frozen=True)
class TextReader:
    content: Content
    syntax: Syntax

    def blocks(self, start: int = 0, stops: Collection[int] = ()) -> Iterator[Block]:
        return blocks.read_blocks(self.content, self.syntax, start, stops)

    def has_grown(self, start: int, end: int) -> bool:
        return blocks.has_grown(self.content, self.syntax, start, end)


def open_reader(content: Content, reading: Reading, lines: Callable[[bytes], Syntax]) -> Reader:
    """`lines` makes the syntax for a file of lines from its head."""
    head, name = content.head, reading.format or _detect(content)
    if name in _BINARY:
        return BinaryReader(content, _BINARY[name])
    if name in _DELIMITERS:
        return TextReader(content, Delimited(head, _DELIMITERS[name], reading))
    return TextReader(content, JsonDocuments(head) if name == "json" else lines(head))


def _detect(content: Content) -> str:
    head, suffix = content.head, Path(unrotated(content.name.lower())).suffix
    by_magic = next((name for start, name in _MAGIC.items() if head.startswith(start)), None)
    if (name := by_magic or _SUFFIXES.get(suffix)) in _BINARY:
        return name
    for starts, reason in _REFUSED.items():
        if head.startswith(starts):
            raise DataError(reason)
    opening = head.strip(b"\0")[:_LOOKED_AT_BYTES]
    if b"\0" in opening.partition(b"\n")[0] and opening.count(0) > len(opening) // 10:
        raise DataError("it is not UTF-8 text; give its --encoding, or --format lines if it is")
    if name:
        return name
    if looks_like_documents(head, named_json=suffix == ".json"):
        return "json"
    if b"\n" not in head and head.count(b"\r") > 1:
        raise DataError("its lines end in CR alone; pipe it through tr '\\r' '\\n'")
    return "lines"
