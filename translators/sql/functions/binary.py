"""Functions of bytes: encodings and hashes."""

from opsql.translators.sql.functions.strings import concatenate
from opsql.translators.sql.signatures import Function
from opsql.translators.sql.templates import unless

# DuckDB writes ? for a broken byte, so each real ? is hidden as U+FDD0 meanwhile.
_HIDDEN = r"CAST(replace(CAST($0 AS VARCHAR), '?', '\xEF\xB7\x90') AS BLOB)"
FROM_UTF8 = f"translate(decode({_HIDDEN}, 'replace'), '?\ufdd0', '\ufffd?')"
_BYTES = "list_transform(regexp_extract_all(hex($0), '..'), lambda b: CAST('0x' || b AS BIGINT))"
_PADDED = "rpad(rtrim($0, '='), CAST((length(rtrim($0, '=')) + 3) // 4 * 4 AS INT), '=')"


def _crc32() -> str:
    table = []
    for byte in range(256):
        for _ in range(8):
            byte = byte >> 1 ^ 0xEDB88320 * (byte & 1)
        table.append(byte)
    step = f"xor(crc >> 8, CAST({table} AS BIGINT[])[(xor(crc, b) & 255) + 1])"
    ones = "CAST(4294967295 AS BIGINT)"
    return f"xor(list_reduce({_BYTES}, lambda crc, b: {step}, {ones}), {ones})"


def _big_endian(bits: int, whole: str) -> tuple[Function, Function]:
    span, digits = 2**bits, bits // 4
    unsigned = f"CAST((CAST($0 AS HUGEINT) + {span}) % {span} AS UBIGINT)"
    read = (
        f"(CAST(CAST('0x' || hex($0) AS UBIGINT) AS HUGEINT) + {span // 2}) % {span} - {span // 2}"
    )
    return (
        Function(
            f"to_big_endian_{bits}({whole}) -> varbinary",
            f"unhex(lpad(hex({unsigned}), {digits}, '0'))",
            f"The number in {bits // 8} bytes.",
        ),
        Function(
            f"from_big_endian_{bits}(varbinary) -> {whole}",
            unless(f"octet_length($0) <> {bits // 8}", f"expected {bits // 8} bytes", read),
            f"The number that {bits // 8} bytes hold.",
        ),
    )


ROWS = (
    Function("length(varbinary) -> bigint", "octet_length($0)"),
    Function("concat(varbinary...) -> varbinary", concatenate),
    Function("to_utf8(varchar) -> varbinary", "encode($0)", "The text's bytes."),
    Function(
        "from_utf8(varbinary) -> varchar",
        FROM_UTF8,
        "The bytes as text, with U+FFFD for those that are not UTF-8.",
    ),
    Function("to_hex(varbinary) -> varchar", "hex($0)", "As hexadecimal digits."),
    Function(
        "from_hex(varchar) -> varbinary",
        unless("length($0) % 2 = 1", "from_hex needs an even number of digits", "unhex($0)"),
        "Reads hexadecimal digits.",
    ),
    Function("to_base64(varbinary) -> varchar", "to_base64($0)", "As Base64."),
    Function("from_base64(varchar) -> varbinary", f"from_base64({_PADDED})", "Reads Base64."),
    Function(
        "to_base64url(varbinary) -> varchar",
        "translate(to_base64($0), '+/', '-_')",
        "As Base64 in the alphabet for URLs.",
    ),
    Function(
        "from_base64url(varchar) -> varbinary",
        f"from_base64(translate({_PADDED}, '-_+/', '+/!!'))",
        "Reads Base64 in the alphabet for URLs.",
    ),
    *_big_endian(32, "integer"),
    *_big_endian(64, "bigint"),
    Function("md5(varbinary) -> varbinary", "unhex(md5($0))", "The MD5 hash."),
    Function("sha1(varbinary) -> varbinary", "unhex(sha1($0))", "The SHA-1 hash."),
    Function("sha256(varbinary) -> varbinary", "unhex(sha256($0))", "The SHA-256 hash."),
    Function("crc32(varbinary) -> bigint", lambda _: _crc32(), "The CRC-32 checksum."),
)
