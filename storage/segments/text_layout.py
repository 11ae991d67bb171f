"""What the builder and the reader of a full-text index must agree on.

Each token of a field is kept in one of three ways:

- A common term stands in *shapes*: the few distinct sequences that values have once their other
  tokens are blanked. Each value has a shape, so words and phrases need no postings or positions.
- Any other term has the list of values that hold it.
- A token that looks like an id is not a term. It leaves only a hash and a block of values to check.
"""

import numpy as np

MAX_TERM_BYTES = 24

BLANK = -1
"""In a shape, a run of tokens that are not common. Each shape also ends with one."""

HASH_BLOCKS = 256
FINGERPRINT_BITS = 16

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


def mix(state: np.uint64, word: np.uint64) -> np.uint64:
    """Take eight more bytes of a token into its hash, which starts at zero."""
    state = (state ^ word) * _MULTIPLIER
    return (state ^ (state >> _HALF)) * _MULTIPLIER


def hash_block_size(values: int) -> int:
    """A power of two, so that in a segment's rows no block straddles two row groups."""
    return 1 << ((values - 1) // HASH_BLOCKS).bit_length()
