"""SHA-512 as FIPS 180-4 defines it, which DuckDB lacks. Words are held in 128 bits, so sums fit."""

from bisect import bisect_right
from functools import cache

from opsql.translators.sql.signatures import Function
from opsql.translators.sql.templates import let

_WORD = 2**64
_PRIMES = [n for n in range(2, 410) if all(n % factor for factor in range(2, min(n, 21)))]


def _root_fractions(count: int, degree: int) -> str:
    """The first 64 bits after the point, in the roots of the first primes."""

    def fraction(prime: int) -> int:
        # In two halves, since a range of 64 bits is too long to bisect.
        scaled = prime * _WORD**degree
        high = bisect_right(range(2**36), scaled, key=lambda n: (n << 32) ** degree) - 1 << 32
        low = bisect_right(range(2**32), scaled, key=lambda n: (high + n) ** degree) - 1
        return (high + low) % _WORD

    return f"CAST({list(map(fraction, _PRIMES[:count]))} AS UHUGEINT[])"


def _wrapped(number: str) -> str:
    return f"(({number}) & CAST({_WORD - 1} AS UHUGEINT))"


def _mixed(word: str, first: int, second: int, third: int, *, shifts: bool = False) -> str:
    """Three rotations, or two and a shift. A word beside its copy rotates when it is shifted."""
    twice = f"({word} * CAST({_WORD + 1} AS UHUGEINT))"
    last = f"{word if shifts else twice} >> {third}"
    return _wrapped(f"xor(xor({twice} >> {first}, {twice} >> {second}), {last})")


def _round() -> str:
    """`s` holds the eight working words, then the next sixteen of the schedule."""
    choice = "xor(s[7], s[5] & xor(s[6], s[7]))"
    majority = "((s[1] & s[2]) | (s[3] & (s[1] | s[2])))"
    shared = f"s[8] + {_mixed('s[5]', 14, 18, 41)} + {choice} + k + s[9]"
    first = _wrapped(f"{shared} + {_mixed('s[1]', 28, 34, 39)} + {majority}")
    small = f"{_mixed('s[10]', 1, 8, 7, shifts=True)} + {_mixed('s[23]', 19, 61, 6, shifts=True)}"
    fifth, scheduled = _wrapped(f"s[4] + {shared}"), _wrapped(f"s[9] + s[18] + {small}")
    return f"list_concat([{first}], s[1:3], [{fifth}], s[5:7], s[10:24], [{scheduled}])"


@cache
def _sha512() -> str:
    zeros = "repeat('00', 127 - (octet_length($0) + 16) % 128)"
    padded = f"hex($0) || '80' || {zeros} || lpad(hex(octet_length($0) * 8), 32, '0')"
    word = "CAST(CAST('0x' || digits AS UBIGINT) AS UHUGEINT)"
    words = f"list_transform(regexp_extract_all(block, '.{{16}}'), lambda digits: {word})"
    rounds = f"list_reduce({_root_fractions(80, 3)}, lambda s, k: {_round()}, h || {words})"
    added = let(f"list_transform(h, lambda w, i: {_wrapped('w + after[i]')})", after=rounds)
    blocks = f"regexp_extract_all({padded}, '.{{256}}')"
    state = f"list_reduce({blocks}, lambda h, block: {added}, {_root_fractions(8, 2)})"
    digits = f"list_transform({state}, lambda w: lpad(hex(CAST(w AS UBIGINT)), 16, '0'))"
    return f"unhex(array_to_string({digits}, ''))"


ROWS = (Function("sha512(varbinary) -> varbinary", lambda _: _sha512(), "The SHA-512 hash."),)
