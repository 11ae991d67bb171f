"""Encodings, digests and compression."""

import base64
import hashlib
import hmac
import html
import zlib
from typing import Annotated, Any, Literal
from urllib.parse import quote, quote_plus, unquote, unquote_plus

from opsql.engine.pipeline.arguments import MAX_VALUE_BYTES, check_size, converter
from opsql.engine.pipeline.words import scalar
from opsql.errors import DataError, ProgrammingError

_Sha = Literal["SHA1", "SHA224", "SHA256", "SHA384", "SHA512"]
Spelling = Literal["base64", "hex", "raw"]

_WINDOW_BITS = {"gzip": 16 + zlib.MAX_WBITS, "zlib": zlib.MAX_WBITS}


def _check_key(value: Any) -> bytes:
    if not value:
        raise ProgrammingError("the key is absent or empty")
    return bytes(converter(bytes)(value))


Key = Annotated[bytes, _check_key]


@scalar()
def url_encoding(value: str, plus: bool = False) -> str:
    return (quote_plus if plus else quote)(value, safe="")


@scalar()
def url_decoding(value: str, plus: bool = False) -> str:
    return (unquote_plus if plus else unquote)(value, errors="backslashreplace")


@scalar()
def base64_encoding(value: bytes, format_: Literal["RFC3548", "RFC4648"] = "RFC3548") -> str:
    return (base64.urlsafe_b64encode if format_ == "RFC4648" else base64.b64encode)(value).decode()


@scalar()
def base64_decoding(value: bytes, format_: Literal["RFC3548", "RFC4648"] = "RFC3548") -> Any:
    """Either alphabet is read, padded or not. The result is text if it is UTF-8, else bytes."""
    return as_text_if_utf8(unspell(value, "base64"))


def as_text_if_utf8(data: bytes) -> str | bytes:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


def spell(data: bytes, spelling: Spelling) -> str | bytes:
    return data if spelling == "raw" else data.hex() if spelling == "hex" else base64_encoding(data)


def unspell(text: bytes, spelling: Spelling) -> bytes:
    if spelling != "base64":
        return text if spelling == "raw" else bytes.fromhex(text.decode())
    letters = b"".join(text.split()).rstrip(b"=")
    return base64.b64decode(letters + b"=" * (-len(letters) % 4), b"-_", validate=True)


@scalar()
def html_encoding(value: str) -> str:
    return html.escape(value)


@scalar()
def html_decoding(value: str) -> str:
    return html.unescape(value)


@scalar()
def md5_encoding(value: bytes, format_: Literal["hex", "binary"] = "hex") -> str | bytes:
    digest = hashlib.md5(value, usedforsecurity=False)
    return digest.hexdigest() if format_ == "hex" else digest.digest()


@scalar()
def sha1_encoding(value: bytes, format_: _Sha = "SHA1") -> str:
    return hashlib.new(format_.lower(), value).hexdigest()


@scalar()
def crc32_encoding(value: bytes) -> str:
    return f"{zlib.crc32(value):08x}"


@scalar()
def hmac_encoding(value: bytes, key: Key, format_: _Sha = "SHA256") -> str:
    return hmac.digest(key, value, format_.lower()).hex()


def _add_compression(name: str, window_bits: int) -> None:
    def compress(value: bytes, compresslevel: int = 6, to_format: Spelling = "base64") -> Any:
        return spell(zlib.compress(value, compresslevel, window_bits), to_format)

    def decompress(value: bytes, from_format: Spelling = "base64") -> Any:
        rest, data = unspell(value, from_format), bytearray()
        while rest:
            member = zlib.decompressobj(window_bits)
            data += member.decompress(rest, MAX_VALUE_BYTES + 1 - len(data))
            check_size(len(data))
            if not member.eof:
                raise DataError(f"the {name} data is cut short")
            rest = member.unused_data
        return as_text_if_utf8(bytes(data))

    scalar(f"{name}_compress")(compress)
    scalar(f"{name}_decompress")(decompress)


for _name, _window_bits in _WINDOW_BITS.items():
    _add_compression(_name, _window_bits)
