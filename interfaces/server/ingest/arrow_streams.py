"""Reads an Arrow stream from a caller, who must not make a few bytes stand for very many."""

import struct
from collections.abc import Iterator

import pyarrow as pa

from opsql.engine.appending import batches_of
from opsql.errors import DataError
from opsql.types import check_sound

# The places of two fields in the tables of Arrow's Message.fbs.
_HEADER, _COMPRESSION = 2, 3
_SHARING = (
    pa.types.is_dictionary,
    pa.types.is_run_end_encoded,
    pa.types.is_string_view,
    pa.types.is_binary_view,
    pa.types.is_list_view,
    pa.types.is_large_list_view,
)


def read_stream(body: bytes) -> Iterator[pa.RecordBatch]:
    try:
        reader = pa.ipc.open_stream(body)
        messages = pa.ipc.MessageReader.open_stream(body)
        if any(map(_shares_values, reader.schema.types)) or any(map(_is_compressed, messages)):
            raise DataError("send Arrow without dictionaries, views, runs or compressed buffers")
        table = reader.read_all()
        check_sound(table)
    except (pa.ArrowException, OSError, ValueError, struct.error) as error:
        raise DataError(f"the body is not an Arrow stream: {error}") from None
    if len(table) > 8 * len(body):
        raise DataError("the Arrow stream has rows but no values")
    return batches_of(table)


def _shares_values(of: pa.DataType) -> bool:
    inner = (of.field(place).type for place in range(of.num_fields))
    return any(test(of) for test in _SHARING) or any(map(_shares_values, inner))


def _is_compressed(message: pa.ipc.Message) -> bool:
    """pyarrow does not tell, so this follows the offsets of the FlatBuffers table."""
    data = message.metadata.to_pybytes()

    def read(kind: str, at: int) -> int:
        return int(struct.unpack_from(f"<{kind}", data, at)[0])

    def member(table: int, place: int) -> int:
        layout, entry = table - read("i", table), 4 + 2 * place
        offset = read("H", layout + entry) if entry < read("H", layout) else 0
        return offset and table + offset + read("I", table + offset)

    return message.type == "record batch" and bool(
        member(member(read("I", 0), _HEADER), _COMPRESSION)
    )
