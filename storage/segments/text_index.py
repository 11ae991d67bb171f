"""Answers phrases from the full-text index of one field. `text_layout.py` describes it."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from opsql.storage.segments.index_file import IndexFile
from opsql.storage.segments.layout import Integers, Mask
from opsql.storage.segments.text_layout import FINGERPRINT_BITS, hash_block_size, mix
from opsql.tokens import Phrase, has_wildcard, term_regex

# Comparing codes with the ends of a run is about this many times quicker than looking each up.
_MOST_RUNS = 6

_Select = Callable[[range], Mask]


@dataclass(frozen=True)
class Hits:
    """The values that may hold a phrase. Nothing is decoded until `select` is called."""

    select: _Select
    exact: bool
    count: int | None = None
    """Known only for some exact answers."""


def codes_among(codes: Integers, wanted: Mask) -> Mask:
    """`wanted[codes]`, quickly."""
    edges = np.flatnonzero(np.diff(wanted, prepend=False, append=False)).tolist()
    if len(edges) > 2 * _MOST_RUNS or len(codes) < len(wanted):
        found: Mask = pc.take(wanted.view(np.uint8), codes, boundscheck=False).to_numpy()
        return found.view(np.bool_).copy()
    # Codes are unsigned, so those below a run wrap round to lie above it.
    runs = (
        codes == start if stop == start + 1 else codes - start <= stop - 1 - start
        for start, stop in zip(edges[::2], edges[1::2], strict=True)
    )
    return reduce(operator.ior, runs) if edges else np.zeros(len(codes), np.bool_)


@lru_cache(maxsize=64)
def _hash(token: str) -> int:
    data = token.encode()
    words = np.frombuffer(data + bytes(-len(data) % 8), "<u8")
    with np.errstate(over="ignore"):
        return int(reduce(mix, words, np.uint64(0))) >> 32


@lru_cache(maxsize=64)
def _byte_pairs(term: str) -> tuple[int, ...]:
    """Neighbouring bytes in any token that the term matches. A zero stands before the first."""
    pieces = re.split(rb"[*?]", b"\0" + term.encode())
    return tuple({left << 8 | right for piece in pieces for left, right in pairwise(piece)})


def _all_of(selects: list[_Select]) -> _Select:
    return lambda span: reduce(np.logical_and, (select(span) for select in selects))


def _any_of(selects: list[_Select]) -> _Select:
    return lambda span: reduce(np.logical_or, (select(span) for select in selects))


class TextIndex:
    def __init__(self, file: IndexFile, name: str, facts: dict[str, Any]) -> None:
        self._file = file
        self._name = name
        self._facts = facts

    def find(self, phrase: Phrase) -> Hits | None:
        """None if no value holds the phrase, which must have terms."""
        found = []
        for term in phrase.terms:
            ranks = self._ranks(term)
            # A token that is a term is never hashed.
            blocks = None if ranks and not has_wildcard(term) else self._blocks(term)
            if not ranks and blocks is None:
                return None
            found.append((ranks, blocks))
        common = self._array("common")
        in_shapes = [blocks is None and bool(common[ranks].all()) for ranks, blocks in found]
        if len(found) == 1:
            ranks, blocks = found[0]
            is_one_term = blocks is None and len(ranks) == 1
            count = int(self._array("counts")[ranks[0]]) if is_one_term else None
            if is_one_term or not in_shapes[0]:
                return Hits(self._holders(ranks, blocks), blocks is None, count)
        if all(in_shapes):
            shapes = self._shapes_with([ranks for ranks, _ in found])
            count = int(self._array("shape_counts")[shapes].sum())
            return Hits(self._of_shapes(shapes), True, count) if count else None
        # Postings do not say where a token stands, so the order is left to check.
        return Hits(_all_of([self._holders(*term) for term in found]), exact=False)

    def _array(self, part: str) -> NDArray[Any]:
        return self._file.array(f"{self._name}/{part}")

    def _ranks(self, term: str) -> list[int]:
        """The places in the dictionary of the terms that match."""
        terms = self._array("terms")
        prefix = re.split(r"[*?]", term, maxsplit=1)[0].encode()
        if len(prefix) > terms.itemsize:
            return []
        first = int(terms.searchsorted(prefix))
        if not has_wildcard(term):
            return [first] if first < len(terms) and terms[first] == prefix else []
        last = terms.searchsorted(prefix.ljust(terms.itemsize, b"\xff"), "right")
        candidates = pa.array(terms[first:last], pa.binary()).view(pa.string())
        matches = pc.match_substring_regex(candidates, f"^{term_regex(term)}$")
        ranks: list[int] = (pc.indices_nonzero(matches).to_numpy() + first).tolist()
        return ranks

    def _blocks(self, term: str) -> Integers | None:
        """The blocks of values in which a hashed token may match."""
        if not self._facts["hashes"]:
            return None
        seen = self._array("byte_pairs").data
        if not all(seen[pair >> 3] & 0x80 >> (pair & 7) for pair in _byte_pairs(term)):
            return None
        if has_wildcard(term):
            return np.arange(-(-self._facts["values"] // hash_block_size(self._facts["values"])))
        prefix = _hash(term) >> (32 - FINGERPRINT_BITS - self._facts["bucket_bits"])
        bucket, fingerprint = divmod(prefix, 2**FINGERPRINT_BITS)
        start, stop = self._array("buckets")[bucket : bucket + 2].tolist()
        entries = self._file.slice(f"{self._name}/hashes", start, stop)
        blocks: Integers = entries[entries >> 8 == fingerprint] & 0xFF
        return blocks if len(blocks) else None

    def _holders(self, ranks: list[int], blocks: Integers | None) -> _Select:
        """The values that hold any of these terms or lie in these blocks."""

        def select(span: range) -> Mask:
            common = self._array("common")[ranks]
            shaped, listed = np.compress(common, ranks), np.compress(~common, ranks)
            selects = [self._of_shapes(self._shapes_with([shaped]))] if len(shaped) else []
            if len(listed) or blocks is not None:
                selects.append(lambda span: self._listed(listed, blocks)[span.start : span.stop])
            return _any_of(selects)(span)

        return select

    def _listed(self, ranks: Integers, blocks: Integers | None) -> Mask:
        found = np.zeros(self._facts["values"], np.bool_)
        if blocks is not None:
            size = hash_block_size(len(found))
            for block in set(blocks.tolist()):
                found[block * size : (block + 1) * size] = True
        for rank in ranks.tolist():
            start, stop = self._posting_starts()[rank : rank + 2].tolist()
            gaps = self._file.slice(f"{self._name}/gaps", start, stop)
            found[gaps.cumsum(dtype=np.int64) - 1] = True
        return found

    def _posting_starts(self) -> Integers:
        def add_up() -> Integers:
            sizes = np.where(self._array("common"), 0, self._array("counts"))
            return np.concatenate([[0], sizes.cumsum()], dtype=np.uint32, casting="unsafe")

        return self._file.cache.get((self._name, "posting starts"), add_up)

    def _shapes_with(self, sequence: list[Any]) -> Mask:
        """The shapes in which one of each list of terms stands, side by side and in order."""
        items, ends = self._array("shape_items"), self._array("shape_ends")
        first = sequence[0]
        places = np.flatnonzero(items == first[0] if len(first) == 1 else np.isin(items, first))
        for ranks in sequence[1:]:
            # Every shape ends in a blank, so this never runs into the next or off the end.
            places += 1
            following = items[places]
            places = places[following == ranks[0] if len(ranks) == 1 else np.isin(following, ranks)]
        shapes = np.zeros(len(ends), np.bool_)
        shapes[ends.searchsorted(places.astype(ends.dtype), "right")] = True
        return shapes

    def _of_shapes(self, shapes: Mask) -> _Select:
        return lambda span: codes_among(self._array("shape_codes")[span.start : span.stop], shapes)
