"""Builds the full-text index of one field. `text_layout.py` describes it."""

from typing import Any

import numpy as np
import pyarrow as pa

from opsql.storage.segments import text_kernels as kernels
from opsql.storage.segments.index_file import IndexWriter
from opsql.storage.segments.text_kernels import Array
from opsql.storage.segments.text_layout import (
    BLANK,
    FINGERPRINT_BITS,
    MAX_TERM_BYTES,
    hash_block_size,
)
from opsql.tokens import is_unspaced, tokenize
from opsql.types import string_buffers

MAX_TERMS = 2**18
"""Later tokens are hashed, which bounds the index of a field of random words."""

SAMPLE_VALUES = 1024
"""Ids in this many values are kept as terms, so an id that is everywhere is counted exactly."""

_CHUNK_VALUES = 2048
_SHAPE_ROOM = 2**20
_HASHES_PER_BUCKET = 64

# The share of values that must hold a word for it to be common. The next is tried when shapes are
# too many, as in prose. Numbers must be far more frequent, as each multiplies the shapes.
_COMMON_SHARES = (1 / 4096, 1 / 256, 1 / 16)
_NUMBER_PENALTY = 128


def add_text_index(index: IndexWriter, name: str, values: pa.Array) -> dict[str, Any]:
    """Write the arrays whose names start with `name`, and return the facts for the reader."""
    vocabulary = _Vocabulary(values)
    vocabulary.read(values[:: -(-len(values) // SAMPLE_VALUES)], keep_ids=True)
    tokens, row_ends, hashes = vocabulary.read(values, keep_ids=False)
    terms = vocabulary.terms()
    block_size = hash_block_size(len(values))
    counts, entries = kernels.count_holders(tokens, row_ends, len(terms), hashes, block_size)
    order = np.argsort(terms)
    is_common = _add_shapes(index, name, tokens, row_ends, terms, counts, order)

    sizes = np.where(is_common, 0, counts)[order]
    starts = np.concatenate([[0], sizes.cumsum(dtype=np.int64)])
    cursors = np.full(len(terms) + 1, -1)
    cursors[order + 1] = np.where(sizes, starts[:-1], -1)
    index.add(f"{name}/gaps", kernels.list_holders(tokens, row_ends, cursors, starts[-1]))
    index.add(f"{name}/terms", terms[order])
    index.add(f"{name}/counts", counts[order])
    index.add(f"{name}/common", is_common[order])
    bucket_bits = _add_hashes(index, name, entries)
    index.add(f"{name}/byte_pairs", np.packbits(vocabulary.byte_pairs))
    return {"values": len(values), "hashes": len(entries), "bucket_bits": bucket_bits}


class _Vocabulary:
    def __init__(self, values: pa.Array) -> None:
        room = min(MAX_TERMS, 1 << len(string_buffers(values)[0]).bit_length())
        self._slots = np.full(2 * room, BLANK, np.int32)
        self._terms = np.empty((room, MAX_TERM_BYTES // 8), "<u8")
        self._count = 0
        self.byte_pairs = np.zeros(2**16, np.bool_)

    def read(self, values: pa.Array, *, keep_ids: bool) -> tuple[Array, Array, Array]:
        """Each token's term, where each value's tokens end, and the hashes of the other tokens."""
        # Only the pages that are written take memory. A token and its separator are two bytes.
        tokens = np.empty((values.nbytes + len(values)) // 2, np.int32)
        hashes, row_ends = np.empty(len(tokens), np.uint32), np.empty(len(values), np.uint32)
        done = hashed = 0
        for start in range(0, len(values), _CHUNK_VALUES):
            data, offsets = _respelled(*string_buffers(values.slice(start, _CHUNK_VALUES)))
            ends = row_ends[start : start + _CHUNK_VALUES]
            found = tokens[done:], ends, hashes[hashed:]
            self._count, more = kernels.tokenize_chunk(
                data,
                offsets,
                self._slots,
                self._terms,
                self._count,
                keep_ids,
                self.byte_pairs,
                found,
            )
            ends += done
            done, hashed = int(ends[-1]), hashed + more
        return tokens[:done], row_ends, hashes[:hashed]

    def terms(self) -> Array:
        terms = self._terms[: self._count].view(f"S{MAX_TERM_BYTES}").ravel()
        return terms.astype(f"S{np.strings.str_len(terms).max(initial=1)}")


def _respelled(data: Array, offsets: Array) -> tuple[Array, Array]:
    """Apply the token rule to the characters beyond ASCII, so that the kernel needs only bytes."""
    if data.max(initial=0) < 0x80:
        return data, offsets
    characters = sorted(set(data[data >= 0x80].tobytes().decode()))
    folded = ("".join(tokenize(character)) or " " for character in characters)
    spellings = np.array([(f" {f} " if is_unspaced(f) else f).encode() for f in folded], "S8")
    points = np.array(list(map(ord, characters)))
    data, offsets = kernels.respell(data, offsets, points, spellings.view(np.uint8).reshape(-1, 8))
    # As Arrow's buffers are, so that numba compiles one version.
    data.setflags(write=False)
    return data, offsets


def _add_shapes(
    index: IndexWriter,
    name: str,
    tokens: Array,
    row_ends: Array,
    terms: Array,
    counts: Array,
    order: Array,
) -> Array:
    """Returns which terms the shapes hold."""
    ranks = np.empty(len(terms), np.int32)
    ranks[order] = np.arange(len(terms))
    letters = terms.view(np.uint8).reshape(len(terms), terms.itemsize)
    has_digit = np.asarray(((letters >= ord("0")) & (letters <= ord("9"))).any(axis=1))
    shares = counts / np.where(has_digit, _NUMBER_PENALTY, 1) / len(row_ends)
    codes = np.empty(len(row_ends), np.uint16)
    for least_share in _COMMON_SHARES:
        is_common: Array = shares >= least_share
        if not is_common.any():
            break
        spelling = np.concatenate([[BLANK], np.where(is_common, ranks, BLANK)], dtype=np.int32)
        if len(shapes := kernels.find_shapes(tokens, row_ends, spelling, codes, _SHAPE_ROOM)):
            _write_shapes(index, name, *kernels.split_shapes(shapes), codes, has_digit[order])
            return is_common
    return np.zeros(len(terms), np.bool_)


def _write_shapes(
    index: IndexWriter, name: str, items: Array, ends: Array, codes: Array, has_digit: Array
) -> None:
    """Sorted by their first word, so that the shapes of one template get a run of codes."""
    sizes = np.diff(ends, prepend=0)
    starts = ends - sizes
    words = np.flatnonzero((items != BLANK) & ~has_digit[items])
    order = np.argsort(np.append(items[words], BLANK)[words.searchsorted(starts)], kind="stable")
    new_ends = sizes[order].cumsum()
    shifts = np.repeat(ends[order] - new_ends, sizes[order])
    new_codes = np.argsort(order).astype(np.min_scalar_type(len(ends) - 1))
    index.add(f"{name}/shape_items", items[np.arange(len(items)) + shifts])
    index.add(f"{name}/shape_ends", new_ends.astype(np.uint32))
    index.add(f"{name}/shape_counts", np.bincount(codes)[order])
    index.add(f"{name}/shape_codes", new_codes.take(codes))


def _add_hashes(index: IndexWriter, name: str, entries: Array) -> int:
    """Sorted hashes need only their lower bits: the bucket that one stands in gives the rest."""
    bucket_bits = min((len(entries) // _HASHES_PER_BUCKET).bit_length(), 32 - FINGERPRINT_BITS)
    entries.sort()
    prefixes = entries >> np.uint64(8 + 32 - FINGERPRINT_BITS - bucket_bits)
    bucket_starts = np.arange(2**bucket_bits + 1, dtype=np.uint64) << np.uint64(FINGERPRINT_BITS)
    index.add(f"{name}/buckets", np.searchsorted(prefixes, bucket_starts).astype(np.uint32))
    fingerprints = prefixes.astype(np.uint16).astype(np.uint32)
    index.add(f"{name}/hashes", fingerprints << 8 | entries.astype(np.uint8))
    return bucket_bits
