"""The functions whose libraries come with the `codecs` extra."""

import os
from collections.abc import Callable
from importlib import import_module
from typing import Any, Literal

from opsql.engine.pipeline.arguments import Names, Size, converter
from opsql.engine.pipeline.calls import Scalar
from opsql.engine.pipeline.events import Expression
from opsql.engine.pipeline.functions.encoding import Key, Spelling, as_text_if_utf8, spell, unspell
from opsql.engine.pipeline.words import form
from opsql.errors import DataError, NotSupportedError, ProgrammingError, unknown_name

_AesMode = Literal["GCM", "ECB", "CBC", "CTR"]
_NONCE_BYTES = 12
_BLOCK_BYTES = 16


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise NotSupportedError("this needs an extra: pip install 'opsql[codecs]'") from None


def _aes(
    key: bytes, mode: _AesMode, iv: bytes | None, *, encrypts: bool
) -> Callable[[bytes], bytes]:
    package = "cryptography.hazmat.primitives"
    ciphers, padding = _library(f"{package}.ciphers"), _library(f"{package}.padding")
    if len(key) not in (16, 24, 32):
        raise ProgrammingError("the key must be 16, 24 or 32 bytes long")
    if (mode in ("CBC", "CTR")) != (iv is not None) or (iv is not None and len(iv) != _BLOCK_BYTES):
        raise ProgrammingError("CBC and CTR need an iv of 16 bytes, and other modes take none")
    if mode == "GCM":
        sealer = _library(f"{package}.ciphers.aead").AESGCM(key)
        if encrypts:
            return lambda data: (n := os.urandom(_NONCE_BYTES)) + sealer.encrypt(n, data, None)
        return lambda data: sealer.decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], None)
    chaining = getattr(ciphers.modes, mode)(*filter(None, [iv]))
    cipher, pkcs7 = ciphers.Cipher(ciphers.algorithms.AES(key), chaining), padding.PKCS7(128)
    stages = [pkcs7.padder, cipher.encryptor] if encrypts else [cipher.decryptor, pkcs7.unpadder]
    if mode == "CTR":
        stages.pop(0 if encrypts else 1)

    def transform(data: bytes) -> bytes:
        for stage in (start() for start in stages):
            data = stage.update(data) + stage.finalize()
        return data

    return transform


@form(is_pure=False)
def aes_encrypt(
    value: Expression,
    key: Key,
    mode: _AesMode = "GCM",
    iv: bytes | None = None,
    output_format: Spelling = "base64",
) -> Expression:
    transform = _aes(key, mode, iv, encrypts=True)

    def encrypt(data: bytes) -> Any:
        return spell(transform(data), output_format)

    return Scalar(encrypt)(value)


@form()
def aes_decrypt(
    value: Expression,
    key: Key,
    mode: _AesMode = "GCM",
    iv: bytes | None = None,
    input_format: Spelling = "base64",
) -> Expression:
    transform = _aes(key, mode, iv, encrypts=False)
    invalid_tag = _library("cryptography.exceptions").InvalidTag

    def decrypt(data: bytes) -> Any:
        try:
            return as_text_if_utf8(transform(unspell(data, input_format)))
        except invalid_tag, ValueError:
            raise DataError("the value was not encrypted with this key and mode") from None

    return Scalar(decrypt)(value)


@form()
def jwt_encoding(value: Expression, key: Key, algorithm: str = "HS256") -> Expression:
    jwt = _library("jwt")

    def encode(claims: dict[str, Any]) -> Any:
        return jwt.encode(claims, jwt.Key.load(key, algorithm), algorithm)

    return Scalar(encode)(value)


@form()
def jwt_decoding(
    value: Expression, key: Key | None = None, algorithms: Names | None = None
) -> Expression:
    """With a key the signature is checked. Expiry never is, since logs are read afterwards."""
    jwt = _library("jwt")
    options = {f"verify_{claim}": False for claim in ("exp", "nbf", "iat", "aud", "sub", "jti")}
    options["verify_signature"] = key is not None

    def decode(token: str) -> Any:
        if key is None:
            return jwt.decode(token, options=options)
        allowed, claimed = algorithms or ["HS256"], jwt.get_unverified_header(token).get("alg")
        loaded = jwt.Key.load(key, claimed if claimed in allowed else allowed[0])
        return jwt.decode(token, loaded, allowed, options)

    return Scalar(decode)(value)


@form()
def hashids_encoding(value: Expression, salt: str = "", min_length: Size = 0) -> Expression:
    coder = _library("hashids").Hashids(salt, min_length)

    def encode(numbers: object) -> Any:
        items = numbers if isinstance(numbers, list | tuple) else [numbers]
        if not (text := coder.encode(*map(converter(int), items))):
            raise DataError("only integers from 0 up can be encoded")
        return text

    return Scalar(encode)(value)


@form()
def hashids_decoding(value: Expression, salt: str = "", min_length: Size = 0) -> Expression:
    coder = _library("hashids").Hashids(salt, min_length)

    def decode(text: str) -> list[int]:
        return list(coder.decode(text))

    return Scalar(decode)(value)


@form()
def protobuf_decoding(
    value: Expression,
    descriptor_set: bytes,
    message_name: str,
    input_format: Spelling = "base64",
) -> Expression:
    """`descriptor_set` is what `protoc --include_imports --descriptor_set_out` writes."""
    descriptors, factory, json_format, messages = (
        _library(f"google.protobuf.{name}")
        for name in ("descriptor_pb2", "message_factory", "json_format", "message")
    )
    try:
        files = descriptors.FileDescriptorSet.FromString(descriptor_set).file
        classes = factory.GetMessages(files)
    except (messages.DecodeError, TypeError) as error:
        raise ProgrammingError(f"this is not a whole descriptor set: {error}") from None
    if message_name not in classes:
        raise ProgrammingError(unknown_name("message", message_name, classes))

    def decode(data: bytes) -> Any:
        message = classes[message_name].FromString(unspell(data, input_format))
        return json_format.MessageToDict(message, preserving_proto_field_name=True)

    return Scalar(decode)(value)
