import hashlib

import pyarrow as pa

from tests.support.sql_cases import run


def test_digests_agree_with_hashlib_on_each_side_of_a_block():
    texts = [bytes(range(255, -1, -1))[:size] for size in (0, 3, 111, 112, 127, 128, 239, 240, 256)]
    found, _ = run("SELECT sha512(b) FROM t", {"t": pa.table({"b": [*texts, None]})})
    assert found[0].to_pylist() == [*(hashlib.sha512(text).digest() for text in texts), None]
