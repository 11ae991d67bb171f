"""The hashes of FIPS 180-4 that DuckDB lacks. Words are held in 128 bits, so sums fit."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cache

from opsql.translators.sql.signatures import Function
from opsql.translators.sql.templates import let

_PRIMES = [n for n in range(2, 410) if all(n % factor for factor in range(2, min(n, 21)))]

_Distances = tuple[int, int, int]


def _root_fraction(prime: int, degree: int) -> int:
    """The first 64 bits after the point."""
    # In two halves, since a range of 64 bits is too long to bisect.
    scaled = prime << 64 * degree
    high = bisect_right(range(2**36), scaled, key=lambda n: (n << 32) ** degree) - 1 << 32
    low = bisect_right(range(2**32), scaled, key=lambda n: (high + n) ** degree) - 1
    return (high + low) % 2**64


@dataclass(frozen=True)
class _Family:
    word_bits: int
    rounds: int
    big_sigmas: tuple[_Distances, _Distances]
    small_sigmas: tuple[_Distances, _Distances]

    def _wrapped(self, number: str) -> str:
        return f"(({number}) & CAST({2**self.word_bits - 1} AS UHUGEINT))"

    def _mixed(self, word: str, by: _Distances, *, shifts: bool = False) -> str:
        """Three rotations, or two and a shift. A word beside its copy rotates when shifted."""
        twice = f"({word} * CAST({2**self.word_bits + 1} AS UHUGEINT))"
        last = f"{word if shifts else twice} >> {by[2]}"
        return self._wrapped(f"xor(xor({twice} >> {by[0]}, {twice} >> {by[1]}), {last})")

    def _round(self) -> str:
        """`s` holds the eight working words, then the next sixteen of the schedule."""
        choice = "xor(s[7], s[5] & xor(s[6], s[7]))"
        majority = "((s[1] & s[2]) | (s[3] & (s[1] | s[2])))"
        shared = f"s[8] + {self._mixed('s[5]', self.big_sigmas[1])} + {choice} + k + s[9]"
        first = self._wrapped(f"{shared} + {self._mixed('s[1]', self.big_sigmas[0])} + {majority}")
        fifth = self._wrapped(f"s[4] + {shared}")
        early = self._mixed("s[10]", self.small_sigmas[0], shifts=True)
        late = self._mixed("s[23]", self.small_sigmas[1], shifts=True)
        scheduled = self._wrapped(f"s[9] + s[18] + {early} + {late}")
        return f"list_concat([{first}], s[1:3], [{fifth}], s[5:7], s[10:24], [{scheduled}])"

    def digest(self, bits: int) -> str:
        digits, block = self.word_bits // 4, self.word_bits * 2
        constants = [_root_fraction(p, 3) >> 64 - self.word_bits for p in _PRIMES[: self.rounds]]
        # A digest that is cut short starts from the next eight primes.
        primes = _PRIMES[:8] if bits == self.word_bits * 8 else _PRIMES[8:16]
        start = [_root_fraction(prime, 2) % 2**self.word_bits for prime in primes]

        zeros = f"repeat('00', {block - 1} - (octet_length($0) + {digits}) % {block})"
        padded = f"hex($0) || '80' || {zeros} || lpad(hex(octet_length($0) * 8), {digits * 2}, '0')"
        word = "CAST(CAST('0x' || digits AS UBIGINT) AS UHUGEINT)"
        words = f"list_transform(regexp_extract_all(block, '.{{{digits}}}'), lambda digits: {word})"
        step = f"lambda s, k: {self._round()}"
        rounds = f"list_reduce(CAST({constants} AS UHUGEINT[]), {step}, h || {words})"
        sums = f"list_transform(h, lambda w, i: {self._wrapped('w + after[i]')})"
        added = let(sums, after=rounds)
        blocks = f"regexp_extract_all({padded}, '.{{{block * 2}}}')"
        state = f"list_reduce({blocks}, lambda h, block: {added}, CAST({start} AS UHUGEINT[]))"
        text = f"list_transform({state}, lambda w: lpad(hex(CAST(w AS UBIGINT)), {digits}, '0'))"
        return f"unhex(left(array_to_string({text}, ''), {bits // 4}))"


_NARROW = _Family(32, 64, ((2, 13, 22), (6, 11, 25)), ((7, 18, 3), (17, 19, 10)))
_WIDE = _Family(64, 80, ((28, 34, 39), (14, 18, 41)), ((1, 8, 7), (19, 61, 6)))


def _row(family: _Family, bits: int, remark: str = "") -> Function:
    template = cache(lambda: family.digest(bits))
    signature = f"sha{bits}(varbinary) -> varbinary"
    return Function(signature, lambda _: template(), f"The SHA-{bits} hash.{remark}")


ROWS = (
    _row(_NARROW, 224, " Not in Trino."),
    _row(_WIDE, 384, " Not in Trino."),
    _row(_WIDE, 512),
)
