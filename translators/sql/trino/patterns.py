"""RE2's patterns for Joni, Trino's engine, wherever the two read the same text differently."""

import re

from opsql.tokens import Phrase, folding_to
from opsql.translators.sql.trino.values import refusal

_PERL = {"d": "0-9", "w": "0-9A-Za-z_", "s": r"\t\n\f\r "}
_POSIX = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "blank": r"\t ",
    "digit": "0-9",
    "lower": "a-z",
    "punct": r"!-/:-@\[-`{-~",
    "space": r"\t\n\x0B\f\r ",
    "upper": "A-Z",
    "word": _PERL["w"],
    "xdigit": "0-9A-Fa-f",
}
_WORD = f"[{_PERL['w']}]"
_BOUNDARY = f"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))"
_OUTSIDE = {r"\b": _BOUNDARY, r"\B": f"(?!{_BOUNDARY})"}
_ESCAPE = r"\\[pP](?:\{\^?\w+\}|\w)|\\x\{\w+\}|\\."
_PIECE = re.compile(
    rf"\\Q.*?(?:\\E|$)|{_ESCAPE}|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*\]"
    r"|\(\?P?<\w+>|\(\?[a-zA-Z-]+[:)]|\{\d+(?:,\d*)?\}|[${]|[fsFS](?=[filstFILST])",
    re.DOTALL,
)
_MEMBER = re.compile(rf"{_ESCAPE}|\[:\^?\w+:\]|[\[\]&]", re.DOTALL)


def for_joni(pattern: str) -> str:
    flags = "".join(re.findall(r"\(\?([a-zA-Z-]+)[:)]", pattern))
    if "U" in flags or ("m" in flags and not pattern.startswith("(?m)")) or "-m" in flags:
        raise refusal("a regular expression that sets U, or sets m after its start,")

    def respell(found: re.Match[str]) -> str:
        piece = found[0]
        if piece.startswith(r"\Q"):
            return re.escape(piece[2:].removesuffix(r"\E"))
        if piece.startswith("(?P<"):
            return piece.replace("P", "", 1)
        if piece.startswith("["):
            opening = "[^" if piece.startswith("[^") else "["
            return opening + _MEMBER.sub(lambda m: _member(m[0]), piece[len(opening) : -1]) + "]"
        # Joni would let one character, such as ß, stand for this letter and the next.
        if len(piece) == 1 and piece.isalpha():
            return f"(?:{piece}|(?!))" if "i" in flags else piece
        if piece == "$":
            return piece if "m" in flags else r"\z"
        if piece[0] == "\\" and piece[1] in "dws":
            return f"[{_member(piece)}]"
        return _OUTSIDE.get(piece) or (
            _member(piece) if piece == "{" or piece[0] == "\\" else piece
        )

    if "i" in flags and any(len(char.casefold()) > 1 for char in pattern):
        raise refusal("a regular expression that ignores the case of a letter such as ß")
    return _PIECE.sub(respell, pattern)


def phrase_for_joni(phrase: Phrase) -> str:
    """Without `(?i)`, under which Joni would take one character for two, as in ß and ss."""

    def in_any_case(found: re.Match[str]) -> str:
        return "".join(f"[{char}{folding_to(char)}]" for char in found[1])

    return for_joni(re.sub(r"\(\?i:([^)]*)\)", in_any_case, phrase.regex))


def _member(piece: str) -> str:
    if piece.startswith("[:"):
        if piece[2:-2] not in _POSIX:
            raise refusal(f"{piece} in a regular expression")
        return _POSIX[piece[2:-2]]
    if not piece.startswith("\\"):
        return "\\" + piece
    letter = piece[1]
    if letter.lower() in _PERL:
        return _PERL[letter] if letter.islower() else f"[^{_PERL[letter.lower()]}]"
    if letter in "pP" and len(piece) == 3:
        return f"\\{letter}{{{piece[2]}}}"
    if letter == "C" or letter.isdigit():
        raise refusal(f"{piece} in a regular expression")
    return r"\x0B" if letter == "v" else piece
