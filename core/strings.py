"""Joins Arrow's strings."""

import pyarrow as pa
import pyarrow.compute as pc


def glued(*pieces: pa.Array | str) -> pa.Array:
    """The pieces side by side, row by row. Null where any of them is."""
    return pc.binary_join_element_wise(*pieces, "")


def run_together(texts: pa.Array, separator: str = "") -> pa.Buffer:
    """All the rows as one text."""
    whole = pa.ListArray.from_arrays([0, len(texts)], texts)
    return pc.binary_join(whole, separator)[0].as_buffer()
