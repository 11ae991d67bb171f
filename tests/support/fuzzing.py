"""Seeded mutations of good input. `make test-long` tries a hundred times as many."""

import random
import re
import time
import traceback
from contextlib import contextmanager

import pytest

from opsql.errors import Error, InternalError

EFFORTS = [
    pytest.param(1, id="few"),
    pytest.param(100, id="many", marks=pytest.mark.long),
]

_ODD_WORDS = [
    *"()[]{}|,;=*'\"`\\%?.-:<>!#@$/ \n\0",
    *("0", "-1", "1e999", "9" * 30, "0.0", "2147483648", "''", '""', "null", "None", "true", "()"),
    *("[]", "{}", "é", "日", "\U0001f600", "\u202e", "--", "/*", "_time", "not", "by", "as", "0s"),
    *("'('", '"(?P<a"', '"%"', "'%{X'", "99999y", "-99999d", "'9999-99-99'", "a" * 300, "[1]"),
]
_ODD_BYTES = [b"\0", b"\xff", b"\xff" * 8, b"\x80", b"\n", b'"', b"\\", b"{", b"[", b",", b"null"]
_ODD_BYTES += [b"-1", b"1e999", b"9" * 25, b"\\ud800", b"\\u0000", b"[]", b"{}", b'""', b"\x7f"]
# Far above what any case needs, so that only a runaway trips it.
_RUNAWAY_SECONDS = 30


def mutated_texts(samples, count, seed=0):
    chance = random.Random(seed)
    pieces = [re.findall(r"""\w+|"[^"\n]*"|'[^'\n]*'|\s+|.""", sample) for sample in samples]
    for _ in range(count):
        words = list(chance.choice(pieces))
        for _ in range(chance.choice([1, 1, 1, 2, 3])):
            place, other = chance.randrange(len(words) + 1), chance.choice(pieces)
            start = chance.randrange(len(other))
            new = [[], [chance.choice(_ODD_WORDS)], other[start : start + chance.choice([1, 1, 6])]]
            words[place : place + chance.choice([0, 1, 1, 1, 3])] = chance.choice(new)
        yield "".join(words)


def mutated_bytes(sample, count, seed=0):
    chance = random.Random(seed)
    tokens = [found.span() for found in re.finditer(rb'"[^"]*"|[\d.]+', sample)] or [(0, 0)]
    for _ in range(count):
        data = bytearray(sample)
        for _ in range(chance.choice([1, 1, 2, 4])):
            place = chance.randrange(len(data) + 1)
            match chance.randrange(5):
                case 0:
                    data[place : place + 1] = chance.randbytes(1)
                case 1:
                    odd = chance.choice(_ODD_BYTES)
                    data[place : place + len(odd)] = odd
                case 2:
                    data[slice(*chance.choice(tokens))] = chance.choice(_ODD_BYTES)
                case 3:
                    data[place:place] = data[chance.randrange(place + 1) :][:40]
                case _:
                    del data[place : place + chance.choice([1, 5, len(data)])]
        yield bytes(data)


class Findings(dict):
    """The first input for each kind of failure that is not a clear refusal."""

    accepted = 0

    @contextmanager
    def trying(self, given):
        started = time.process_time()
        try:
            yield
            self.accepted += 1
        except InternalError as error:
            self.setdefault(str(error)[:80], given)
        except Error:
            pass
        except KeyboardInterrupt, pytest.fail.Exception:
            raise
        except BaseException as error:
            frames = traceback.extract_tb(error.__traceback__)
            frame = next((f for f in frames[::-1] if "/opsql/" in f.filename), frames[-1])
            place = f"{frame.filename.rpartition('/opsql/')[2]}:{frame.lineno}"
            self.setdefault(f"{type(error).__name__} at {place}", (given, str(error)[:200]))
        if time.process_time() - started > _RUNAWAY_SECONDS:
            self.setdefault("a runaway", given)

    def check(self):
        assert not self, "\n".join(f"{kind}: {given!r:.600}" for kind, given in self.items())
        assert self.accepted, "no input got past the parser"
