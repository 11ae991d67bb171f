import hashlib

import pyarrow as pa
import pytest

from tests.support.sql_cases import run


@pytest.mark.parametrize("name", ["sha224", "sha384", "sha512"])
def test_digests_agree_with_hashlib_on_each_side_of_a_block(name):
    sizes = (0, 3, 55, 56, 64, 111, 112, 127, 128, 239, 240, 256)
    texts = [bytes(range(255, -1, -1))[:size] for size in sizes]
    found, _ = run(f"SELECT {name}(b) FROM t", {"t": pa.table({"b": [*texts, None]})})
    assert found[0].to_pylist() == [*(hashlib.new(name, text).digest() for text in texts), None]
